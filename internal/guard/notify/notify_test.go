package notify

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/baleen-xdp/baleen/internal/guard/attack"
)

// A fake is a hook that notes each attempt, as "start a".
type fake struct {
	answer func(ctx context.Context, event string) error
	heard  []string
}

func (*fake) String() string { return "fake" }

func (f *fake) deliver(ctx context.Context, line []byte, _ *slog.Logger) error {
	var m message
	if err := json.Unmarshal(line, &m); err != nil {
		return err
	}
	event := fmt.Sprint(m.Event, " ", m.Attack.ID)
	if f.heard = append(f.heard, event); f.answer == nil {
		return nil
	}
	return f.answer(ctx, event)
}

func (f *fake) wants(t *testing.T, want ...string) {
	t.Helper()
	if !slices.Equal(f.heard, want) {
		t.Errorf("heard %q, want %q", f.heard, want)
	}
}

func hang(ctx context.Context, _ string) error {
	<-ctx.Done()
	return ctx.Err()
}

func tell(n *Notifier, events ...string) {
	for _, event := range events {
		kind, id, _ := strings.Cut(event, " ")
		n.Notify(attack.Event{Kind: attack.EventKind(kind), Attack: attack.Attack{ID: id}})
	}
	synctest.Wait()
}

func newLog() (*slog.Logger, *bytes.Buffer) {
	var text bytes.Buffer
	return slog.New(slog.NewTextHandler(&text, nil)), &text
}

func TestLineIsOneLineOfText(t *testing.T) {
	const kind = "a\n\x1b\u009b\u202e"
	line, err := (&message{Version: 1, Event: attack.Start, Host: "edge", Attack: attack.Attack{Kind: kind}}).line()
	const want = `{"version":1,"event":"start","time":"0001-01-01T00:00:00Z","host":"edge","attack":{`
	if err != nil || !bytes.HasPrefix(line, []byte(want)) || !bytes.Contains(line, []byte(`"a\n\u001b\u009b\u202e"`)) || bytes.IndexByte(line, '\n') != len(line)-1 {
		t.Errorf("%q, %v", line, err)
	}
}

func TestHungHookDelaysNothingElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, text := newLog()
		hung, quick, began := &fake{answer: hang}, &fake{}, time.Now()
		n := Start([]Hook{hung, quick}, log)
		tell(n, "start a", "change a", "end a")
		quick.wants(t, "start a", "change a", "end a")
		n.Close()
		if took := time.Since(began); took != stopTime || !strings.Contains(text.String(), `has not had" hook=fake events=1`) {
			t.Errorf("after %v:\n%s", took, text)
		}
	})
}

func TestRetriesKeepTheOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		failures := map[string]int{"start a": 2, "change a": 9, "change b": 1}
		hook := &fake{answer: func(ctx context.Context, event string) error {
			if failures[event]--; failures[event] >= 0 {
				return hang(ctx, event)
			} else if event == "start b" {
				return finalError{errors.New("no")}
			}
			return nil
		}}
		n := Start([]Hook{hook}, slog.New(slog.DiscardHandler))
		tell(n, "start a", "change a", "start b", "change b", "end a")
		time.Sleep(time.Hour)
		n.Close()
		hook.wants(t, "start a", "start a", "start a", "change a", "start b", "change b", "change b", "end a")
	})
}

func TestEndIsTriedLongest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, last := time.Now(), map[string]time.Duration{}
		hook := &fake{answer: func(_ context.Context, event string) error {
			last[event] = time.Since(began).Truncate(time.Minute)
			return errors.New("down")
		}}
		n := Start([]Hook{hook}, slog.New(slog.DiscardHandler))
		tell(n, "start a", "end a")
		time.Sleep(2 * time.Hour)
		n.Close()
		if last["start a"] != 10*time.Minute || last["end a"] != time.Hour || len(hook.heard) > 260 {
			t.Errorf("%d attempts, the last at %v", len(hook.heard), last)
		}
	})
}

func TestCloseCutsAPauseShort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		closing := time.Now().Add(5 * time.Minute)
		hook := &fake{answer: func(context.Context, string) error {
			if time.Now().Before(closing) {
				return errors.New("down")
			}
			return nil
		}}
		n := Start([]Hook{hook}, slog.New(slog.DiscardHandler))
		tell(n, "start a", "change a", "end a")
		time.Sleep(time.Until(closing))
		n.Close()
		if hook.heard = slices.Compact(hook.heard); time.Since(closing) > 0 {
			t.Errorf("it took %v", time.Since(closing))
		}
		hook.wants(t, "start a", "end a")
	})
}

func TestFullQueueKeepsEnds(t *testing.T) {
	q := newQueue()
	push := func(kind attack.EventKind, id string) { q.push(&message{Event: kind, Attack: attack.Attack{ID: id}}) }
	push(attack.End, "last")
	push(attack.Start, "third")
	push(attack.Change, "second")
	push(attack.Change, "first")
	for range mostWaiting - 4 {
		push(attack.End, "first")
	}
	for _, want := range [][]string{{"last", "third", "second"}, {"last", "third", "first"}, {"last", "first", "first"}, {"first", "first", "first"}} {
		push(attack.End, "first")
		if got := []string{q.waiting[0].Attack.ID, q.waiting[1].Attack.ID, q.waiting[2].Attack.ID}; !slices.Equal(got, want) || q.len() != mostWaiting {
			t.Errorf("%d wait, from %q; want %q", q.len(), got, want)
		}
	}
	if _, dropped := q.pop(); dropped != 4 {
		t.Errorf("%d were dropped", dropped)
	}
}
