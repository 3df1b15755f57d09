package dialect

import (
	"github.com/baleen-xdp/baleen/internal/lang/expr"
	"github.com/baleen-xdp/baleen/internal/packet"
)

// The offsets of addresses and ports in their headers, by End.
var (
	MACAt         = [2]uint32{packet.EtherSourceAt, packet.EtherDestinationAt}
	ARPAddressAt  = [2]uint32{packet.ARPSenderAt, packet.ARPTargetAt}
	IPv4AddressAt = [2]uint32{packet.IPv4SourceAt, packet.IPv4DestinationAt}
	IPv6AddressAt = [2]uint32{packet.IPv6SourceAt, packet.IPv6DestinationAt}
	PortAt        = [2]uint32{packet.SourcePortAt, packet.DestinationPortAt}
)

// TagTypes lists the Ether types that start a VLAN tag.
var TagTypes = []uint32{packet.Ether8021Q, packet.Ether8021AD, packet.EtherQinQ}

// EtherTypes gives the number of each keyword that names a protocol above Ethernet.
var EtherTypes = map[expr.Proto]uint32{
	expr.IP: packet.EtherIPv4, expr.IP6: packet.EtherIPv6, expr.ARP: packet.EtherARP, expr.RARP: packet.EtherRARP,
}

// A Transport is a protocol above IP.
type Transport struct {
	Number uint32
	Over   expr.Proto // IP or IP6 if the keyword means only that
}

// Transports gives the meaning of each keyword that names a protocol above IP.
var Transports = map[expr.Proto]Transport{
	expr.TCP:   {Number: packet.ProtoTCP},
	expr.UDP:   {Number: packet.ProtoUDP},
	expr.SCTP:  {Number: packet.ProtoSCTP},
	expr.PIM:   {Number: packet.ProtoPIM},
	expr.AH:    {Number: packet.ProtoAH},
	expr.ESP:   {Number: packet.ProtoESP},
	expr.ICMP:  {packet.ProtoICMP, expr.IP},
	expr.IGMP:  {packet.ProtoIGMP, expr.IP},
	expr.IGRP:  {packet.ProtoIGRP, expr.IP},
	expr.VRRP:  {packet.ProtoVRRP, expr.IP},
	expr.CARP:  {packet.ProtoVRRP, expr.IP},
	expr.ICMP6: {packet.ProtoICMP6, expr.IP6},
}
