package capture

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"slices"
)

// A Summarizer describes packets to people. The zero Summarizer is ready for use.
type Summarizer struct{ framer Framer }

// AppendLine appends a packet's number, time in UTC, source, destination, protocol and length, with tabs between.
// What the packet does not show is a dash.
func (s *Summarizer) AppendLine(line []byte, number int64, p Packet) []byte {
	described := summary{"-", "-", "-"}
	captured := p
	captured.WireLength, captured.FCSLength = len(p.Data), 0 // padding would be taken for headers
	if frame, err := s.framer.Ethernet(captured); err == nil && len(frame) >= ethernetHeaderSize {
		described.readEthernet(frame, p.Link == Ethernet)
	}
	return fmt.Appendf(line, "%d\t%s\t%s\t%s\t%s\t%d\n", number, p.Time.UTC().Format("2006-01-02T15:04:05.000000Z"),
		described.source, described.destination, described.protocol, p.WireLength)
}

type summary struct{ source, destination, protocol string }

var (
	tagTypes      = []uint16{0x8100, 0x88a8, 0x9100}
	protocolNames = map[byte]string{1: "icmp", 2: "igmp", 6: "tcp", 17: "udp", 47: "gre", 50: "esp", 51: "ah", 58: "icmp6", 132: "sctp"}
	withPorts     = []string{"tcp", "udp", "sctp"}
)

func (s *summary) readEthernet(frame []byte, hasAddresses bool) {
	const tagSize, etherTypeARP, ipv4Size, ipv6Size = 4, 0x0806, 20, 40
	if hasAddresses {
		s.source, s.destination = net.HardwareAddr(frame[macSize:2*macSize]).String(), net.HardwareAddr(frame[:macSize]).String()
	}
	etherType, rest := binary.BigEndian.Uint16(frame[2*macSize:]), frame[ethernetHeaderSize:]
	for slices.Contains(tagTypes, etherType) && len(rest) >= tagSize {
		etherType, rest = binary.BigEndian.Uint16(rest[2:]), rest[tagSize:]
	}
	switch {
	case etherType == etherTypeIPv4 && len(rest) >= ipv4Size:
		var above []byte
		if laterFragment := binary.BigEndian.Uint16(rest[6:])&0x1fff != 0; !laterFragment {
			above = rest[min(int(rest[0]&0x0f)*4, len(rest)):]
		}
		s.readIP(netip.AddrFrom4([4]byte(rest[12:])), netip.AddrFrom4([4]byte(rest[16:])), rest[9], above)
	case etherType == etherTypeIPv6 && len(rest) >= ipv6Size:
		s.readIP(netip.AddrFrom16([16]byte(rest[8:])), netip.AddrFrom16([16]byte(rest[24:])), rest[6], rest[ipv6Size:])
	case etherType == etherTypeARP:
		s.protocol = "arp"
	case etherType >= lowestEtherType:
		s.protocol = fmt.Sprintf("ether proto 0x%04x", etherType)
	case hasAddresses:
		s.protocol = "llc"
	}
}

func (s *summary) readIP(source, destination netip.Addr, protocol byte, above []byte) {
	s.source, s.destination = source.String(), destination.String()
	if s.protocol = protocolNames[protocol]; s.protocol == "" {
		s.protocol = fmt.Sprint("proto ", protocol)
	}
	if slices.Contains(withPorts, s.protocol) && len(above) >= 4 {
		s.source = netip.AddrPortFrom(source, binary.BigEndian.Uint16(above)).String()
		s.destination = netip.AddrPortFrom(destination, binary.BigEndian.Uint16(above[2:])).String()
	}
}
