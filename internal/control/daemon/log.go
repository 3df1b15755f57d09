package daemon

import (
	"github.com/baleen-xdp/baleen/internal/control"
	"github.com/baleen-xdp/baleen/internal/warning"
)

// Stats are for metrics and the health check. A reload is any attempt to put a policy in force.
type Stats struct {
	control.Health
	Reloads, FailedReloads uint64
	LastReloadFailed       bool
	// Guard is nil unless a policy in force has one.
	Guard *GuardStats
}

// Stats may be called from any goroutine.
func (d *Daemon) Stats() Stats {
	d.statsLock.Lock()
	defer d.statsLock.Unlock()
	stats := d.stats
	stats.Health = d.keeper.Health()
	return stats
}

func (d *Daemon) countReload(err error) {
	d.statsLock.Lock()
	defer d.statsLock.Unlock()
	d.stats.LastReloadFailed = err != nil
	if err != nil {
		d.stats.FailedReloads++
	} else {
		d.stats.Reloads++
	}
}

func (d *Daemon) logWarnings(warnings warning.List) {
	for _, w := range warnings {
		d.Log.Warn(w.String())
	}
}

// log also counts the reloads that Keeper.Reload did not make, since one call of that counts once.
func (d *Daemon) log(report control.Report) {
	d.logWarnings(report.Warnings)
	for _, e := range report.Events {
		if e.Kind == control.Adopted || e.Kind == control.Restored || e.Kind == control.TookBack {
			d.countReload(e.Err)
		}
		if e.Err != nil {
			d.logFailure(e)
		} else {
			d.logEvent(e)
		}
	}
}

func (d *Daemon) logEvent(e control.Event) {
	switch e.Kind {
	case control.Applied, control.Adopted:
		d.Log.Info("applied", "policy", e.Policy, "interfaces", e.Interfaces, "cause", e.Cause)
		if e.ConfirmWithin > 0 {
			d.Log.Warn("run `baleen confirm` from a new connection, or this is taken back", "within", e.ConfirmWithin.String())
		}
	case control.Restored:
		d.Log.Info("restored", "policy", e.Policy, "interface", e.Interfaces[0], "hook", e.Hook, "cause", e.Cause)
	case control.TookBack:
		d.Log.Warn("took back a policy that was not confirmed", "interfaces", e.Interfaces)
	case control.Skipped:
		d.Log.Info("leaving an interface as it is", "interface", e.Interfaces[0], "reason", e.Reason)
	case control.Missed:
		d.Log.Warn("waiting for the interface", "interface", e.Interfaces[0])
	case control.Recorded:
		d.Log.Info("the state folder is up to date again")
	case control.LeftFleet:
		d.Log.Info("left the fleet")
	case control.TookEntries:
		d.Log.Info("took the fleet's entries", "entries", e.Entries)
	case control.TookRules:
		d.Log.Info("took the fleet's rules", "rules", e.Entries)
	}
}

// logFailure leaves out a revision, whose failure the follower logs once, however often it tries.
func (d *Daemon) logFailure(e control.Event) {
	switch e.Kind {
	case control.Applied:
		d.Log.Error("cannot load the policy; what is in force stays", "policy", e.Policy, "cause", e.Cause, "error", e.Err)
	case control.Restored:
		d.Log.Error("cannot restore the policy", "policy", e.Policy, "interface", e.Interfaces[0], "error", e.Err)
	case control.TookBack:
		d.Log.Error("cannot take back a policy", "error", e.Err)
	case control.LeftFleet:
		d.Log.Error("cannot remove the fleet's entries or rules", "error", e.Err)
	}
}
