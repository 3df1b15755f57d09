package fakehost

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/baleen-xdp/baleen/internal/added"
	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/control"
	"github.com/baleen-xdp/baleen/internal/kernel/dataplane"
	"github.com/baleen-xdp/baleen/internal/kernel/host"
	"github.com/baleen-xdp/baleen/internal/verdict"
	"github.com/baleen-xdp/baleen/internal/warning"
)

// kernel is a Machine as a control.Kernel.
type kernel struct{ *Machine }

func (k kernel) Interfaces() (host.Interfaces, error) {
	if err := k.step("Interfaces"); err != nil {
		return nil, err
	}
	k.lock.Lock()
	defer k.lock.Unlock()
	return slices.Clone(k.interfaces), nil
}

func (k kernel) InterfaceChanges(context.Context) <-chan struct{} {
	listener := make(chan struct{}, 1)
	k.change(func() { k.listeners = append(k.listeners, listener) })
	return listener
}

func (k kernel) Survey(q host.Query) (host.Facts, error) {
	facts := host.Facts{Subnets: slices.Clone(k.subnets), Peers: map[netip.Addr]netip.Addr{}}
	for _, peer := range q.Peers {
		facts.Peers[peer] = peer
	}
	if q.UsesSockets {
		facts.Digest = k.HostDigest()
	}
	return facts, k.step("Survey")
}

func (k kernel) HostDigest() string {
	k.lock.Lock()
	defer k.lock.Unlock()
	return k.hostDigest
}

func (k kernel) Attachments(context.Context) ([]dataplane.Attachment, error) {
	if err := k.step("Attachments"); err != nil {
		return nil, err
	}
	k.lock.Lock()
	defer k.lock.Unlock()
	attachments := slices.Clone(k.filters)
	for i, at := range attachments {
		iface, _ := k.interfaces.ByIndex(at.Index)
		attachments[i].Interface = iface.Name
	}
	return attachments, nil
}

func (k kernel) Requirements(context.Context, dataplane.Placement) (dataplane.Requirements, error) {
	return dataplane.Requirements{Kinds: []bpfasm.Hook{bpfasm.XDP}}, k.step("Requirements")
}

func (k kernel) Load(_ context.Context, filter dataplane.Filter, where dataplane.Placement) (control.Loaded, error) {
	if err := k.step("Load"); err != nil {
		return nil, err
	}
	k.openLoads.Add(1)
	return &loaded{k, filter, where}, nil
}

func (k kernel) Detach(_ context.Context, interfaces []int) (removed []int, _ warning.List, err error) {
	if err := k.step("Detach"); err != nil {
		return nil, nil, err
	}
	k.change(func() { removed = k.remove(interfaces) })
	return removed, nil, nil
}

func (k kernel) remove(interfaces []int) (removed []int) {
	k.filters = slices.DeleteFunc(k.filters, func(at dataplane.Attachment) bool {
		chosen := slices.Contains(interfaces, at.Index)
		if chosen {
			removed = append(removed, at.Index)
		}
		return chosen
	})
	return removed
}

func (k kernel) RemoveLeftovers(context.Context) (warning.List, error) {
	if err := k.step("RemoveLeftovers"); err != nil {
		return nil, err
	}
	k.change(func() {
		k.filters = slices.DeleteFunc(k.filters, func(at dataplane.Attachment) bool { return at.Leftover })
	})
	return nil, nil
}

func (k kernel) SyncAdded(context.Context) error { return k.step("SyncAdded") }

// Sites has none, so no guard runs on the model.
func (k kernel) Sites(context.Context) ([]dataplane.Site, error) { return nil, nil }

func (k kernel) ChangeRules(context.Context, dataplane.RuleChange) (warning.List, error) {
	return nil, k.step("ChangeRules")
}

func (k kernel) RenewRules(context.Context, added.Rules) error { return k.step("RenewRules") }

// AddedRules is no step, since the upkeep only goes by it to save time.
func (k kernel) AddedRules(context.Context) ([]control.CountedRule, error) { return nil, nil }

func (k kernel) RuleLists(context.Context) (added.Lists, error) { return added.Lists{}, nil }

func (k kernel) Watch(context.Context) (dataplane.Watcher, error) { return nil, dataplane.ErrNoFilter }

func (k kernel) LiftBans(context.Context, func(control.Ban) bool) (int, error) {
	return 0, k.step("LiftBans")
}

func (k kernel) WithKnown(context.Context, func(dataplane.Known) error) error {
	return dataplane.ErrNoKnown
}

func (k kernel) Impatient(time.Duration) control.Kernel { return k }

type loaded struct {
	kernel
	filter dataplane.Filter
	where  dataplane.Placement
}

func (l *loaded) Attach(context.Context) (outcomes []control.Outcome, _ warning.List, err error) {
	if err := l.step("Attach"); err != nil {
		return nil, nil, err
	}
	f := l.filter
	l.change(func() {
		replaced := l.remove(l.where.Interfaces)
		if i := slices.IndexFunc(f.Counters.Labels, func(label verdict.Label) bool {
			return label.Rule != verdict.MalformedRule && label.Rule != verdict.EssentialRule
		}); i >= 0 {
			l.firstRules[f.ID] = f.Counters.Labels[i].Rule
		}
		for _, index := range l.where.Interfaces {
			iface, _ := l.interfaces.ByIndex(index)
			l.filters = append(l.filters, dataplane.Attachment{
				Index: index, Hook: dataplane.Native, Policy: f.Policy, Monitor: f.Monitor,
				ID: f.ID, UsesCookies: f.UsesCookies, HostDigest: f.HostDigest, Sets: f.Sets,
			})
			outcomes = append(outcomes, control.Outcome{Interface: iface.Name, Index: index, Hook: dataplane.Native, Replaced: slices.Contains(replaced, index)})
		}
	})
	return outcomes, nil, nil
}

func (l *loaded) Close() { l.openLoads.Add(-1) }
