package daemon

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gofrs/flock"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/control"
	"github.com/baleen-xdp/baleen/internal/control/state"
	"github.com/baleen-xdp/baleen/internal/dev/fakehost"
	"github.com/baleen-xdp/baleen/internal/source"
	"github.com/baleen-xdp/baleen/internal/warning"
)

const eth0 = "eth0"

// A rig is a daemon on a machine that needs no root.
type rig struct {
	*testing.T
	*fakehost.Machine
	config  Config
	hangups chan os.Signal
	log     *logBuffer
}

type logBuffer struct {
	sync.Mutex
	strings.Builder
}

func (b *logBuffer) Write(line []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.Builder.Write(line)
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	return newSerialRig(t)
}

func newSerialRig(t *testing.T) *rig {
	r := &rig{T: t, Machine: fakehost.New(t, eth0), hangups: make(chan os.Signal, 1), log: &logBuffer{}}
	r.config = Config{Reload: r.hangups, Log: slog.New(slog.NewTextHandler(r.log, nil))}
	r.config.Duty = control.Duty{Policy: filepath.Join(t.TempDir(), "served.yaml"), Interfaces: []string{eth0}}
	r.save(fakehost.Policy("a"))
	return r
}

func (r *rig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// save renames, which also replaces a pipe.
func (r *rig) save(text string) {
	r.ok(os.WriteFile(r.config.Policy+".new", []byte(text), 0o600))
	r.ok(os.Rename(r.config.Policy+".new", r.config.Policy))
}

// hang makes every read of the policy wait, as on a network file system whose server is gone.
func (r *rig) hang() {
	pipe := r.config.Policy + ".pipe"
	r.ok(errors.Join(syscall.Mkfifo(pipe, 0o600), os.Remove(r.config.Policy), os.Link(pipe, r.config.Policy)))
	r.Cleanup(func() {
		if writer, err := os.OpenFile(pipe, os.O_WRONLY|syscall.O_NONBLOCK, 0); err == nil {
			r.ok(writer.Close())
		}
	})
}

func (r *rig) start() *Daemon {
	d, ended := New(r.Controller(), r.config), make(chan error)
	go func() { ended <- d.Run(r.Context()) }()
	r.Cleanup(func() { r.ok(<-ended) })
	return d
}

func (r *rig) serve() *Daemon {
	d := r.start()
	r.logs("msg=ready")
	return d
}

func (r *rig) logs(text string) {
	r.Helper()
	r.Eventually("the log has "+text, func() bool {
		r.log.Lock()
		defer r.log.Unlock()
		return strings.Contains(r.log.String(), text)
	})
}

func (r *rig) comesTo(rule string) {
	r.Helper()
	r.Eventually("eth0 runs "+rule, func() bool { return r.FirstRule(eth0) == rule })
}

// connect fails the test unless the daemon answers.
func (r *rig) connect() Changer {
	r.Helper()
	changer, warnings, err := Connect(r.Context(), r.Controller())
	if _, remote := changer.(client); !remote || warnings != nil || err != nil {
		r.Fatalf("got %T, %v, %v", changer, warnings, err)
	}
	return changer
}

func (r *rig) change(text string) control.Change {
	return control.Change{Bundle: fakehost.Bundle(r, "/etc/own.yaml", text), Path: "own.yaml", Interfaces: []string{eth0}}
}

func (r *rig) apply(changer Changer, change control.Change) {
	r.Helper()
	prepared, _, err := changer.Prepare(r.Context(), change)
	r.ok(err)
	defer prepared.Close()
	_, err = prepared.Commit(r.Context())
	r.ok(err)
}

func TestCommandsGoOnWhileAReloadHangs(t *testing.T) {
	r := newRig(t)
	r.serve()
	r.hang()
	r.hangups <- syscall.SIGHUP
	change := r.change(fakehost.Policy("b"))
	change.ConfirmWithin = 300 * time.Millisecond
	r.apply(r.connect(), change)
	r.logs("took back a policy")
	r.comesTo("a")
	// A rollback that is kept from the lock changes the record later, and until then a reload is skipped.
	r.Eventually("nothing waits", func() bool {
		waits, err := r.Controller().Waits()
		return err == nil && waits == nil
	})

	r.save(fakehost.Policy("c"))
	r.hangups <- syscall.SIGHUP
	r.comesTo("c")
}

func TestReadingHasATimeLimitEvenAtTheStart(t *testing.T) {
	r := newRig(t)
	r.apply(direct{r.Controller()}, r.change(fakehost.Policy("b")))
	r.config.ReadLimit = 100 * time.Millisecond
	r.hang()
	d := r.serve()
	r.logs("served.yaml gave no answer within 100ms")
	if stats := d.Stats(); !stats.LastReloadFailed || stats.Problems != nil || r.FirstRule(eth0) != "b" {
		t.Errorf("%+v", stats)
	}
}

func TestReloadReportsItsOutcome(t *testing.T) {
	r := newRig(t)
	if _, _, err := (direct{r.Controller()}).Reload(t.Context()); err == nil {
		t.Error("it reloaded with no daemon")
	}
	r.serve()
	r.save("version: 1\nrulez: []\n")
	_, _, err := r.connect().Reload(t.Context())
	if mistake, is := errors.AsType[*source.Diagnostic](err); !is || mistake.Line != 2 || r.FirstRule(eth0) != "a" {
		t.Errorf("got %v", err)
	}
	r.save(fakehost.Policy("b"))
	if got, _, err := r.connect().Reload(t.Context()); err != nil || fmt.Sprint(got) != "[{eth0 }]" || r.FirstRule(eth0) != "b" {
		t.Errorf("got %v, %v", got, err)
	}
	_, err = r.connect().Detach(t.Context(), []string{eth0})
	r.ok(err)
	if got, _, err := r.connect().Reload(t.Context()); err != nil || fmt.Sprint(got) != "[{eth0 it was detached}]" {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestWatchedChangeIsTakenBack(t *testing.T) {
	r := newRig(t)
	r.config.Watch, r.config.ConfirmWithin = true, 300*time.Millisecond
	r.serve()
	r.save(fakehost.Policy("b"))
	r.logs("run `baleen confirm`")
	r.logs("took back a policy")
	r.comesTo("a")
}

func TestWatchResumesAfterAConfirmation(t *testing.T) {
	r := newRig(t)
	r.config.Watch = true
	r.serve()
	change := r.change(fakehost.Policy("b"))
	change.Bundle.Name, change.ConfirmWithin = r.config.Policy, time.Hour
	r.apply(r.connect(), change)
	r.save(fakehost.Policy("c"))
	r.logs("waits to be confirmed")
	_, err := r.connect().Confirm(t.Context(), nil)
	r.ok(err)
	r.comesTo("c")
}

func TestWarningsAndErrorsCrossTheSocketAsValues(t *testing.T) {
	r := newRig(t)
	r.serve()
	doubtful := r.change("version: 1\nrules: [{name: mixed, match: udp and port 1 or port 2, action: drop}]" + strings.Repeat(" ", 5000) + "# é\n")
	own, want, err := direct{r.Controller()}.Prepare(t.Context(), doubtful)
	r.ok(err)
	own.Close()
	loads := r.Count("Load")
	prepared, got, err := r.connect().Prepare(t.Context(), doubtful)
	r.ok(err)
	if len(got) != 1 || got[0].Kind != warning.Policy || got[0].At.File != "own.yaml" || got[0].String() != want[0].String() {
		t.Errorf("got %q, want %q", got, want)
	}
	if r.FirstRule(eth0) != "a" {
		t.Error("the warnings came after the change")
	}
	_, err = prepared.Commit(t.Context())
	if r.ok(err); r.Count("Load") != loads+1 || r.FirstRule(eth0) != "mixed" {
		t.Errorf("%d loads led to %s", r.Count("Load")-loads, r.FirstRule(eth0))
	}
	if _, err := prepared.Commit(t.Context()); err == nil {
		t.Error("a ticket served twice")
	}

	bad := r.change(fakehost.Policy("b"))
	bad.Bundle.Contents[bad.Bundle.Policy] = []byte("version: 1\nrulez: []\n")
	_, _, err = r.connect().Prepare(t.Context(), bad)
	if mistake, is := errors.AsType[*source.Diagnostic](err); !is || mistake.Line != 2 || control.Classify(err).Kind != control.BadPolicy {
		t.Errorf("got %#v", err)
	}
	r.Before(func(step string) error {
		if step == "Load" {
			return &bpfasm.LimitError{What: "functions", Need: 2, Limit: 1}
		}
		return nil
	})
	if _, _, err = r.connect().Prepare(t.Context(), doubtful); control.Classify(err).Kind != control.TooLarge {
		t.Errorf("got %#v", err)
	}
}

func TestRequestOfALaterReleaseIsRefused(t *testing.T) {
	r := newRig(t)
	r.serve()
	_, err := r.connect().(client).post(t.Context(), preparePath, map[string]bool{"novelty": true})
	if err == nil || !strings.Contains(err.Error(), "restart it") {
		t.Errorf("got %v", err)
	}
}

func TestCommandWorksWithoutADaemonThatCannotServeIt(t *testing.T) {
	for want, answer := range map[string]string{
		"of another release": `{"error":"cannot read the request"}` + "\n", // as the first release answers
		"does not answer":    "",
	} {
		t.Run(want, func(t *testing.T) {
			r := newRig(t)
			folder := r.Controller().Folder()
			lock := flock.New(folder.Path(state.DaemonLockName))
			listener, err := listen(folder, lock)
			r.ok(err)
			defer func() { r.ok(errors.Join(listener.Close(), lock.Close())) }()
			go func() {
				if conn, err := listener.Accept(); err == nil {
					_, _ = conn.Read(make([]byte, 1)) // an answer must not come before its request
					_, _ = io.WriteString(conn, answer)
					_, _ = io.Copy(io.Discard, conn)
					_ = conn.Close()
				}
			}()
			changer, warnings, err := Connect(t.Context(), r.Controller())
			if r.ok(err); len(warnings) != 1 || !strings.Contains(warnings[0].Text, want) || !strings.Contains(warnings[0].Text, "restart it") {
				t.Errorf("got %q", warnings)
			}
			r.apply(changer, r.change(fakehost.Policy("b")))
			r.comesTo("b")
		})
	}
}

// Under the race detector, this is every goroutine at once.
func TestCommandsReloadsAndUpkeepAtOnce(t *testing.T) {
	r := newRig(t)
	r.serve()
	var all sync.WaitGroup
	for i := range 4 {
		changer, change := r.connect(), r.change(fakehost.Policy(fmt.Sprint("c", i)))
		all.Go(func() {
			for range 3 {
				prepared, _, err := changer.Prepare(t.Context(), change)
				if err == nil {
					_, err = prepared.Commit(t.Context())
				}
				if err != nil {
					t.Error(err)
				}
				r.hangups <- syscall.SIGHUP
				r.ChangeHost()
			}
		})
	}
	all.Wait()
	result, err := r.connect().Detach(t.Context(), []string{eth0})
	if r.ok(err); len(result.Changed) != 1 {
		t.Errorf("detached %v", result.Changed)
	}
	r.hangups <- syscall.SIGHUP
	r.logs("it was detached")
	r.comesTo("")
}

func TestUncommittedChangesDoNotPileUp(t *testing.T) {
	r := newRig(t)
	r.serve()
	changer := r.connect()
	var changes []Prepared
	for range maxWaiting + 1 {
		prepared, _, err := changer.Prepare(r.Context(), r.change(fakehost.Policy("b")))
		r.ok(err)
		changes = append(changes, prepared)
	}
	if _, err := changes[0].Commit(r.Context()); err == nil || !strings.Contains(err.Error(), "given up on this change") {
		t.Errorf("the oldest change: got %v", err)
	}
	_, err := changes[1].Commit(r.Context())
	r.ok(err)
	r.comesTo("b")
}

func TestRequestOfUnknownLengthIsRefused(t *testing.T) {
	r := newRig(t)
	r.serve()
	answer, err := r.connect().(client).send(r.Context(), "POST", preparePath, io.MultiReader(strings.NewReader("{}")))
	if err != nil || answer.Error == nil || !strings.Contains(answer.Error.Error(), "must give its length") {
		t.Errorf("got %v, %v", answer.Error, err)
	}
}
