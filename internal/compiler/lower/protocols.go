package lower

import "github.com/baleen-xdp/baleen/internal/lang/expr"

// Ether types.
const (
	etherIP      = 0x0800
	etherARP     = 0x0806
	etherRARP    = 0x8035
	etherIP6     = 0x86dd
	ether8021Q   = 0x8100
	ether8021AD  = 0x88a8
	etherQinQ    = 0x9100
	etherBridged = 0x6558
)

// IP protocol numbers.
const (
	protoHopByHop    = 0
	protoICMP        = 1
	protoIGMP        = 2
	protoTCP         = 6
	protoIGRP        = 9
	protoUDP         = 17
	protoRouting     = 43
	protoFragment    = 44
	protoESP         = 50
	protoAH          = 51
	protoICMP6       = 58
	protoDestOptions = 60
	protoPIM         = 103
	protoVRRP        = 112
	protoSCTP        = 132
)

// Sizes of fixed headers.
const (
	etherSize     = 14
	tagSize       = 4
	arpSize       = 28
	ipSize        = 20
	ip6Size       = 40
	extensionSize = 8
	tcpSize       = 20
	udpSize       = 8
	icmpSize      = 8
	sctpSize      = 12
)

// Offsets of fields in their headers. A pair is the source's and then the destination's.
const (
	etherTypeAt  = 12
	ipLengthAt   = 2
	ipFragmentAt = 6
	ipProtocolAt = 9
	ip6LengthAt  = 4
	ip6NextAt    = 6
	udpLengthAt  = 4
	tcpOffsetAt  = 12
)

var (
	macAt        = [2]uint32{6, 0}
	arpAddressAt = [2]uint32{14, 24}
	ipAddressAt  = [2]uint32{12, 16}
	ip6AddressAt = [2]uint32{8, 24}
	portAt       = [2]uint32{0, 2}
)

// Bits of the fragment fields, and of a VLAN tag.
const (
	ipMoreFragments   = 0x2000
	ipFragmentOffset  = 0x1fff
	ip6MoreFragments  = 0x0001
	ip6FragmentOffset = 0xfff8
	vlanID            = 0x0fff
)

var tagTypes = []uint32{ether8021Q, ether8021AD, etherQinQ}

var etherTypes = map[expr.Proto]uint32{
	expr.IP: etherIP, expr.IP6: etherIP6, expr.ARP: etherARP, expr.RARP: etherRARP,
}

// A transport is a protocol above IP.
type transport struct {
	number uint32
	over   expr.Proto // IP or IP6 if the keyword means only that
}

var transports = map[expr.Proto]transport{
	expr.TCP:   {number: protoTCP},
	expr.UDP:   {number: protoUDP},
	expr.SCTP:  {number: protoSCTP},
	expr.PIM:   {number: protoPIM},
	expr.AH:    {number: protoAH},
	expr.ESP:   {number: protoESP},
	expr.ICMP:  {protoICMP, expr.IP},
	expr.IGMP:  {protoIGMP, expr.IP},
	expr.IGRP:  {protoIGRP, expr.IP},
	expr.VRRP:  {protoVRRP, expr.IP},
	expr.CARP:  {protoVRRP, expr.IP},
	expr.ICMP6: {protoICMP6, expr.IP6},
}
