package dataplane

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/baleen-xdp/baleen/internal/kernel/attachpoint"
	"github.com/baleen-xdp/baleen/internal/kernel/netdev"
	"github.com/baleen-xdp/baleen/internal/kernel/pindir"
)

// Attachments is Status without the counters, which may be many, and without the warnings that take a call into a driver.
func (d Dataplane) Attachments(ctx context.Context) (attachments []Attachment, err error) {
	err = d.withPins(ctx, pindir.Reading, func(p *pins) error {
		s, err := p.look()
		if err == nil {
			attachments, err = p.attachments(s)
		}
		return err
	})
	return attachments, err
}

func (p *pins) attachments(s scene) (attachments []Attachment, err error) {
	for _, at := range s.posts {
		if at.lost != nil {
			return nil, at.lost
		}
	}
	outbound := p.wantedOutbound(s)
	for _, iface := range s.Devices {
		if serving := s.serving(iface); len(serving) > 0 {
			// If a kill left some devices behind, the policy on those is the one that the record has.
			a := serving[len(serving)-1].attachment(iface)
			a.Hook, a.Devices = running(serving).Hook(), devicesOf(serving)
			a.Faults = s.misfits(iface, serving)
			if outbound[iface.Index] != "" && !p.outboundIsHooked(iface.Index) {
				a.Faults = append(a.Faults, fmt.Sprintf("the outbound rules of %s are not attached", iface.Name))
			}
			a.Misfit = a.Faults != nil
			attachments = append(attachments, a)
		}
		for _, at := range s.posts {
			if at.device.Index != iface.Index {
				continue
			}
			if why := s.whyLeftover(at); why != "" {
				a := at.attachment(iface)
				a.Leftover, a.Faults = true, []string{why}
				attachments = append(attachments, a)
			}
		}
	}
	return attachments, nil
}

func (at post) attachment(iface netdev.Device) Attachment {
	a := at.about
	return Attachment{
		Interface: iface.Name, Index: iface.Index, Hook: at.hook, Policy: a.Policy, Applied: a.Applied, Monitor: a.Monitor, Next: a.Next.path(),
		ID: a.ID, UsesCookies: a.Cookies, HostDigest: a.HostDigest, Sets: a.Sets, Guarded: a.Needs.MayReply,
	}
}

// misfits compares the posts of a filter with the points that it would get if it were restored.
func (s scene) misfits(iface netdev.Device, serving []post) (faults []string) {
	add := func(format string, args ...any) { faults = append(faults, fmt.Sprintf(format, args...)) }
	newest := serving[0].about
	for _, at := range serving {
		if needsFrags(at.device, at.hook) && !at.about.Frags && !at.about.FragsRefused {
			add("the MTU of %s has risen to %d, and its filter does not take frames of several buffers", at.device.Name, at.device.MTU)
		}
		if at.about.ID != newest.ID {
			add("%s has an older policy than the rest of %s, since an apply was cut short", at.device.Name, iface.Name)
		}
	}
	plans, err := attachpoint.Choose(s.Stack, attachpoint.Request{
		Interface: iface, Hook: cmp.Or(newest.Asked, Auto), Needs: newest.Needs, Restoring: true,
		HandsOn: newest.Next != nil, Running: running(serving), Taken: s.takenFrom(iface),
	})
	if err != nil {
		return append(faults, err.Error())
	}
	return append(faults, differences(iface, plans[0], serving)...)
}

func differences(iface netdev.Device, plan attachpoint.Plan, serving []post) (faults []string) {
	add := func(format string, args ...any) { faults = append(faults, fmt.Sprintf(format, args...)) }
	newest, lowered := serving[0].about, plan.Lowered(iface)
	switch {
	case plan.Obstacle != nil && (lowered != serving[0].lowered() || plan.Hook() != running(serving).Hook()):
		add("the filter of %s cannot stay where it is, because %s", iface.Name, plan.Obstacle.Reason)
		return faults
	case lowered && !serving[0].lowered():
		if newest.Provisional {
			add("%s has members now, on which its filter would be faster", iface.Name)
		}
		return faults
	}
	for _, point := range plan.Points {
		i := slices.IndexFunc(serving, func(at post) bool { return at.device.Index == point.Device.Index })
		if i < 0 {
			add("%s receives for %s, and is not filtered", point.Device.Name, iface.Name)
		} else if serving[i].hook != point.Hook || serving[i].about.Scope != point.Scope {
			add("the filter on %s is for another address or place than %s has now", point.Device.Name, iface.Name)
		}
	}
	if i := slices.IndexFunc(plan.Troubles, func(o netdev.Obstacle) bool { return o.Cause == attachpoint.HiddenTags }); i >= 0 && !newest.HidesTags {
		add("%s", plan.Troubles[i].Reason)
	} else if i < 0 && newest.HidesTags && plan.Hook() != TC {
		add("%s leaves SYNs that look untagged to the kernel, though it now sees every VLAN tag", iface.Name)
	}
	return faults
}
