// Package packet holds the facts of Ethernet, IP and the transports: numbers, names, and the layout of headers.
//
// The constants are untyped, because Go code, the IR and eBPF each want them in a different width.
package packet

import "fmt"

// EtherTypes.
const (
	EtherIPv4      = 0x0800
	EtherARP       = 0x0806
	EtherERSPAN3   = 0x22eb // in GRE: type III
	EtherDECnet    = 0x6003
	EtherBridged   = 0x6558 // an Ethernet frame inside GRE
	EtherRARP      = 0x8035
	EtherAppleTalk = 0x809b
	EtherAARP      = 0x80f3
	Ether8021Q     = 0x8100
	EtherIPX       = 0x8137
	EtherIPv6      = 0x86dd
	EtherMPLS      = 0x8847
	EtherDiscovery = 0x8863 // of PPPoE
	EtherPPPoE     = 0x8864 // a session, not discovery
	Ether8021AD    = 0x88a8
	EtherERSPAN    = 0x88be // in GRE: types I and II
	EtherQinQ      = 0x9100 // the outer tag from before 802.1ad
)

// The place of the EtherType holds either a type, or the length of an 802.3 frame.
const (
	Max8023Length = 1500
	MinEtherType  = 0x0600
)

// IsVLANTag reports whether an EtherType starts a VLAN tag.
func IsVLANTag(etherType uint16) bool {
	return etherType == Ether8021Q || etherType == Ether8021AD || etherType == EtherQinQ
}

// IP protocol numbers, with those of IPv6's extension headers.
const (
	ProtoHopByHop    = 0
	ProtoICMP        = 1
	ProtoIGMP        = 2
	ProtoIPv4        = 4 // inside IP
	ProtoTCP         = 6
	ProtoIGRP        = 9
	ProtoUDP         = 17
	ProtoIPv6        = 41 // inside IP
	ProtoRouting     = 43
	ProtoFragment    = 44
	ProtoGRE         = 47
	ProtoESP         = 50
	ProtoAH          = 51
	ProtoICMP6       = 58
	ProtoDestOptions = 60
	ProtoPIM         = 103
	ProtoVRRP        = 112
	ProtoSCTP        = 132
)

var protocolNames = map[uint8]string{
	ProtoICMP: "icmp", ProtoIGMP: "igmp", ProtoTCP: "tcp", ProtoUDP: "udp", ProtoGRE: "gre",
	ProtoESP: "esp", ProtoAH: "ah", ProtoICMP6: "icmp6", ProtoSCTP: "sctp",
}

// ProtocolName returns a name such as "tcp", or else "proto 89". An expression knows each name by the same number.
func ProtocolName(protocol uint8) string {
	if name, known := protocolNames[protocol]; known {
		return name
	}
	return fmt.Sprint("proto ", protocol)
}

// HasPorts reports whether a protocol's header starts with a source and a destination port.
func HasPorts(protocol uint8) bool {
	return protocol == ProtoTCP || protocol == ProtoUDP || protocol == ProtoSCTP
}

// IsICMP reports whether a protocol is ICMP, for either version of IP.
func IsICMP(protocol uint8) bool { return protocol == ProtoICMP || protocol == ProtoICMP6 }
