package control_test

import (
	"slices"
	"testing"

	"github.com/baleen-xdp/baleen/internal/control"
	"github.com/baleen-xdp/baleen/internal/dev/fakehost"
)

const cookiePolicy = "version: 1\nrules: [{name: syn, match: tcp dst port 80, action: syncookie}]\n"

func TestStartLeavesAnUnchangedFilterAlone(t *testing.T) {
	r := newRig(t)
	duty := r.served(cookiePolicy)
	change := r.change("a", eth0)
	change.Bundle = fakehost.Bundle(t, duty.Policy, cookiePolicy)
	_, err := r.try(change)
	r.ok(err)
	for _, duty := range []control.Duty{duty, duty, {}} {
		r.serve(duty)
	}
	if loads := r.Count("Load"); loads != 1 {
		t.Errorf("%d loads", loads)
	}
	r.ChangeHost()
	for range 2 {
		r.serve(duty)
	}
	if loads := r.Count("Load"); loads != 2 {
		t.Errorf("%d loads after the host changed while no daemon ran", loads)
	}
}

func TestDetachedPolicyComesBackOnlyWithAGoodFile(t *testing.T) {
	r := newRig(t)
	duty := r.served(fakehost.Policy("a"))
	r.serve(duty)
	r.detach(eth0)
	r.write(duty.Policy, "version: 1\nrulez: []\n")
	if _, err := r.start(duty); err == nil || control.Classify(err).Kind != control.BadPolicy {
		t.Errorf("got %v", err)
	}
	r.wantRuns(eth0, "")
	r.serve(control.Duty{})
	r.wantRuns(eth0, "")

	r.write(duty.Policy, fakehost.Policy("b"))
	r.FailSteps("Load")
	_, err := r.start(duty)
	r.wantError(err, "injected")
	r.FailSteps()
	r.serve(control.Duty{})
	r.wantRuns(eth0, "")

	r.write(duty.Policy, fakehost.Policy("a"))
	r.serve(duty)
	r.wantRuns(eth0, "a")
}

func TestSlowLoadDoesNotUndoALaterCommand(t *testing.T) {
	r := newRig(t)
	k := r.serve(r.served(fakehost.Policy("a")))
	during := func(command func()) {
		r.Before(func(step string) error {
			if step == "Load" {
				r.Before(nil)
				command()
			}
			return nil
		})
	}
	during(func() { r.apply("b", eth0) })
	_, err := r.reload(k, control.BySignal)
	r.ok(err)
	r.wantRuns(eth0, "b")

	r.Reboot()
	during(func() { r.detach(eth0) })
	k.Keep(t.Context())
	r.wantRuns(eth0, "")
}

func TestFailedRestoreIsReportedAndNotRepeatedAtOnce(t *testing.T) {
	r := newRig(t)
	r.apply("a", eth0)
	r.Reboot()
	r.FailSteps("Load")
	k := r.serve(control.Duty{})
	k.Keep(t.Context())
	if problems := k.Health().Problems; r.Count("Load") != 2 || !slices.Equal(problems, []string{"eth0: injected failure"}) {
		t.Errorf("%d loads, and the problems %q", r.Count("Load"), problems)
	}
}

func TestAnyChangeOrTheDaemonFinishesAMove(t *testing.T) {
	r := newRig(t)
	r.apply("a", eth0)
	for name, next := range map[string]func(){
		"apply elsewhere": func() { r.apply("b", eth1) },
		"set add":         func() { _, _ = r.Controller().ChangeSet(t.Context(), adding("198.51.100.1/32")) },
		"serve":           func() { r.serve(control.Duty{}) },
	} {
		r.LeaveOldFilter(eth0)
		if next(); r.Runs(eth0) != "a" {
			t.Errorf("after %s, eth0 runs %s", name, r.Runs(eth0))
		}
	}
}

func TestKilledCanaryGoesBackAtTheStart(t *testing.T) {
	r := newRig(t)
	duty := control.Duty{Interfaces: []string{eth0}}
	k := r.serve(duty)
	for i, rule := range []string{"good", "tried"} {
		_, err := k.Adopt(t.Context(), r.revision(int64(i+1), fakehost.Policy(rule)), i == 1)
		r.ok(err)
		r.wantRuns(eth0, rule)
	}
	r.serve(duty)
	r.wantRuns(eth0, "good")
}
