package daemon

import (
	"github.com/baleen-xdp/baleen/internal/control/fleet"
	"github.com/baleen-xdp/baleen/internal/control/state"
	"github.com/baleen-xdp/baleen/internal/lang/bundle"
)

// Stats are for metrics and the health check. A reload is any attempt to put a policy in force.
type Stats struct {
	Reloads, FailedReloads uint64
	LastReloadFailed       bool
	// Pending is set while a policy waits to be confirmed.
	Pending bool
	// Problems say which interfaces lack the filter that they should have.
	Problems []string
	// Revision is the last that was taken from a fleet, or zero.
	Revision bundle.Revision

	trial bool
	mode  fleet.Mode
}

// Stats may be called from any goroutine.
func (d *Daemon) Stats() Stats {
	d.statsLock.Lock()
	defer d.statsLock.Unlock()
	return d.stats
}

func (d *Daemon) countReload(err error) {
	d.statsLock.Lock()
	defer d.statsLock.Unlock()
	if d.stats.LastReloadFailed = err != nil; err != nil {
		d.stats.FailedReloads++
	} else {
		d.stats.Reloads++
	}
}

func (d *Daemon) report(record state.Record, problems ...string) {
	d.statsLock.Lock()
	defer d.statsLock.Unlock()
	d.stats.Problems, d.stats.Pending = problems, false
	d.stats.Revision, d.stats.trial, d.stats.mode = d.adopted.manifest.Revision, d.adopted.trial, d.mode(record)
	for _, iface := range record.Interfaces {
		d.stats.Pending = d.stats.Pending || iface.Pending != nil
	}
}
