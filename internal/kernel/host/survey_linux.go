package host

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
)

// Survey gathers the facts that a query asks for.
func (s *Surveyor) Survey(q Query) (facts Facts, err error) {
	// The digest is taken first, so that a change during the survey makes it out of date.
	if q.UsesSockets {
		settings := digestSettings(q.Tuned)
		routings, err := s.readRoutes()
		if err != nil {
			return facts, err
		}
		facts.Digest = digest(settings, routings)
		facts.surveySockets(q)
		if q.AnswersSYNs {
			facts.heedRoutes(routings)
		}
	}
	if facts.Subnets, err = ownSubnets(); err != nil {
		return facts, err
	}
	if !q.AnswersSYNs { // or else the routes have told
		facts.Cookies.Broadcasts = broadcastsOf(facts.Subnets)
	}
	facts.Peers = map[netip.Addr]netip.Addr{}
	for _, peer := range q.Peers {
		if own, arrives := routeTo(peer, q.Interfaces); arrives {
			facts.Peers[peer] = own
		}
	}
	if !q.UsesSockets {
		return facts, nil
	}
	if facts.Forwarding, err = forwarding(q.Interfaces); err != nil || !q.AnswersSYNs {
		return facts, err
	}
	links, err := Dump(netlink.LinkList)
	if err != nil {
		return facts, fmt.Errorf("listing interfaces: %w", err)
	}
	err = facts.surveyCookies(links)
	return facts, err
}

// Digest is Facts.Digest alone. It is cheap enough to ask for each second.
func (s *Surveyor) Digest() string { return digest(digestSettings(false), s.followRoutes()) }

func digest(text []byte, routings []*routing) string {
	for _, r := range routings {
		text = fmt.Append(text, r.setsWindows, r.limits)
	}
	return fmt.Sprintf("%x", sha256.Sum256(text))
}

func digestSettings(tuned bool) []byte {
	var prefixes []string
	addresses, _ := listAddresses() // a failure is a change too
	for _, address := range addresses {
		// Containers come and go with a link-local address each, which is not worth a reload.
		if !address.IP.IsLinkLocalUnicast() {
			prefixes = append(prefixes, address.IPNet.String())
		}
	}
	slices.Sort(prefixes)
	sysctls := CookieSysctls()
	if tuned {
		for _, setting := range sysctls.Wanted() {
			sysctls[setting.Name] = setting.Value
		}
	}
	buffer, _ := maxSocketBuffer()
	return fmt.Append(nil, sysctls, buffer, prefixes)
}

func listAddresses() ([]netlink.Addr, error) {
	return Dump(func() ([]netlink.Addr, error) { return netlink.AddrList(nil, netlink.FAMILY_ALL) })
}

func ownSubnets() ([]netip.Prefix, error) {
	addresses, err := listAddresses()
	if err != nil {
		return nil, fmt.Errorf("listing the host's addresses: %w", err)
	}
	var subnets []netip.Prefix
	for _, address := range addresses {
		prefix, ok := netipx.FromStdIPNet(address.IPNet)
		if ok && !prefix.Addr().IsLoopback() && !slices.Contains(subnets, prefix.Masked()) {
			subnets = append(subnets, prefix.Masked())
		}
	}
	return subnets, nil
}

func broadcastsOf(subnets []netip.Prefix) (broadcasts []netip.Prefix) {
	const longestWithBroadcast = 30
	for _, subnet := range subnets {
		if last := netipx.PrefixLastIP(subnet); last.Is4() && subnet.Bits() <= longestWithBroadcast {
			broadcasts = append(broadcasts, netip.PrefixFrom(last, last.BitLen()))
		}
	}
	return firstAddresses(broadcasts)
}

// routeTo returns the host's address towards a peer, and whether the peer's packets may arrive, as they are, on one of the interfaces.
func routeTo(peer netip.Addr, interfaces []int) (own netip.Addr, arrives bool) {
	routes, err := netlink.RouteGet(peer.AsSlice())
	if err != nil || len(routes) == 0 {
		return peer, true
	}
	own, _ = netipx.FromStdIP(routes[0].Src)
	own = cmp.Or(own, peer)
	via, err := netlink.LinkByIndex(routes[0].LinkIndex)
	if err != nil {
		return own, true
	}
	// A bond, a bridge or a VLAN gets its packets from other interfaces.
	stacked := slices.Contains([]string{"bond", "team", "bridge", "openvswitch", "vlan", "macvlan", "ipvlan", "vrf"}, via.Type())
	return own, stacked || slices.Contains(interfaces, via.Attrs().Index)
}

func forwarding(interfaces []int) (string, error) {
	for _, pattern := range []string{"ipv4/ip_forward", "ipv4/conf/*/forwarding", "ipv6/conf/all/forwarding", "ipv6/conf/*/force_forwarding"} {
		paths, _ := filepath.Glob(filepath.Join(netSysctls, pattern)) // fails only for a bad pattern
		for _, path := range paths {
			if value, err := readNumber(path); err == nil && value != 0 && filepath.Base(filepath.Dir(path)) != "default" {
				return "net" + strings.ReplaceAll(strings.TrimPrefix(path, netSysctls), "/", ".") + " is on", nil
			}
		}
	}
	for _, index := range interfaces {
		iface, err := netlink.LinkByIndex(index)
		for above := iface; err == nil && above.Attrs().MasterIndex != 0; {
			above, err = netlink.LinkByIndex(above.Attrs().MasterIndex)
			if err == nil && (above.Type() == "bridge" || above.Type() == "openvswitch") {
				return fmt.Sprintf("%s is part of the bridge %s", iface.Attrs().Name, above.Attrs().Name), nil
			}
		}
		if err != nil {
			return "", err
		}
	}
	return "", nil
}
