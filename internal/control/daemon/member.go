package daemon

import (
	"context"
	"maps"

	"github.com/baleen-xdp/baleen/internal/control/fleet"
	"github.com/baleen-xdp/baleen/internal/kernel/dataplane"
	"github.com/baleen-xdp/baleen/internal/lang/bundle"
	"github.com/baleen-xdp/baleen/internal/service/overlay"
)

// A member is the daemon as a fleet.Host. Its changes wait their turn among the daemon's other events.
type member struct {
	daemon *Daemon
	tasks  chan<- func()
}

// follow returns a function that ends the following, and with it a trial.
func (d *Daemon) follow(ctx context.Context, tasks chan<- func()) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		d.Fleet.Run(ctx, member{d, tasks})
	}()
	return func() {
		cancel()
		if err := d.endTrial(); err != nil {
			d.Log.Error("cannot go back from the canary", "error", err)
		}
		<-ended
	}
}

// do returns when State shows the outcome.
func (m member) do(ctx context.Context, task func() error) error {
	outcome := make(chan error, 1)
	select {
	case <-ctx.Done():
		return ctx.Err()
	case m.tasks <- func() {
		err := task()
		m.daemon.keep()
		outcome <- err
	}:
		return <-outcome
	}
}

func (m member) State() fleet.HostState {
	s := m.daemon.Stats()
	return fleet.HostState{Revision: s.Revision, Canary: s.trial, Mode: s.mode, Problems: s.Problems}
}

func (m member) Traffic() (fleet.Traffic, error) {
	status, err := dataplane.Dataplane{PinDir: m.daemon.controller.PinDir, Warn: func(string, ...any) {}}.Status()
	return fleet.TrafficOf(status.Totals()), err
}

func (m member) Contents(ctx context.Context) map[bundle.Digest][]byte {
	contents := map[bundle.Digest][]byte{}
	_ = m.do(ctx, func() error { // what is not at hand is fetched
		folder := m.daemon.controller.Folder
		record, err := folder.Read()
		for _, manifest := range []*bundle.Manifest{record.Fleet.Good, record.Fleet.Next} {
			if manifest == nil {
				continue
			}
			if b, err := folder.Bundle(*manifest); err == nil {
				maps.Copy(contents, b.Contents)
			}
		}
		return err
	})
	return contents
}

func (m member) Adopt(ctx context.Context, b *bundle.Bundle, trial bool) error {
	why := byFleet
	if trial {
		why = asCanary
	}
	return m.do(ctx, func() error { return m.daemon.adopt(b, trial, why) })
}

func (m member) EndCanary(ctx context.Context) error { return m.do(ctx, m.daemon.endTrial) }

func (m member) SetEntries(ctx context.Context, entries overlay.Entries) error {
	return m.do(ctx, func() error { return m.daemon.setEntries(entries) })
}
