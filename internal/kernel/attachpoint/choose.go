package attachpoint

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/baleen-xdp/baleen/internal/kernel/netdev"
)

type chooser struct {
	netdev.Stack
	Request
}

// Choose returns the plans for a request. Each is for the case that a driver refuses the one before it.
func Choose(stack netdev.Stack, request Request) ([]Plan, error) {
	c := chooser{stack, request}
	if c.Hook == Auto {
		return c.auto(), nil
	}
	plan := c.onInterface(c.Hook)
	if c.Hook == Native {
		lowered, obstacle := c.native()
		switch {
		case obstacle == nil:
			plan = lowered
		case c.Interface.Kind != netdev.Bond || obstacle.Cause == Occupied: // a bond can hand its program to the members itself
			return nil, fmt.Errorf("%w; --hook %s works without the driver", obstacle, Generic)
		}
	}
	if i := slices.IndexFunc(plan.Troubles, causedBy(HiddenTags)); i >= 0 && !c.Restoring {
		return nil, fmt.Errorf("%w; --hook %s works as it is", &plan.Troubles[i], TC)
	}
	return []Plan{plan}, nil
}

func causedBy(cause netdev.Cause) func(Obstacle) bool {
	return func(o Obstacle) bool { return o.Cause == cause }
}

func (c chooser) auto() []Plan {
	if hook := c.kept(); hook == TC || hook == Generic {
		return []Plan{c.avoidingTroubles(c.onInterface(hook))}
	}
	plan, obstacle := c.native()
	switch {
	case obstacle == nil:
	case obstacle.Cause == NoMembers && !c.HandsOn: // TC does not keep the members from getting XDP
		return []Plan{c.instead(TC, obstacle)}
	default:
		return []Plan{c.instead(Generic, obstacle)}
	}
	plan = c.avoidingTroubles(plan)
	if slices.ContainsFunc(plan.Points, func(p Point) bool { return p.Hook == Native && !p.OrGeneric }) {
		return []Plan{plan, c.instead(Generic, nil)}
	}
	return []Plan{plan}
}

// kept returns the hook at which the filter stays on the interface itself, if it does.
func (c chooser) kept() Hook {
	switch {
	case c.Prefer != "" && c.Prefer != c.Running.Hook():
		return c.Prefer
	case c.Running.Lowered || c.Running.Provisional:
		return ""
	}
	return c.Running.Hook()
}

func (c chooser) onInterface(hook Hook) Plan {
	return c.planOf([]Point{{Device: c.Interface, Hook: hook, OrGeneric: hook == Native && c.Hook == Auto}})
}

func (c chooser) planOf(points []Point) Plan {
	plan := Plan{Points: points, Troubles: c.troubles(points)}
	if c.Needs.MayReply {
		c.Needs = Needs{Replies: true}
		plan.CanReply = len(c.troubles(points)) == 0
	}
	return plan
}

// instead is the plan that puts the filter on the interface itself, because of an obstacle.
func (c chooser) instead(hook Hook, obstacle *Obstacle) Plan {
	plan := c.avoidingTroubles(c.onInterface(hook))
	plan.Obstacle = cmp.Or(plan.Obstacle, obstacle)
	return plan
}

// native returns the plan for native XDP, or why there is none.
func (c chooser) native() (Plan, *Obstacle) {
	// A bond that has the program itself keeps it, since its members would be unfiltered during a move.
	if !c.Interface.Stacked() || !c.Running.Lowered && c.Running.Hooks[c.Interface.Index] == Native {
		return c.onInterface(Native), nil
	}
	points, obstacle := c.lower()
	if obstacle != nil {
		return Plan{}, obstacle
	}
	for i, p := range points {
		if p.OrGeneric && c.Running.Hooks[p.Device.Index] == Generic && c.Running.Lowered && cmp.Or(c.Prefer, c.Running.Hook()) == c.Running.Hook() {
			points[i].Hook = Generic
		}
	}
	return c.planOf(points), nil
}

// avoidingTroubles returns the nearest plan in which the policy works.
func (c chooser) avoidingTroubles(plan Plan) Plan {
	// A policy that is only restored stays if it does no new harm there: a move can reset the card.
	stays := c.Restoring && c.Running.Hook() == plan.Hook()
	for _, cause := range []netdev.Cause{HiddenTags, BoundSockets, DeafPeer} {
		i := slices.IndexFunc(plan.Troubles, causedBy(cause))
		var other Plan
		switch {
		case i < 0:
			continue
		case cause == DeafPeer:
			other = c.pastDeafPeers(plan)
		case stays || cause == BoundSockets && !c.Interface.Stacked():
			continue
		case !c.HandsOn:
			other = c.onInterface(TC)
		case cause == BoundSockets && plan.Hook() == Native:
			other = c.onInterface(Generic)
		default:
			continue
		}
		other.Obstacle = &plan.Troubles[i]
		return other
	}
	return plan
}

// pastDeafPeers uses generic XDP, whose replies leave as ordinary packets.
func (c chooser) pastDeafPeers(plan Plan) Plan {
	points := slices.Clone(plan.Points)
	for i, p := range points {
		switch {
		case !c.hasDeafPeer(p):
		case p.OrGeneric:
			points[i].Hook = Generic
		default:
			return c.avoidingTroubles(c.onInterface(Generic))
		}
	}
	return c.planOf(points)
}
