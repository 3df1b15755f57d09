package fleet

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/lang/bundle"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/service/overlay"
)

// patience allows for a busy machine. Only a test that fails waits so long.
const patience = time.Minute

// A rig is an operator's connection to a real etcd.
type rig struct {
	testing.TB
	*Group
	etcd *testbed.Etcd
	// user, if not empty, is the password too.
	user string
}

func newRig(t *testing.T, etcdFlags ...string) rig {
	t.Parallel()
	return rig{TB: t, etcd: testbed.NewEtcd(t, etcdFlags...)}.in(DefaultGroup)
}

// in returns a rig with a connection of its own.
func (r rig) in(group string) rig {
	r.Helper()
	var err error
	r.Group, err = Connect(r.Context(), r.access(), group)
	r.ok(err)
	r.Cleanup(r.Close)
	return r
}

func (r rig) access() Access {
	return Access{Endpoints: []string{r.etcd.URL}, User: r.user, Password: r.user}
}

func (r rig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r rig) fails(err error, want string) {
	r.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		r.Fatalf("got the error %v, want %q", err, want)
	}
}

func (r rig) eventually(what string, holds func() bool) {
	r.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("gave up waiting until %s", what)
		}
	}
}

// draft is a policy whose one rule has this name, and whose set has this list.
func (r rig) draft(rule, list string) Draft {
	r.Helper()
	text := fmt.Sprintf("version: 1\nsets: {bad: {file: list, allow_empty: true}}\nrules: [{name: %s, match: src net @bad, action: drop}]\n", rule)
	_, b, err := bundle.Freeze(context.Background(), "/etc/policy.yaml", []byte(text), policy.Options{ReadFile: func(_, _ string) ([]byte, error) { return []byte(list), nil }})
	r.ok(err)
	return Draft{Bundle: b, Sets: []string{"bad"}, Keep: 10}
}

func (r rig) push(rules ...string) (last Receipt) {
	r.Helper()
	for _, rule := range rules {
		last = r.pushDraft(r.draft(rule, ""))
	}
	return last
}

func (r rig) pushDraft(draft Draft) Receipt {
	r.Helper()
	receipt, err := r.Push(r.Context(), draft)
	r.ok(err)
	return receipt
}

func (r rig) put(key, value string) {
	r.Helper()
	_, err := r.client.Put(r.Context(), key, value)
	r.ok(err)
}

func (r rig) policyChunk(rule string) string { return r.chunkKey(r.draft(rule, "").Bundle.Policy) }

// wantHistory takes text such as "2:rolled-back 1:released".
func (r rig) wantHistory(want string) {
	r.Helper()
	revisions, _, err := r.History(r.Context())
	r.ok(err)
	var got []string
	for _, revision := range revisions {
		got = append(got, fmt.Sprint(revision.Number, ":", revision.Phase))
	}
	if strings.Join(got, " ") != want {
		r.Fatalf("the history is %v, want %s", got, want)
	}
}

// wantWhole fetches every revision, and checks that no other chunk is stored.
func (r rig) wantWhole() {
	r.Helper()
	revisions, _, err := r.History(r.Context())
	r.ok(err)
	needed := map[string]bool{}
	for _, revision := range revisions {
		_, err := r.fetch(r.Context(), &revision, nil)
		r.ok(errors.Join(revision.Damage(), err))
		for _, digest := range slices.Concat(slices.Collect(maps.Values(revision.Chunks))...) {
			needed[r.chunkKey(digest)] = true
		}
	}
	if stored := r.etcd.Keys(r.key(chunksPrefix)); len(stored) != len(needed) {
		r.Errorf("%d chunks are stored, and %d needed", len(stored), len(needed))
	}
}

func (r rig) status(name string) Status {
	r.Helper()
	nodes, err := r.nodes(r.Context())
	r.ok(err)
	for _, node := range nodes {
		if node.Name == name {
			return node
		}
	}
	return Status{}
}

func (r rig) reports(name, text string) {
	r.Helper()
	r.eventually(name+" reports "+text, func() bool { return strings.Contains(strings.Join(r.status(name).Errors(), "\n"), text) })
}

