package control_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/baleen-xdp/baleen/internal/control"
	"github.com/baleen-xdp/baleen/internal/control/state"
	"github.com/baleen-xdp/baleen/internal/dev/fakehost"
	"github.com/baleen-xdp/baleen/internal/lang/bundle"
	"github.com/baleen-xdp/baleen/internal/warning"
)

const eth0, eth1 = "eth0", "eth1"

func TestMain(m *testing.M) {
	state.Uptime = func() time.Duration { return time.Duration(time.Now().UnixNano()) } // which synctest can fake
	os.Exit(m.Run())
}

// A rig is a machine with eth0 and eth1. Each of its operations is that of a new process.
type rig struct {
	*testing.T
	*fakehost.Machine
}

func newRig(t *testing.T) rig {
	t.Parallel()
	return rig{t, fakehost.New(t, eth0, eth1)}
}

// onFakeClock is for tests with deadlines. Its time stands still during work, so a slow disk cannot make one pass.
func onFakeClock(t *testing.T, test func(rig)) {
	synctest.Test(t, func(t *testing.T) {
		test(rig{t, fakehost.New(t, eth0, eth1)})
		synctest.Wait() // an abandoned try for the lock would make its file while the folder is removed
	})
}

func (r rig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r rig) wantError(err error, part string) {
	r.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		r.Fatalf("got the error %v, want %q", err, part)
	}
}

// wantWarnings checks that there is one warning for each part.
func (r rig) wantWarnings(warnings warning.List, parts ...string) {
	r.Helper()
	if !slices.EqualFunc(warnings, parts, func(w warning.Warning, part string) bool { return strings.Contains(w.String(), part) }) {
		r.Fatalf("got the warnings %q, want %q", warnings, parts)
	}
}

// wantRuns checks the policy on an interface, by the name of its rule.
func (r rig) wantRuns(iface, rule string) {
	r.Helper()
	if got := r.FirstRule(iface); got != rule {
		r.Fatalf("%s runs %q, want %q", iface, got, rule)
	}
}

// change is for a policy whose file and only rule have a name.
func (r rig) change(name string, interfaces ...string) control.Change {
	return control.Change{Bundle: fakehost.Bundle(r, name, fakehost.Policy(name)), Interfaces: interfaces, Options: state.Options{Hook: control.Hooks[0]}}
}

func (r rig) try(change control.Change) (warning.List, error) {
	prepared, warnings, err := r.Controller().Prepare(r.Context(), change)
	if err != nil {
		return warnings, err
	}
	defer prepared.Close()
	result, err := prepared.Commit(r.Context())
	return append(warnings, result.Warnings...), err
}

func (r rig) apply(name string, interfaces ...string) warning.List {
	r.Helper()
	warnings, err := r.try(r.change(name, interfaces...))
	r.ok(err)
	return warnings
}

func (r rig) tryWaiting(name string, wait time.Duration, interfaces ...string) (warning.List, error) {
	change := r.change(name, interfaces...)
	change.ConfirmWithin = wait
	return r.try(change)
}

// applyWaiting applies the policy b.
func (r rig) applyWaiting(wait time.Duration, interfaces ...string) {
	r.Helper()
	_, err := r.tryWaiting("b", wait, interfaces...)
	r.ok(err)
}

func (r rig) detach(interfaces ...string) control.Result {
	r.Helper()
	result, err := r.Controller().Detach(r.Context(), interfaces)
	r.ok(err)
	return result
}

// watchdog returns when nothing waits.
func (r rig) watchdog() { r.Controller().RunWatchdog(r.Context(), strings.NewReader("done")) }

// start does what a daemon does before it is ready.
func (r rig) start(duty control.Duty) (*control.Keeper, error) {
	r.Helper()
	duty.Options.Hook = control.Hooks[0]
	k := r.Controller().NewKeeper(duty)
	_, err := k.Start(r.Context())
	r.ok(err)
	k.Keep(r.Context())
	if duty.Policy != "" {
		_, err = r.reload(k, control.AtStart)
	}
	return k, err
}

func (r rig) serve(duty control.Duty) *control.Keeper {
	r.Helper()
	k, err := r.start(duty)
	r.ok(err)
	return k
}

func (r rig) reload(k *control.Keeper, why control.Cause) (control.Reloaded, error) {
	defer k.Keep(r.Context())
	return k.Reload(r.Context(), why, &control.Reader{Limit: time.Minute})
}

// served is the duty of serving a file on eth0.
func (r rig) served(text string) control.Duty {
	duty := control.Duty{Policy: filepath.Join(r.TempDir(), "served.yaml"), Interfaces: []string{eth0}}
	r.write(duty.Policy, text)
	return duty
}

func (r rig) write(path, text string) { r.ok(os.WriteFile(path, []byte(text), 0o600)) }

func (r rig) revision(number int64, text string) *bundle.Bundle {
	b := fakehost.Bundle(r, fmt.Sprint("fleet@", number), text)
	b.Revision = bundle.Revision{Number: number, Checksum: b.Policy}
	return b
}
