package dataplane

import (
	"fmt"
	"slices"

	"github.com/cilium/ebpf"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/kernel/attachpoint"
	"github.com/baleen-xdp/baleen/internal/kernel/netdev"
)

// singleBufferMTU is where some drivers begin to spread a frame over several buffers. Generic XDP gathers it into one.
const singleBufferMTU = 3000

// A target is an interface that is to get a filter.
type target struct {
	scene
	iface netdev.Device
	where Placement
	// own are the posts that it has now.
	own   []post
	next  *successor
	plans []attachpoint.Plan
}

type targets []target

// A variant is one of the forms in which a filter is loaded.
type variant struct {
	kind     bpfasm.Hook
	next     ebpf.ProgramID
	canReply bool
	role
}

// targets looks at the interfaces of a placement. The caller closes them, even after an error.
func (p *pins) targets(where Placement) (all targets, err error) {
	s, err := p.look()
	if err != nil {
		return nil, err
	}
	claimed := map[int]bool{}
	for _, index := range where.Interfaces {
		claimed[index] = true
	}
	for _, index := range where.Interfaces {
		iface, err := s.usable(index)
		if err != nil {
			return all, err
		}
		t := target{scene: s, iface: iface, where: where, own: s.postsOf(iface)}
		if t.next, err = p.chooseSuccessor(where.Next, t.own); err != nil {
			return all, err
		}
		err = t.choosePlans(claimed)
		if all = append(all, t); err != nil {
			return all, fmt.Errorf("%s: %w", iface.Name, err)
		}
	}
	return all, nil
}

// usable refuses an interface for the reasons that do not depend on our pins.
func (s scene) usable(index int) (netdev.Device, error) {
	iface, err := s.find(index)
	if err == nil && !iface.Ethernet {
		err = fmt.Errorf("%s is a %s device whose packets have no Ethernet header, and policies judge Ethernet frames: "+
			"apply the policy to the interface that carries its traffic", iface.Name, iface.Kind)
	}
	return iface, err
}

func (s scene) find(index int) (netdev.Device, error) {
	iface, found := s.ByIndex(index)
	if !found {
		return iface, fmt.Errorf("the interface with index %d has vanished", index)
	}
	return iface, nil
}

// choosePlans keeps off the devices that are claimed by the other interfaces of the placement, and adds its own to them.
func (t *target) choosePlans(claimed map[int]bool) (err error) {
	taken := t.takenFrom(t.iface)
	t.plans, err = attachpoint.Choose(t.Stack, attachpoint.Request{
		Interface: t.iface, Hook: t.where.Hook, Needs: t.where.Needs, Prefer: t.where.Prefer, Restoring: t.where.Restoring,
		HandsOn: t.next != nil, Running: running(t.serving(t.iface)),
		Taken: func(d netdev.Device) bool { return claimed[d.Index] || taken(d) },
	})
	if err != nil {
		return err
	}
	for _, point := range t.plans[0].Points {
		claimed[point.Device.Index] = true
	}
	return nil
}

func (all targets) close() {
	for _, t := range all {
		if t.next != nil {
			release(t.next.program)
		}
	}
}

// checkVacant refuses to touch an XDP program that is not this interface's filter.
func (t target) checkVacant() error {
	if t.plans[0].Hook() == TC || !t.takenFrom(t.iface)(t.iface) {
		return nil
	}
	if owner, found := t.borrowed(t.iface); found {
		return fmt.Errorf("%s receives for %s, and runs its filter: detach that first, or use --hook %s", t.iface.Name, owner.Name, TC)
	}
	return occupantOf(t.iface).inTheWay(t.iface.Name)
}

// postAt returns the post that can take the filter for a point in one step.
func (t target) postAt(point attachpoint.Point) (post, bool) {
	for _, at := range t.own {
		if at.device.Index == point.Device.Index && at.hook == point.Hook && at.shape().Untyped == t.next.isUntyped() {
			return at, true
		}
	}
	return post{}, false
}

// shape is that of the program that the link holds. It is a guess if the pins are lost.
func (at post) shape() shape {
	if at.entry != "" {
		if about, err := at.entry.about(); err == nil {
			return about.shape
		}
	}
	return at.about.shape()
}

// variants returns the forms of the filter for a point. Each is for the case that the driver refuses the one before it.
func (t target) variants(plan attachpoint.Plan, point attachpoint.Point) (variants []variant, err error) {
	v := variant{canReply: plan.CanReply, role: role{Scope: point.Scope, Provisional: plan.Obstacle != nil && plan.Obstacle.Cause == attachpoint.NoMembers}}
	if plan.Lowered(t.iface) {
		v.Owner = t.iface.Index
	}
	if t.next != nil {
		v.next = t.next.id
	}
	for i, kind := range t.kinds(point) {
		v.FragsRefused = i > 0 && kind == bpfasm.XDP && t.next == nil
		if v.kind, err = t.next.kindFor(t.iface.Name, kind); err != nil && i == 0 {
			return nil, err
		} else if err == nil && !slices.Contains(variants, v) {
			variants = append(variants, v)
		}
	}
	return variants, nil
}

func (t target) kinds(point attachpoint.Point) []bpfasm.Hook {
	if point.Hook == TC {
		return []bpfasm.Hook{bpfasm.TC}
	}
	d := point.Device
	wanted := needsFrags(d, point.Hook) || t.where.Frags && point.Hook == Native
	at, present := t.postAt(point)
	switch {
	case present && at.shape().Frags && (wanted || t.next == nil): // to give frags up would take the driver
		return []bpfasm.Hook{bpfasm.XDPFrags}
	case present && wanted: // the new policy matters more than the long frames that the driver drops either way
		return []bpfasm.Hook{bpfasm.XDPFrags, bpfasm.XDP}
	case wanted:
		return []bpfasm.Hook{bpfasm.XDPFrags}
	case present:
		return []bpfasm.Hook{bpfasm.XDP}
	}
	if card := t.Card(d); card.HeaderSplit || point.Hook == Native && !d.Loopback && max(d.MTU, card.PeerMTU) > netdev.StandardMTU {
		return []bpfasm.Hook{bpfasm.XDP, bpfasm.XDPFrags}
	}
	return []bpfasm.Hook{bpfasm.XDP}
}

func needsFrags(d netdev.Device, hook Hook) bool {
	return hook == Native && d.MTU > singleBufferMTU && !d.Loopback
}

// generic is the point that a device gets if its driver refuses.
func generic(point attachpoint.Point) attachpoint.Point {
	point.Hook, point.OrGeneric = Generic, false
	return point
}
