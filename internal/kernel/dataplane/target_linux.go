package dataplane

import (
	"slices"

	"github.com/vishvananda/netlink"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
)

// A target is an interface that is to get a filter.
type target struct {
	iface netlink.Link
	// hook is Auto only if the interface is new to us.
	hook Hook
	// links are those that we have there.
	links []*pinnedLink
	next  *successor
}

type targets []target

// targets looks at the interfaces of a placement. The caller closes them, even after an error.
func (p *pins) targets(where Placement) (all targets, err error) {
	links, err := p.links()
	if err != nil {
		return nil, err
	}
	for _, index := range where.Interfaces {
		iface, err := findUsable(index)
		if err != nil {
			return all, err
		}
		t := target{iface: iface, hook: where.Hook, links: p.linksOn(iface, links)}
		if t.hook == Auto && len(t.links) > 0 {
			t.hook = t.links[0].hook
		}
		if t.next, err = p.chooseSuccessor(where.Next, t.links); err != nil {
			return all, err
		}
		all = append(all, t)
	}
	return all, nil
}

func (all targets) close() {
	for _, t := range all {
		if t.next != nil {
			release(t.next.program)
		}
	}
}

func (t target) name() string { return t.iface.Attrs().Name }

// variant is the form of the filter that the target needs at a hook.
func (t target) variant(hook Hook) (variant, error) {
	return t.next.variant(t.name(), programKind(t.iface, hook))
}

// checkVacant refuses to touch someone else's XDP program.
func (t target) checkVacant() error {
	if other, found := occupantOf(t.iface); found && t.hook != TC && !slices.ContainsFunc(t.links, (*pinnedLink).isXDP) {
		return other.inTheWay(t.name())
	}
	return nil
}

// programKind is the kind of program that an interface needs at a hook.
func programKind(iface netlink.Link, hook Hook) bpfasm.Hook {
	// Some drivers spread a frame over several buffers from here on. Generic XDP gathers it into one.
	const singleBufferMTU = 3000
	switch attrs := iface.Attrs(); {
	case hook == TC:
		return bpfasm.TC
	case hook != Generic && attrs.MTU > singleBufferMTU && attrs.EncapType != "loopback":
		return bpfasm.XDPFrags
	default:
		return bpfasm.XDP
	}
}
