package attachpoint

import (
	"fmt"
	"slices"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/kernel/netdev"
)

// lower finds the points below a stacked interface.
func (c chooser) lower() ([]Point, *Obstacle) {
	if len(c.Receivers(c.Interface)) == 0 && c.Interface.Kind != netdev.VLAN {
		return nil, &Obstacle{Cause: NoMembers, Reason: c.Interface.Name + " has no members yet"}
	}
	points, obstacle := c.below(c.Interface, bpfasm.Scope{})
	switch {
	case obstacle != nil:
		return nil, obstacle
	case !slices.ContainsFunc(points, func(p Point) bool { return p.Hook == Native }):
		return nil, noWayDown("%s has no network card among its ports", c.Interface.Name)
	}
	// The ports judge the frames to the interface's own address. Whatever else a bridge hands up is judged on arrival.
	if slices.ContainsFunc(points, func(p Point) bool { return p.Scope.Addressee == bpfasm.ToMAC }) {
		points = append(points, Point{Device: c.Interface, Hook: TC, Scope: bpfasm.Scope{Addressee: bpfasm.NotToMAC, MAC: c.Interface.MAC}})
	}
	return points, nil
}

// below returns the points that see those frames of a device that are in a scope.
func (c chooser) below(d netdev.Device, scope bpfasm.Scope) ([]Point, *Obstacle) {
	switch {
	case d.Index != c.Interface.Index && c.Taken != nil && c.Taken(d):
		return nil, &Obstacle{Cause: Occupied, Reason: fmt.Sprintf("%s, which receives for %s, has another XDP program or filter", d.Name, c.Interface.Name)}
	case d.Kind == netdev.VLAN:
		return c.belowVLAN(d, scope)
	case d.Kind == netdev.Bridge:
		return c.belowBridge(d, scope)
	case d.Stacked():
		return c.belowEach(c.Lowers(d), scope)
	case !d.Ethernet:
		return nil, noWayDown("%s, which receives for %s, is no Ethernet device", d.Name, c.Interface.Name)
	}
	if scope.Tags() > 0 {
		if obstacle := c.stripping(d, "so XDP cannot tell which frames are for "+c.Interface.Name); obstacle != nil {
			return nil, obstacle
		}
	}
	// Generic XDP would slow down the frames outside the scope too.
	return []Point{{Device: d, Hook: Native, Scope: scope, OrGeneric: c.Hook == Auto && scope == bpfasm.Scope{}}}, nil
}

func (c chooser) belowEach(devices []netdev.Device, scope bpfasm.Scope) (all []Point, _ *Obstacle) {
	for _, d := range devices {
		if obstacle := c.diverts(d); obstacle != nil {
			return nil, obstacle
		}
		points, obstacle := c.below(d, scope)
		if obstacle != nil {
			return nil, obstacle
		}
		for _, p := range points {
			if slices.ContainsFunc(all, func(other Point) bool { return other.Device.Index == p.Device.Index }) {
				return nil, noWayDown("%s receives for %s in several ways", p.Device.Name, c.Interface.Name)
			}
			all = append(all, p)
		}
	}
	return all, nil
}

// diverts finds a VLAN that takes frames of a member before its bond or bridge gets them. A scope cannot leave those out.
func (c chooser) diverts(member netdev.Device) *Obstacle {
	for _, upper := range c.Uppers(member) {
		if upper.Kind == netdev.VLAN {
			return noWayDown("%s receives for %s as well as for %s", member.Name, upper.Name, c.Interface.Name)
		}
	}
	return nil
}

func (c chooser) belowVLAN(d netdev.Device, scope bpfasm.Scope) ([]Point, *Obstacle) {
	lowers := c.Lowers(d)
	scope, fits := scope.Within(d.Tag.Type, d.Tag.ID)
	switch {
	case len(lowers) == 0:
		return nil, noWayDown("the device under %s is in another network namespace", d.Name)
	case c.Needs.Layout:
		return nil, noWayDown("the policy tests `vlan`, `len` or `ether[]`, and on %s the frames still have the tag of %s", lowers[0].Name, d.Name)
	case c.HandsOn:
		return nil, noWayDown("on %s the next program would see the tag of %s", lowers[0].Name, d.Name)
	case !fits:
		return nil, noWayDown("%s is inside too many VLANs", c.Interface.Name)
	}
	return c.below(lowers[0], scope)
}

// belowBridge leaves alone the frames that the bridge forwards, as a filter on the bridge itself does.
func (c chooser) belowBridge(bridge netdev.Device, scope bpfasm.Scope) (all []Point, _ *Obstacle) {
	switch {
	case c.HandsOn:
		return nil, noWayDown("on the ports of %s the next program would not see the same frames", bridge.Name)
	case bridge.FiltersVLANs:
		return nil, noWayDown("the bridge %s filters VLANs, so its ports do not tell which frames reach %s", bridge.Name, c.Interface.Name)
	case scope.Addressee != bpfasm.ToAnyone || c.underBond(bridge):
		return nil, noWayDown("the bridge %s is itself a member of another device", bridge.Name)
	}
	scope.Addressee, scope.MAC = bpfasm.ToMAC, c.Interface.MAC
	cards, guests := c.sortPorts(bridge)
	all, obstacle := c.belowEach(cards, scope)
	if obstacle == nil && len(guests) > 0 && scope.Tags() > 0 {
		obstacle = noWayDown("%s, a port of %s, hides its VLAN tags from XDP", guests[0].Name, bridge.Name)
	}
	if obstacle != nil {
		return nil, obstacle
	}
	for _, guest := range guests {
		if obstacle := c.diverts(guest); obstacle != nil {
			return nil, obstacle
		}
		all = append(all, Point{Device: guest, Hook: TC, Scope: scope})
	}
	return all, nil
}

func (c chooser) underBond(bridge netdev.Device) bool {
	return slices.ContainsFunc(c.Above(bridge), func(upper netdev.Device) bool { return upper.Kind == netdev.Bond || upper.Kind == netdev.Team })
}

// sortPorts tells the ports that lead to a network from those of virtual machines, containers and tunnels, for which
// XDP would cost their offloads. A bridge with only veths is in a container itself, and they are its cards.
func (c chooser) sortPorts(bridge netdev.Device) (cards, guests []netdev.Device) {
	isCard := func(d netdev.Device) bool { return d.Kind == netdev.Physical || d.Stacked() }
	ports := c.Lowers(bridge)
	hasCard := slices.ContainsFunc(ports, isCard)
	for _, port := range ports {
		if isCard(port) || port.Kind == netdev.Veth && !hasCard {
			cards = append(cards, port)
		} else {
			guests = append(guests, port)
		}
	}
	return cards, guests
}

func noWayDown(format string, args ...any) *Obstacle {
	return &Obstacle{Cause: NoWayDown, Reason: fmt.Sprintf(format, args...)}
}
