package control_test

import (
	"os"
	"sync"
	"testing"
	"time"

	"github.com/baleen-xdp/baleen/internal/control"
	"github.com/baleen-xdp/baleen/internal/dev/fakehost"
)

// Each mishap comes after the rollback has seen the wait, and is never mended.
func TestUnconfirmedPolicyGoesBackWhateverElseIsWrong(t *testing.T) {
	for name, c := range map[string]struct {
		mishap func(r rig)
		want   string
	}{
		"nothing": {func(rig) {}, "a"},
		"renamed": {func(r rig) { r.Rename(eth0, "wan"); r.Rename(eth1, eth0) }, "a"},
		"the lock is never given up": {func(r rig) {
			unlock, err := r.Controller().Folder().Lock(r.Context())
			r.ok(err)
			r.Cleanup(unlock)
		}, "a"},
		"the state folder is removed": {func(r rig) { r.ok(os.RemoveAll(r.Controller().StateDir)) }, "a"},
		"the record is damaged":       {func(r rig) { r.write(r.Controller().Folder().Path("record.json"), "{") }, "a"},
		"the disk is full":            {func(r rig) { r.FailSteps("write") }, "a"},
		"the filters cannot be read":  {func(r rig) { r.FailSteps("Attachments") }, "a"},
		"the old policy is refused":   {func(r rig) { r.FailSteps("Attach") }, ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			onFakeClock(t, func(r rig) {
				r.AddInterface("eth2", "card")
				r.RemoveInterface(eth0)
				r.Rename("eth2", eth0)
				r.apply("a", eth0)
				r.applyWaiting(500*time.Millisecond, eth0)
				rollback := r.Controller().NewRollback()
				defer rollback.Close()
				rollback.Step(r.Context())
				c.mishap(r)
				r.Eventually("b is gone", func() bool {
					rollback.Step(r.Context())
					return r.FirstRule("card") != "b"
				})
				r.wantRuns("card", c.want)
			})
		})
	}
}

func TestWatchdogOutlastsABadFirstLook(t *testing.T) {
	for name, mishap := range map[string]func(rig){
		"the record is slow to come": func(r rig) { r.DelayRead(5 * time.Second) },
		"the interfaces cannot be listed": func(r rig) {
			r.FailSteps("Interfaces")
			time.AfterFunc(5*time.Second, func() { r.FailSteps() })
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			onFakeClock(t, func(r rig) {
				r.apply("a", eth0)
				r.applyWaiting(10*time.Second, eth0)
				mishap(r)
				r.watchdog()
				r.wantRuns(eth0, "a")
			})
		})
	}
}

func TestWayBackIsLoadedBeforeTheDeadline(t *testing.T) {
	t.Parallel()
	onFakeClock(t, func(r rig) {
		r.apply("a", eth0)
		r.applyWaiting(30*time.Second, eth0)
		rollback := r.Controller().NewRollback()
		defer rollback.Close()
		for range 2 {
			rollback.Step(r.Context())
		}
		if r.wantRuns(eth0, "b"); r.Count("Load") != 3 {
			r.Errorf("%d loads, want a, b, and a again", r.Count("Load"))
		}
	})
}

// The second command stops for good between recording its change and making it.
func TestEarlierUnconfirmedPolicyGoesBackUnderAHungCommand(t *testing.T) {
	t.Parallel()
	onFakeClock(t, func(r rig) {
		r.apply("a", eth0)
		r.applyWaiting(time.Hour, eth0)
		hung, resume := make(chan struct{}), make(chan struct{})
		r.Before(func(step string) error {
			if step != "Attach" {
				return nil
			}
			r.Before(nil)
			close(hung)
			<-resume
			return fakehost.ErrInjected
		})
		var command sync.WaitGroup
		command.Go(func() { _, _ = r.tryWaiting("c", moment, eth0) })
		defer command.Wait()
		defer close(resume)
		<-hung
		rollback := r.Controller().NewRollback()
		defer rollback.Close()
		r.Eventually("a is back", func() bool {
			rollback.Step(r.Context())
			return r.FirstRule(eth0) == "a"
		})
	})
}

func TestConfirmComesTooLate(t *testing.T) {
	t.Parallel()
	onFakeClock(t, func(r rig) {
		r.applyWaiting(300*time.Millisecond, eth0)
		r.Before(func(step string) error {
			if step == "write" {
				time.Sleep(300 * time.Millisecond)
			}
			return nil
		})
		_, err := r.Controller().Confirm(r.Context(), nil)
		r.wantError(err, "no policy waits")
		r.Before(nil)
		r.watchdog()
		r.wantRuns(eth0, "")
	})
}

func TestConfirmOfAWatchedFile(t *testing.T) {
	r := newRig(t)
	duty := r.served(fakehost.Policy("a"))
	k := r.serve(duty)
	r.write(duty.Policy, fakehost.Policy("b"))
	_, err := r.reload(k, control.ByWatch)
	r.ok(err)
	_, err = r.tryWaiting("b", time.Hour, eth0)
	r.wantError(err, "`baleen serve --watch` has already put this policy in force")

	// Scripts apply the same policy again and again, so without --watch it is only a warning.
	r.apply("b", eth0)
	warnings, err := r.tryWaiting("b", time.Hour, eth0)
	r.ok(err)
	r.wantWarnings(warnings, "going back will not change")
}

func TestWatchedChangesWaitForAConfirmation(t *testing.T) {
	t.Parallel()
	onFakeClock(t, func(r rig) {
		duty := r.served(fakehost.Policy("a"))
		duty.ConfirmWithin = time.Second
		k := r.serve(duty)
		save := func(rule, want string) {
			r.Helper()
			r.write(duty.Policy, fakehost.Policy(rule))
			_, err := r.reload(k, control.ByWatch)
			r.ok(err)
			r.wantRuns(eth0, want)
		}
		save("b", "b")
		save("c", "c") // a correction keeps the way back
		r.watchdog()
		r.wantRuns(eth0, "a")
		save("c", "a")

		save("d", "d")
		save("a", "a")
		if waits, err := r.Controller().Waits(); err != nil || waits != nil {
			r.Errorf("after the confirmed file is back, %v waits (%v)", waits, err)
		}
	})
}
