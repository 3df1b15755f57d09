package dataplane

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"

	"github.com/baleen-xdp/baleen/internal/kernel/pindir"
)

// Attachments is Status without the counters, which may be many.
func (d Dataplane) Attachments() (attachments []Attachment, err error) {
	err = d.withPins(pindir.Reading, func(p *pins) error {
		links, err := p.links()
		if err == nil {
			attachments, err = d.attachments(p, links)
		}
		return err
	})
	return attachments, err
}

// PrimaryName returns the name under which an interface is reported, given any of its names.
func PrimaryName(name string) (string, error) {
	iface, err := findInterface(name)
	if err != nil {
		return "", err
	}
	return iface.Attrs().Name, nil
}

// Survey returns the facts of an interface, if there is one of that name.
func Survey(name string) (LinkFacts, bool) {
	iface, err := findInterface(name)
	if err != nil {
		return LinkFacts{}, false
	}
	return LinkFacts{iface.Attrs().Index, programKind(iface, Native)}, true
}

// CookieFacts returns a text that changes with the sysctls and addresses on which a filter with cookies relies.
func CookieFacts() string {
	var facts []string
	addresses, _ := dump(func() ([]netlink.Addr, error) { return netlink.AddrList(nil, netlink.FAMILY_ALL) }) // a failure is a change too
	for _, address := range addresses {
		// Containers come and go with a link-local address each, which is not worth a reload.
		if !address.IP.IsLinkLocalUnicast() {
			facts = append(facts, address.IPNet.String())
		}
	}
	slices.Sort(facts)
	buffer, _ := maxSocketBuffer()
	return fmt.Sprint(CookieSysctls(), buffer, facts)
}

// LinkChanges signals when an interface may have come, gone or changed. It can miss one, so poll too.
func LinkChanges(done <-chan struct{}) <-chan struct{} {
	changes, updates := make(chan struct{}, 1), make(chan netlink.LinkUpdate)
	if netlink.LinkSubscribe(updates, done) != nil {
		return changes
	}
	go func() {
		for range updates {
			select {
			case changes <- struct{}{}:
			default:
			}
		}
	}()
	return changes
}

// MayCarry reports whether a peer's packets may arrive, as they are, on one of the interfaces.
func MayCarry(interfaces []string, peer netip.Addr) bool {
	routes, err := netlink.RouteGet(peer.AsSlice())
	if err != nil || len(routes) == 0 {
		return true
	}
	via, err := netlink.LinkByIndex(routes[0].LinkIndex)
	if err != nil {
		return true
	}
	// A bond, a bridge or a VLAN gets its packets from other interfaces.
	stacked := slices.Contains([]string{"bond", "team", "bridge", "openvswitch", "vlan", "macvlan", "ipvlan", "vrf"}, via.Type())
	return stacked || slices.ContainsFunc(interfaces, func(name string) bool {
		facts, _ := Survey(name)
		return facts.index == via.Attrs().Index
	})
}
