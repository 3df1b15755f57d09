package control_test

import (
	"slices"
	"testing"
	"time"

	"github.com/baleen-xdp/baleen/internal/control"
	"github.com/baleen-xdp/baleen/internal/dev/fakehost"
)

func TestEveryNameMeansTheSameInterface(t *testing.T) {
	r := newRig(t)
	r.AddInterface("eth2", "enp0s3")
	k := r.serve(control.Duty{})
	r.apply("a", "eth2")
	monitor := r.change("b", "enp0s3")
	monitor.Options.Monitor = true
	_, err := r.try(monitor)
	r.wantError(err, "eth2 enforces a")

	r.applyWaiting(time.Hour, "eth2", "enp0s3")
	result, err := r.Controller().Confirm(t.Context(), []string{"enp0s3"})
	if r.ok(err); !slices.Equal(result.Changed, []string{"eth2"}) {
		t.Errorf("confirmed %v", result.Changed)
	}
	if got := r.detach("enp0s3").Changed; !slices.Equal(got, []string{"enp0s3"}) {
		t.Errorf("detached %v", got)
	}
	k.Keep(t.Context())
	r.wantRuns("eth2", "")
}

func TestPolicyFollowsItsInterfaceThroughRenames(t *testing.T) {
	r := newRig(t)
	duty := r.served(fakehost.Policy("a"))
	k := r.serve(duty)
	r.apply("other", eth1)
	r.Rename(eth0, "spare")
	r.Rename(eth1, eth0)
	r.Rename("spare", eth1)
	r.write(duty.Policy, fakehost.Policy("b"))
	_, err := r.reload(k, control.BySignal)
	r.ok(err)
	r.wantRuns(eth1, "b")
	r.wantRuns(eth0, "other")
	if problems := k.Health().Problems; problems != nil {
		t.Errorf("problems: %v", problems)
	}

	// A reboot undoes the renames.
	r.Rename(eth0, "spare")
	r.Rename(eth1, eth0)
	r.Rename("spare", eth1)
	r.Reboot()
	r.serve(control.Duty{})
	r.wantRuns(eth0, "b")
	r.wantRuns(eth1, "other")
}

func TestRestartFindsARenamedInterface(t *testing.T) {
	r := newRig(t)
	duty := r.served(fakehost.Policy("a"))
	r.serve(duty)
	r.Rename(eth0, "wan")
	r.write(duty.Policy, fakehost.Policy("b"))
	k := r.serve(duty)
	r.wantRuns("wan", "b")

	r.RemoveInterface("wan")
	r.AddInterface(eth0)
	k.Keep(t.Context())
	r.wantRuns(eth0, "b")
}

func TestInterfaceThatComesLaterIsFoundByItsAltName(t *testing.T) {
	r := newRig(t)
	duty := r.served(fakehost.Policy("a"))
	duty.Interfaces = []string{"enp0s3"}
	k := r.serve(duty)
	r.AddInterface("eth2", "enp0s3")
	k.Keep(t.Context())
	r.wantRuns("eth2", "a")
	r.detach("eth2")
	k.Keep(t.Context())
	r.wantRuns("eth2", "")
}

func TestRenameBetweenPreparingAndCommitting(t *testing.T) {
	r := newRig(t)
	prepared, _, err := r.Controller().Prepare(t.Context(), r.change("a", eth0))
	r.ok(err)
	defer prepared.Close()
	r.Rename(eth0, "wan")
	r.Rename(eth1, eth0)
	_, err = prepared.Commit(t.Context())
	r.ok(err)
	r.Reboot()
	r.serve(control.Duty{})
	r.wantRuns("wan", "a")
	r.wantRuns(eth0, "")
}
