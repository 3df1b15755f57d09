package dataplane

import (
	"errors"
	"fmt"
	"slices"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/kernel/attachpoint"
	"github.com/baleen-xdp/baleen/internal/kernel/netdev"
	"github.com/baleen-xdp/baleen/internal/warning"
)

// A move takes one interface from the posts that it has to the points of a plan.
type move struct {
	*switchover
	target target
	plan   attachpoint.Plan
	// refused is why a driver has not taken native XDP, in this plan or the one before.
	refused *driverRefusal
}

// run removes the old filter after the new one runs, unless the kernel has no place for both.
func (m *move) run() error {
	var fresh []int
	kept := map[*pinnedLink]attachpoint.Point{}
	for i, point := range m.plan.Points {
		if at, present := m.target.postAt(point); present {
			kept[at.pinnedLink] = point
		} else {
			fresh = append(fresh, i)
		}
	}
	var stale []post
	for _, at := range m.target.own {
		if _, stays := kept[at.pinnedLink]; stays {
			continue
		}
		if blocked := slices.IndexFunc(fresh, func(i int) bool { return m.blocks(at, m.plan.Points[i]) }); blocked < 0 {
			stale = append(stale, at)
		} else if err := m.makeRoom(at, m.plan.Points[fresh[blocked]]); err != nil {
			return err
		}
	}
	for _, i := range fresh {
		if err := m.attachOrFallBack(&m.plan.Points[i]); err != nil {
			return err
		}
	}
	for _, at := range m.target.own {
		if point, stays := kept[at.pinnedLink]; stays {
			if err := m.update(at, point); err != nil {
				return err
			}
		}
	}
	for _, at := range stale {
		if err := m.remove(at); errors.As(err, new(*StuckError)) && at.entry != "" {
			m.warnings.Addf(warning.Host, "%v", err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// blocks is true where the kernel refuses an XDP program: beside another, and right under a device that has one.
func (m *move) blocks(at post, point attachpoint.Point) bool {
	return at.isXDP() && point.Hook != TC && (at.device == point.Device || slices.Contains(m.target.Uppers(point.Device), at.device))
}

func (m *move) makeRoom(at post, point attachpoint.Point) error {
	if err := m.remove(at); err != nil || at.vacant() {
		return err
	}
	why := fmt.Sprintf("the kernel cannot go from %s to %s in one step", at.hook, point.Hook)
	if at.hook == point.Hook && at.device == point.Device {
		why = "the next program needs another attach type, which the kernel cannot change in one step"
	}
	m.warnings.Addf(warning.Filter, "%s was unfiltered for a moment: %s", m.target.iface.Name, why)
	return nil
}

// eachVariant tries the forms of the filter for a point until the kernel takes one. It also returns the last refusal, if any.
func (m *move) eachVariant(point attachpoint.Point, try func(payload) error) (passedOver *refusal, err error) {
	variants, err := m.target.variants(m.plan, point)
	for _, v := range variants {
		with := payload{shape: shape{v.kind == bpfasm.XDPFrags, m.target.next.isUntyped()}}
		if with.program, err = m.pinned(m.pins, m.target, v); err != nil {
			return nil, err
		}
		if err = try(with); !errors.As(err, &passedOver) {
			break
		}
	}
	return passedOver, err
}

func (m *move) attachOrFallBack(point *attachpoint.Point) error {
	err := m.attach(*point)
	if refused, is := errors.AsType[*driverRefusal](err); is && point.OrGeneric && refused.Cause != attachpoint.Occupied {
		m.refused, *point = refused, generic(*point)
		return m.attach(*point)
	}
	return err
}

func (m *move) attach(point attachpoint.Point) error {
	if point.Hook == Generic {
		if err := m.pins.noteOffloads(m.devices, m.target.Stack, point.Device); err != nil {
			return err
		}
	}
	refused, err := m.eachVariant(point, func(with payload) error {
		l, err := m.pins.attach(point.Device, point.Hook, with, m.plan.Lowered(m.target.iface))
		if err == nil {
			m.undo = append(m.undo, l.remove)
		}
		return err
	})
	if errors.As(err, &refused) {
		return refused.explain(m.target.Stack, point.Device, point.Hook)
	}
	return err
}

func (m *move) update(at post, point attachpoint.Point) error {
	old, err := m.payloadOf(at)
	if err != nil {
		return err
	}
	passedOver, err := m.eachVariant(point, func(with payload) error { return m.pins.update(at.pinnedLink, at.device, with) })
	if err != nil {
		if card := m.target.Diagnose(at.device); passedOver != nil && card.MTU > netdev.StandardMTU {
			return fmt.Errorf("the driver of %s takes no new program at this MTU (%d): run `%s`", card.Name, card.MTU, card.LowerMTU())
		}
		return fmt.Errorf("replacing the filter: %w", err)
	}
	if passedOver != nil {
		m.warnings.Addf(warning.Host, "%s", dropsLongFrames(m.target.Diagnose(at.device)))
	}
	m.undo = append(m.undo, func() error { return m.pins.update(at.pinnedLink, at.device, old) })
	return nil
}

func (m *move) remove(at post) error {
	old, err := m.payloadOf(at)
	if err != nil {
		return err
	}
	err = m.pins.detach(m.target.Stack, at)
	switch {
	case err == nil:
		m.undo = append(m.undo, func() error {
			_, err := m.pins.attach(at.device, at.hook, old, at.lowered())
			return err
		})
	case at.entry != "":
		m.undo = append(m.undo, func() error { return at.entry.put(old.program) })
	}
	return err
}

// payloadOf holds on to a link's program, which the step back needs.
func (m *move) payloadOf(at post) (old payload, err error) {
	old.shape = at.shape()
	if at.vacant() {
		return old, nil
	}
	if old.program, err = m.pins.programOf(*at.pinnedLink); err != nil {
		return old, fmt.Errorf("opening the present filter: %w", err)
	}
	m.old = append(m.old, old.program)
	return old, nil
}

// report warns of what the place costs the policy.
func (m *move) report() Outcome {
	t, hook := m.target, m.plan.Hook()
	outcome := Outcome{Interface: t.iface.Name, Index: t.iface.Index, Hook: hook, Next: t.next.path()}
	if m.plan.Lowered(t.iface) {
		for _, point := range m.plan.Points {
			outcome.Devices = append(outcome.Devices, Device{point.Device.Name, point.Hook})
		}
	}
	outcome.Fallback = m.reportFallback()
	for _, trouble := range m.plan.Troubles {
		if m.warnings.Addf(warning.Host, "%v", &trouble); trouble.Cause == attachpoint.HiddenTags {
			m.warnings[len(m.warnings)-1].Text += "; until then, SYNs that look untagged are left to the kernel"
		}
	}
	if m.where.Needs.Tags {
		for _, hidden := range attachpoint.HiddenFromPolicy(t.Stack, t.iface, m.plan) {
			m.warnings.Addf(warning.Host, "%v", &hidden)
		}
	}
	return outcome
}

// reportFallback says why Auto has not chosen native XDP, or that the reason why it once did not is gone.
func (m *move) reportFallback() (isFallback bool) {
	t, fallbacks := m.target, m.devices.Fallbacks
	name, hook := t.iface.Name, m.plan.Hook()
	switch {
	case m.refused != nil:
		fallbacks[t.iface.Index] = fallback{m.refused.Cause, m.refused.Reason, m.refused.device.Index, m.refused.setting}
		if m.plan.Lowered(t.iface) {
			name, hook = m.refused.device.Name, Generic
		}
		m.warnings.Addf(warning.Host, "%s gets %s, which is slower, because %v", name, hookInWords(hook), &m.refused.Obstacle)
	case m.plan.Obstacle != nil:
		fallbacks[t.iface.Index] = fallback{Cause: m.plan.Obstacle.Cause, Reason: m.plan.Obstacle.Reason}
		m.warnings.Addf(warning.Host, "%s gets %s, which is slower, because %v", name, hookInWords(hook), m.plan.Obstacle)
	case m.where.Hook != Auto || hook != running(t.serving(t.iface)).Hook() || !hasSlowPoint(m.plan):
		delete(fallbacks, t.iface.Index)
	default:
		if advice := fallbacks[t.iface.Index].advice(t.scene, t.iface, m.where.Needs, t.next != nil); advice != "" {
			m.warnings.Addf(warning.Host, "%s", advice)
		}
	}
	_, isFallback = fallbacks[t.iface.Index]
	return isFallback
}

func hasSlowPoint(plan attachpoint.Plan) bool {
	return plan.Hook() != Native || slices.ContainsFunc(plan.Points, func(p attachpoint.Point) bool { return p.Hook == Generic })
}

func hookInWords(hook Hook) string {
	if hook == TC {
		return "its filter at TC"
	}
	return "generic XDP"
}
