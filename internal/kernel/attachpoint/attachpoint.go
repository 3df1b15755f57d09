// Package attachpoint decides on which devices, and at which hooks, the filter of an interface is attached.
//
// Only a driver runs native XDP, so for that hook the filter of a bond, a bridge or a VLAN goes down to the devices
// that receive its frames. There it judges the same frames as it would on the interface itself, and no others.
// The package changes nothing. docs/drivers.md describes its rules.
package attachpoint

import (
	"slices"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/kernel/netdev"
)

// A Hook is a place to attach a filter.
type Hook string

// The hooks. Auto is the fastest at which the policy works, unless the interface has a filter that can stay where it is.
const (
	Auto    Hook = "auto"
	Native  Hook = "xdp"
	Generic Hook = "xdp-generic"
	TC      Hook = "tc"
)

// Needs are what a policy asks of its place.
type Needs struct {
	// Replies is set if it answers packets, and Sockets if its verdicts depend on the host's sockets.
	Replies bool `json:"replies,omitempty"`
	Sockets bool `json:"sockets,omitempty"`
	// MayReply is set if it would answer packets where that works. It has no bearing on the choice.
	MayReply bool `json:"may_reply,omitempty"`
	// Tags is set if it tests VLAN tags. Layout is set if a tag more or less could change a verdict in any way.
	Tags   bool `json:"tags,omitempty"`
	Layout bool `json:"layout,omitempty"`
}

// A Request asks where the filter of one interface should go.
type Request struct {
	Interface netdev.Device
	Hook      Hook
	Needs     Needs
	// HandsOn is set if an XDP program follows, which none can at TC.
	HandsOn bool
	// Running has the hook of the interface's present filter on each of its devices, by index.
	Running Running
	// Prefer, if not empty, is the hook that Auto keeps in place of the running one.
	Prefer Hook
	// Restoring is set for a policy that was accepted before. It is never refused, and moves only if it would harm clients.
	Restoring bool
	// Taken reports whether a device's place for XDP belongs to another filter or program.
	Taken func(netdev.Device) bool
}

// Running is where a filter is now.
type Running struct {
	Hooks map[int]Hook
	// Lowered is set if it is on devices below its interface.
	Lowered bool
	// Provisional is set if it waits at its hook for the interface to get its first member.
	Provisional bool
}

// Hook is the one by which the filter is known.
func (r Running) Hook() Hook {
	var hooks []Hook
	for _, hook := range r.Hooks {
		hooks = append(hooks, hook)
	}
	return Fastest(hooks)
}

// Fastest is empty for no hooks.
func Fastest(hooks []Hook) Hook {
	for _, hook := range []Hook{Native, Generic, TC} {
		if slices.Contains(hooks, hook) {
			return hook
		}
	}
	return ""
}

// A Point is one program on one device.
type Point struct {
	Device netdev.Device
	Hook   Hook
	Scope  bpfasm.Scope
	// OrGeneric lets the device get generic XDP if its driver refuses native XDP.
	OrGeneric bool
}

// A Plan is one way to filter an interface.
type Plan struct {
	Points []Point
	// Obstacle is why Auto has chosen something other than native XDP, if it has just done so.
	Obstacle *Obstacle
	// Troubles are what does not work in this place.
	Troubles []Obstacle
	// CanReply answers Needs.MayReply.
	CanReply bool
}

// Lowered reports whether the plan has a point below the interface.
func (p Plan) Lowered(iface netdev.Device) bool {
	return slices.ContainsFunc(p.Points, func(point Point) bool { return point.Device.Index != iface.Index })
}

// Hook is the one by which the plan is known.
func (p Plan) Hook() Hook {
	hooks := make([]Hook, len(p.Points))
	for i, point := range p.Points {
		hooks[i] = point.Hook
	}
	return Fastest(hooks)
}

// HidesTags reports whether a frame that looks untagged may be from a VLAN, so that the filter must not answer it.
func (p Plan) HidesTags() bool {
	return slices.ContainsFunc(p.Troubles, func(o Obstacle) bool { return o.Cause == HiddenTags })
}

// An Obstacle is something that keeps a filter from working at a hook.
type Obstacle = netdev.Obstacle

// The causes of obstacles that lie in the stack of devices, and not in a driver.
const (
	HiddenTags   netdev.Cause = "hidden-tags"
	DeafPeer     netdev.Cause = "deaf-peer"
	BoundSockets netdev.Cause = "bound-sockets"
	NoMembers    netdev.Cause = "no-members"
	Occupied     netdev.Cause = "occupied"
	NoWayDown    netdev.Cause = "no-way-down"
)
