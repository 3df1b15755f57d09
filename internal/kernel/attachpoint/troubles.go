package attachpoint

import (
	"fmt"
	"slices"

	"github.com/baleen-xdp/baleen/internal/escape"
	"github.com/baleen-xdp/baleen/internal/kernel/netdev"
)

// troubles finds what of the policy would not work at some points. It gives one obstacle for each cause and device.
func (c chooser) troubles(points []Point) (found []Obstacle) {
	for _, p := range points {
		if c.Needs.Replies {
			found = append(found, c.hiddenTags(p)...)
			found = append(found, c.deafPeers(p)...)
		}
	}
	if !c.Needs.Sockets {
		return found
	}
	if i := slices.IndexFunc(points, c.missesBoundSockets); i >= 0 {
		found = append(found, c.boundSockets(points[i]))
	}
	return found
}

func (c chooser) hiddenTags(p Point) (found []Obstacle) {
	const harm = "so a SYN cookie or challenge from XDP would leave without its tag"
	switch {
	case p.Hook == TC || !c.CarriesVLANs(c.Interface):
		return nil
	case p.Hook == Generic && p.Device.Stacked():
		return []Obstacle{{Cause: HiddenTags, Reason: fmt.Sprintf("the kernel takes VLAN tags off frames before they reach %s, %s", p.Device.Name, harm)}}
	}
	for _, receiver := range c.Receivers(p.Device) {
		if obstacle := c.stripping(receiver, harm); obstacle != nil {
			found = append(found, *obstacle)
		}
	}
	return found
}

// stripping is nil if XDP on a device sees the tags of its frames. A bond does not pass the setting on to its members.
func (c chooser) stripping(d netdev.Device, harm string) *Obstacle {
	name := d.Name
	if d.Index != c.Interface.Index {
		name = fmt.Sprintf("%s, which receives for %s,", d.Name, c.Interface.Name)
	}
	obstacle := &Obstacle{Cause: HiddenTags, Reason: fmt.Sprintf("%s strips VLAN tags, %s", name, harm)}
	offloads, switches := c.Offloads(d), ""
	for _, feature := range c.tagOffloads(d) {
		if offloads[feature].On && offloads[feature].Fixed {
			return obstacle
		} else if offloads[feature].On {
			switches += fmt.Sprintf(" %s off", feature.Flag())
		}
	}
	if switches != "" {
		obstacle.Command = "ethtool -K " + escape.Shell(d.Name) + switches
	}
	if d.Kind == netdev.Veth {
		// The tag is out of the frame if the peer never put it in, which cannot be seen from here.
		obstacle.Also = fmt.Sprintf("turn txvlan off on its peer, and give --hook %s", Native)
		if trusted := c.Hook != Auto || c.Running.Hooks[d.Index] == Native || c.Running.Hooks[c.Interface.Index] == Native; switches == "" && !trusted {
			obstacle.Reason = fmt.Sprintf("%s is a veth, whose peer may keep VLAN tags out of the frames, %s", name, harm)
			return obstacle
		}
	}
	if switches == "" {
		return nil
	}
	return obstacle
}

func (c chooser) tagOffloads(d netdev.Device) []netdev.Feature {
	const serviceTag = 0x88a8
	if slices.ContainsFunc(c.Above(d), func(upper netdev.Device) bool { return upper.Tag.Type == serviceTag }) {
		return []netdev.Feature{netdev.StripsTags, netdev.StripsSTags}
	}
	return []netdev.Feature{netdev.StripsTags}
}

func (c chooser) hasDeafPeer(p Point) bool { return len(c.deafPeers(p)) > 0 }

func (c chooser) deafPeers(p Point) (found []Obstacle) {
	if p.Hook != Native {
		return nil
	}
	for _, d := range c.Receivers(p.Device) {
		if d.Kind == netdev.Veth && !c.PeerTakesXDP(d) {
			found = append(found, Obstacle{
				Cause:  DeafPeer,
				Reason: fmt.Sprintf("%s is a veth, which loses the SYN cookies and challenges of native XDP unless its peer has GRO or an XDP program", d.Name),
				Also:   fmt.Sprintf("turn gro on for the peer, and give --hook %s", Native),
			})
		}
	}
	return found
}

// missesBoundSockets is true where a lookup uses the index of another device than sockets are bound to.
func (c chooser) missesBoundSockets(p Point) bool {
	return p.Device.Index != c.Interface.Index || p.Hook == Native && p.Device.Stacked() || len(c.Uppers(c.Interface)) > 0
}

func (c chooser) boundSockets(p Point) Obstacle {
	seen, bound := p.Device, c.Interface
	if uppers := c.Uppers(c.Interface); len(uppers) > 0 && seen.Index == bound.Index {
		bound = uppers[0]
	} else if receivers := c.Receivers(seen); len(receivers) > 0 {
		seen = receivers[0]
	}
	return Obstacle{
		Cause:  BoundSockets,
		Reason: fmt.Sprintf("on %s, `unsolicited` does not find the connections of a program that binds its sockets to the device %s", seen.Name, bound.Name),
		Also:   fmt.Sprintf("if a program does that, filter %s with --hook %s", bound.Name, TC),
	}
}

// HiddenFromPolicy returns the devices on which `vlan` may never match, since XDP does not see their tags.
func HiddenFromPolicy(stack netdev.Stack, iface netdev.Device, plan Plan) (found []Obstacle) {
	c := chooser{stack, Request{Interface: iface, Hook: Native}}
	for _, p := range plan.Points {
		switch {
		case p.Hook == TC:
		case p.Hook == Generic && p.Device.Stacked():
			found = append(found, Obstacle{
				Cause: HiddenTags, Reason: fmt.Sprintf("the kernel takes VLAN tags off frames before they reach %s, so `vlan` may never match", p.Device.Name),
				Also: fmt.Sprintf("give --hook %s", TC),
			})
		default:
			for _, receiver := range stack.Receivers(p.Device) {
				if obstacle := c.stripping(receiver, "so `vlan` may never match"); obstacle != nil {
					found = append(found, *obstacle)
				}
			}
		}
	}
	return found
}
