package control_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/baleen-xdp/baleen/internal/added"
	"github.com/baleen-xdp/baleen/internal/control"
	"github.com/baleen-xdp/baleen/internal/dev/fakehost"
)

// An operation starts from policy a on eth0. If it reports success, eth0 runs its outcome.
type operation struct {
	setUp   func(rig)
	run     func(rig) error
	outcome string
	// otherwise is what eth0 runs in the end if it reports a failure.
	otherwise string
}

const moment = 20 * time.Millisecond

var operations = map[string]operation{
	"apply": {outcome: "b", otherwise: "a", run: func(r rig) error {
		_, err := r.try(r.change("b", eth0))
		return err
	}},
	"apply and confirm": {outcome: "b", otherwise: "a", run: func(r rig) error {
		if _, err := r.tryWaiting("b", time.Second, eth0); err != nil {
			return err
		}
		_, err := r.Controller().Confirm(r.Context(), nil)
		return err
	}},
	"apply with no confirmation": {outcome: "a", otherwise: "a", run: func(r rig) error {
		_, err := r.tryWaiting("b", moment, eth0)
		return err
	}},
	"apply over one that waits": {outcome: "c", otherwise: "a", setUp: func(r rig) { r.applyWaiting(4*moment, eth0) }, run: func(r rig) error {
		_, err := r.try(r.change("c", eth0))
		return err
	}},
	"detach": {outcome: "", otherwise: "a", run: func(r rig) error {
		_, err := r.Controller().Detach(r.Context(), []string{eth0})
		return err
	}},
	"detach one that waits": {outcome: "", otherwise: "a", setUp: func(r rig) { r.applyWaiting(4*moment, eth0) }, run: func(r rig) error {
		_, err := r.Controller().Detach(r.Context(), []string{eth0})
		return err
	}},
	"reload": {outcome: "b", otherwise: "a", run: func(r rig) error {
		_, err := r.Controller().NewKeeper(r.served(fakehost.Policy("b"))).Reload(r.Context(), control.BySignal, &control.Reader{Limit: time.Minute})
		return err
	}},
	"adopt": {outcome: "b", otherwise: "a", run: func(r rig) error {
		_, err := r.Controller().NewKeeper(control.Duty{Interfaces: []string{eth0}}).Adopt(r.Context(), r.revision(1, fakehost.Policy("b")), false)
		return err
	}},
}

// Each step fails in turn: once, and then with every later step of its kind. Whatever the operation said must hold
// after a watchdog, a daemon and a reboot have each had their turn.
func TestWhatIsInForceIsWhatWasReported(t *testing.T) {
	for name, op := range operations {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var steps []string
			onFakeClock(t, func(r rig) { steps = op.try(r, -1, false) })
			if !slices.Contains(steps, "write") {
				t.Fatalf("the steps are %v", steps)
			}
			for failing, step := range steps {
				t.Run(fmt.Sprint(failing, "-", step), func(t *testing.T) {
					t.Parallel()
					onFakeClock(t, func(r rig) { op.try(r, failing, false) })
					if step == "write" {
						onFakeClock(t, func(r rig) { op.try(r, failing, true) })
					}
				})
			}
		})
	}
}

func (op operation) try(r rig, failing int, lasting bool) (steps []string) {
	r.apply("a", eth0)
	if op.setUp != nil {
		op.setUp(r)
	}
	r.Before(func(step string) error {
		steps = append(steps, step)
		if now := len(steps) - 1; now == failing || lasting && now > failing && step == steps[failing] {
			return fakehost.ErrInjected
		}
		return nil
	})
	err := op.run(r)
	want := op.outcome
	if err != nil {
		want = op.otherwise
		if !errors.Is(err, fakehost.ErrInjected) {
			r.Errorf("the error hides its cause: %v", err)
		}
	}
	if r.Before(nil); lasting {
		r.FailSteps("write")
	}
	r.watchdog()
	r.wantRuns(eth0, want)
	r.serve(control.Duty{})
	r.wantRuns(eth0, want)

	r.Before(nil)
	if r.serve(control.Duty{}); r.HasNotes() {
		r.Error("the daemon has not put the record on the disk")
	}
	r.Reboot()
	r.serve(control.Duty{})
	r.wantRuns(eth0, want)
	return steps
}

func TestUnrecordedChangeIsWarnedOfAndRestored(t *testing.T) {
	r := newRig(t)
	r.apply("a", eth0)
	r.FailSteps("write")
	r.wantWarnings(r.apply("b", eth0), "not recorded on disk, so a reboot would undo it")
	r.RemoveInterface(eth0)
	r.AddInterface(eth0)
	r.serve(control.Duty{})
	r.wantRuns(eth0, "b")
}

func TestRemovingTheStateFolderForgetsAnUnrecordedChange(t *testing.T) {
	r := newRig(t)
	r.apply("a", eth0)
	r.FailSteps("write")
	r.apply("b", eth0)
	r.ok(os.RemoveAll(r.Controller().StateDir))
	if record, err := r.Controller().Folder().Read(); err != nil || len(record.Interfaces) > 0 {
		t.Errorf("the record is %v (%v)", record, err)
	}
}

func TestRuleThatFailsIsNotStored(t *testing.T) {
	r := newRig(t)
	r.apply("a", eth0)
	for _, step := range []string{"write", "ChangeRules"} {
		r.FailSteps(step)
		rule := added.Rule{Name: "r", Origin: added.Operator, Terms: added.Terms{Match: "udp", Action: added.Drop}, Expires: time.Now().Add(time.Hour)}
		if _, err := r.Controller().AddRule(t.Context(), control.NewRule{Rule: rule}); !errors.Is(err, fakehost.ErrInjected) {
			t.Errorf("with %s failing, the error is %v", step, err)
		}
		if stored, err := r.Controller().Folder().Rules().Read(); err != nil || len(stored) > 0 {
			t.Errorf("with %s failing, the stored rules are %v (%v)", step, stored, err)
		}
	}
}

func TestSetChangeThatFailsLeavesNoEntry(t *testing.T) {
	r := newRig(t)
	r.apply("a", eth0)
	for _, step := range []string{"Interfaces", "Attachments", "write", "SyncAdded"} {
		r.FailSteps(step)
		_, err := r.Controller().ChangeSet(t.Context(), adding("198.51.100.1/32"))
		r.wantError(err, "injected")
		if entries, err := r.Controller().AddedEntries(); err != nil || len(entries) > 0 {
			t.Errorf("after a failure of %s, the entries are %v (%v)", step, entries, err)
		}
	}
}

func TestPreparingHoldsNoLockAndStopsWithItsContext(t *testing.T) {
	r := newRig(t)
	r.apply("a", eth0, eth1)
	c := r.Controller()
	r.Before(func(step string) (err error) {
		if step == "Load" {
			_, err = c.Detach(t.Context(), []string{eth1})
		}
		return err
	})
	prepared, _, err := c.Prepare(t.Context(), r.change("b", eth0))
	r.ok(err)
	prepared.Close()
	r.wantRuns(eth0, "a")
	r.wantRuns(eth1, "")

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, _, err := c.Prepare(ctx, r.change("b", eth0)); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
