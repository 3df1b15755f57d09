package daemon

import (
	"context"
	"net/netip"

	"github.com/baleen-xdp/baleen/internal/control"
	"github.com/baleen-xdp/baleen/internal/control/fleet"
	"github.com/baleen-xdp/baleen/internal/kernel/host"
	"github.com/baleen-xdp/baleen/internal/lang/bundle"
	"github.com/baleen-xdp/baleen/internal/lang/expr"
	"github.com/baleen-xdp/baleen/internal/service/overlay"
)

// A node is the daemon as a fleet.Host.
type node struct{ *Daemon }

// follow returns when the context ends. A canary ends with it.
func (d *Daemon) follow(ctx context.Context) {
	d.Fleet.Log, d.Fleet.Kernel = d.Log, host.Release()
	go d.noteEtcd(ctx) // nothing waits for a name server
	d.Fleet.Run(ctx, node{d})
	report, err := d.keeper.EndCanary(context.WithoutCancel(ctx))
	if d.log(report); err != nil {
		d.Log.Error("cannot go back from the canary", "error", err)
	}
}

// noteEtcd tries until every member's name has an address, since DNS may come up after the daemon.
func (d *Daemon) noteEtcd(ctx context.Context) {
	resolve := d.Resolver
	if resolve == nil {
		resolve = expr.SystemResolver
	}
	for backoff := untilNetwork(); ; {
		var missed bool
		members := control.EtcdMembers(d.Fleet.Access.Endpoints, func(host string) ([]netip.Addr, error) {
			addresses, err := resolve(host)
			missed = missed || err != nil
			return addresses, err
		})
		if ctx.Err() == nil && (!missed || len(members) > 0) {
			report, _ := d.keeper.NoteEtcd(ctx, members) // the upkeep reports the same error
			d.log(report)
			d.Fleet.RetryRules() // one may cut off an address that was not known
		}
		if !missed || !backoff.Wait(ctx) {
			return
		}
	}
}

func (d *Daemon) rejoin(ctx context.Context, why control.Cause) (control.Reloaded, error) {
	report, err := d.keeper.Rejoin(ctx, why)
	if d.log(report); err != nil {
		d.Log.Error("cannot load a stored revision; what is in force stays", "error", err)
	}
	d.Fleet.RetryRules() // the filter may be new
	return control.Reloaded{Report: report}, err
}

func (n node) State() fleet.HostState {
	h := n.keeper.Health()
	return fleet.HostState{Revision: h.Revision, Canary: h.Canary, Mode: h.Mode, Problems: h.Problems}
}

func (n node) Traffic() (fleet.Traffic, error) {
	totals, err := n.ledger.totals(context.Background())
	return fleet.TrafficOf(totals), err
}

func (n node) Contents(context.Context) map[bundle.Digest][]byte { return n.keeper.Contents() }

func (n node) Adopt(ctx context.Context, b *bundle.Bundle, canary bool) error {
	report, err := n.keeper.Adopt(ctx, b, canary)
	return n.finish(ctx, report, err)
}

func (n node) EndCanary(ctx context.Context) error {
	report, err := n.keeper.EndCanary(ctx)
	return n.finish(ctx, report, err)
}

func (n node) SetEntries(ctx context.Context, entries overlay.Entries) error {
	report, err := n.controller.SetFleetEntries(ctx, entries)
	n.log(report)
	return err
}

func (n node) SetRules(ctx context.Context, rules []fleet.Rule) (leftOut []error, err error) {
	report, leftOut, err := n.controller.SetFleetRules(ctx, rules)
	n.log(report)
	return leftOut, err
}

// finish returns when State shows the outcome of a change.
func (n node) finish(ctx context.Context, report control.Report, err error) error {
	n.log(report)
	n.keep(ctx)
	return err
}
