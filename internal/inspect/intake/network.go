package intake

import (
	"encoding/binary"
	"net/netip"

	"github.com/baleen-xdp/baleen/internal/compiler/headers"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/packet"
)

var be = binary.BigEndian

// A network is what a frame carries. Its methods take a quick look at the usual places, which every packet can afford.
type network struct {
	etherType uint16
	// frameLength is that of the innermost Ethernet frame.
	frameLength int32
	data        []byte
}

func networkOf(frame []byte) (n network) {
	n.etherType, n.data = packet.Untagged(frame)
	n.frameLength = int32(len(frame))
	return n
}

// source is invalid unless the packet is IP or ARP.
func (n network) source() (source netip.Addr) {
	switch {
	case n.etherType == packet.EtherIPv4 && len(n.data) >= packet.IPv4Size:
		source, _ = packet.IPv4Addresses(n.data)
	case n.etherType == packet.EtherIPv6 && len(n.data) >= packet.IPv6Size:
		source, _ = packet.IPv6Addresses(n.data)
	case n.etherType == packet.EtherARP && len(n.data) >= packet.ARPSize:
		source = netip.AddrFrom4([4]byte(n.data[packet.ARPSenderAt:]))
	}
	return source
}

// transport returns nil for what is not IP, and for a fragment.
func (n network) transport() (protocol byte, data []byte) {
	switch {
	case n.etherType == packet.EtherIPv4 && len(n.data) >= packet.IPv4Size:
		if be.Uint16(n.data[packet.IPv4FragmentAt:])&(packet.IPv4MoreFragments|packet.IPv4FragmentOffset) == 0 {
			return n.data[packet.IPv4ProtocolAt], n.data[min(int(n.data[0]&0x0f)*4, len(n.data)):]
		}
	case n.etherType == packet.EtherIPv6 && len(n.data) >= packet.IPv6Size:
		protocol, data = n.data[packet.IPv6NextAt], n.data[packet.IPv6Size:]
		// Linux's tunnels over IPv6 send an encapsulation limit, as a destination option.
		if protocol == packet.ProtoDestOptions && len(data) >= packet.IPv6ExtensionSize {
			return data[0], data[min((int(data[1])+1)*packet.IPv6ExtensionSize, len(data)):]
		}
	}
	return protocol, data
}

// A wrapper is something that a policy can unwrap.
type wrapper uint8

const (
	bare wrapper = iota
	gre
	ipip
	vxlan
	erspan
	pppoe
	wrappers
)

var wrapperNames = [wrappers]struct{ inProse, inPolicy string }{
	gre: {"GRE", "gre"}, ipip: {"IP in IP", "ipip"}, vxlan: {"VXLAN", "vxlan"}, erspan: {"ERSPAN", "erspan"}, pppoe: {"PPPoE", "pppoe"},
}

func (n network) wrapper() wrapper {
	if n.etherType == packet.EtherPPPoE {
		return pppoe
	}
	const greTypeAt, greVersionMask = 2, 7
	switch protocol, data := n.transport(); {
	case len(data) < packet.UDPSize:
	case protocol == packet.ProtoUDP && be.Uint16(data[packet.DestinationPortAt:]) == packet.VXLANPort:
		if len(data) > packet.UDPSize && data[packet.UDPSize]&packet.VXLANHasID != 0 {
			return vxlan
		}
	case protocol == packet.ProtoIPv4, protocol == packet.ProtoIPv6:
		return ipip
	case protocol == packet.ProtoGRE && be.Uint16(data)&greVersionMask == 0:
		switch be.Uint16(data[greTypeAt:]) {
		case packet.EtherIPv4, packet.EtherIPv6, packet.EtherBridged:
			return gre
		case packet.EtherERSPAN, packet.EtherERSPAN3:
			return erspan
		}
	}
	return bare
}

// A view is how one policy sees into wrappers.
type view struct {
	unwrap    policy.Tunnels
	dissector *headers.Dissector // made for the first frame that needs it
}

func (v *view) opens(w wrapper) bool {
	return [wrappers]bool{gre: v.unwrap.GRE, ipip: v.unwrap.IPIP, vxlan: v.unwrap.VXLAN, erspan: v.unwrap.ERSPAN, pppoe: v.unwrap.PPPoE}[w]
}

// open returns what the policy's rules see of a frame, and the wrapper that one more value in `unwrap` would open.
func (v *view) open(frame []byte, outer network) (seen network, closed wrapper) {
	first := outer.wrapper()
	if first == bare || !v.opens(first) {
		return outer, first
	}
	if v.dissector == nil {
		v.dissector = headers.NewDissector(&policy.Policy{Unwrap: v.unwrap, JudgeMalformed: true})
	}
	found := v.dissector.Dissect(frame)
	seen = network{found.EtherType(), int32(len(frame) - found.EthernetAt()), found.IP()}
	// Only one tunnel is opened, but PPPoE may be outside it or inside.
	if next := seen.wrapper(); !v.opens(next) && (next == pppoe || first == pppoe && found.EthernetAt() == 0) {
		closed = next
	}
	return seen, closed
}