// A paperHost reads each policy, and has no kernel. It refuses a rule named "refused", and drops all under one named "harsh".
type paperHost struct {
	lock       sync.Mutex
	good, runs *bundle.Bundle
	rules      []string // of each revision that it has run
	entries    overlay.Entries
	ahead      []Rule
	traffic    Traffic
	stop       func()
}

func (r rig) join(name string) *paperHost { return r.joinWith(name, "6.1") }

func (r rig) joinWith(name, kernel string) *paperHost {
	h := &paperHost{}
	h.stop = r.follow(name, kernel, h)
	return h
}

func (r rig) follow(name, kernel string, h Host) (stop func()) {
	ctx, cancel := context.WithCancel(r.Context())
	var running sync.WaitGroup
	f := &Follower{Access: r.access(), Group: r.name, Node: name, Kernel: kernel, Log: slog.New(slog.DiscardHandler)}
	running.Go(func() { f.Run(ctx, h) })
	stop = func() {
		cancel()
		running.Wait()
	}
	r.Cleanup(stop)
	return stop
}

func (r rig) runs(rule string, hosts ...*paperHost) {
	r.Helper()
	for _, h := range hosts {
		r.eventually("a node runs "+rule, func() bool { return strings.HasSuffix(" "+h.past(), " "+rule) })
	}
}

func (r rig) wait(number int64) Rollout {
	r.Helper()
	rollout, err := r.Wait(r.Context(), number, patience, func(Rollout) {})
	r.ok(err)
	return rollout
}

func (h *paperHost) past() string {
	h.lock.Lock()
	defer h.lock.Unlock()
	return strings.Join(h.rules, " ")
}

func (h *paperHost) State() HostState {
	h.lock.Lock()
	defer h.lock.Unlock()
	switch h.runs {
	case nil:
		return HostState{Mode: Following}
	case h.good:
		return HostState{Revision: h.runs.Revision, Mode: Following}
	}
	return HostState{Revision: h.runs.Revision, Canary: true, Mode: Canary}
}

func (h *paperHost) Traffic() (Traffic, error) {
	harsh := strings.HasSuffix(h.past(), "harsh")
	h.lock.Lock()
	defer h.lock.Unlock()
	if harsh {
		h.traffic.Dropped += 100
	} else {
		h.traffic.Passed += 100
	}
	return h.traffic, nil
}

func (h *paperHost) Contents(context.Context) map[bundle.Digest][]byte {
	h.lock.Lock()
	defer h.lock.Unlock()
	if h.runs == nil {
		return nil
	}
	return h.runs.Contents
}

func (h *paperHost) Adopt(_ context.Context, b *bundle.Bundle, canary bool) error {
	p, err := b.Thaw(context.Background(), policy.Options{})
	if err != nil {
		return err
	}
	rule := p.Rules[0].Name.Text
	if rule == "refused" {
		return errors.New("the kernel refuses it")
	}
	h.lock.Lock()
	defer h.lock.Unlock()
	if h.runs == nil || h.runs.Revision != b.Revision {
		h.rules = append(h.rules, rule)
	}
	if h.runs = b; !canary {
		h.good = b
	}
	return nil
}

func (h *paperHost) EndCanary(ctx context.Context) error { return h.Adopt(ctx, h.good, false) }

func (h *paperHost) SetEntries(_ context.Context, entries overlay.Entries) error {
	h.lock.Lock()
	defer h.lock.Unlock()
	h.entries = entries
	return nil
}

// SetRules leaves out a rule that has the name of the policy's own.
func (h *paperHost) SetRules(_ context.Context, rules []Rule) (leftOut []error, _ error) {
	past := " " + h.past()
	h.lock.Lock()
	defer h.lock.Unlock()
	h.ahead = slices.DeleteFunc(rules, func(rule Rule) bool {
		clashes := strings.HasSuffix(past, " "+rule.Name)
		if clashes {
			leftOut = append(leftOut, errors.New(rule.Name+" clashes"))
		}
		return clashes
	})
	return leftOut, nil
}

func (h *paperHost) added() overlay.Entries {
	h.lock.Lock()
	defer h.lock.Unlock()
	return h.entries
}
