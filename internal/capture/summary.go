package capture

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"

	"github.com/baleen-xdp/baleen/internal/packet"
)

// A Summarizer describes packets to people. The zero Summarizer is ready for use.
type Summarizer struct{ framer Framer }

// AppendLine appends a packet's number, time in UTC, source, destination, protocol and length, with tabs between.
// What the packet does not show is a dash.
func (s *Summarizer) AppendLine(line []byte, number int64, p Packet) []byte {
	described := summary{"-", "-", "-"}
	if frame, _, err := s.framer.Captured(p); err == nil && len(frame) >= packet.EtherSize {
		described.readEthernet(frame, p.Link == Ethernet)
	}
	return fmt.Appendf(line, "%d\t%s\t%s\t%s\t%s\t%d\n", number, p.Time.UTC().Format("2006-01-02T15:04:05.000000Z"),
		described.source, described.destination, described.protocol, p.WireLength)
}

type summary struct{ source, destination, protocol string }

func (s *summary) readEthernet(frame []byte, hasAddresses bool) {
	if hasAddresses {
		s.source = net.HardwareAddr(frame[packet.EtherSourceAt:][:packet.MACSize]).String()
		s.destination = net.HardwareAddr(frame[packet.EtherDestinationAt:][:packet.MACSize]).String()
	}
	etherType, rest := packet.Untagged(frame)
	switch {
	case etherType == packet.EtherIPv4 && len(rest) >= packet.IPv4Size:
		var transport []byte // which a later fragment lacks
		if binary.BigEndian.Uint16(rest[packet.IPv4FragmentAt:])&packet.IPv4FragmentOffset == 0 {
			transport = rest[min(int(rest[0]&0x0f)*4, len(rest)):]
		}
		source, destination := packet.IPv4Addresses(rest)
		s.readIP(source, destination, rest[packet.IPv4ProtocolAt], transport)
	case etherType == packet.EtherIPv6 && len(rest) >= packet.IPv6Size:
		source, destination := packet.IPv6Addresses(rest)
		s.readIP(source, destination, rest[packet.IPv6NextAt], rest[packet.IPv6Size:])
	case etherType == packet.EtherARP:
		s.protocol = "arp"
	case etherType >= packet.MinEtherType:
		s.protocol = fmt.Sprintf("ether proto 0x%04x", etherType)
	case hasAddresses:
		s.protocol = "llc"
	}
}

func (s *summary) readIP(source, destination netip.Addr, protocol byte, transport []byte) {
	s.source, s.destination, s.protocol = source.String(), destination.String(), packet.ProtocolName(protocol)
	if packet.HasPorts(protocol) && len(transport) >= packet.PortsSize {
		s.source = netip.AddrPortFrom(source, binary.BigEndian.Uint16(transport[packet.SourcePortAt:])).String()
		s.destination = netip.AddrPortFrom(destination, binary.BigEndian.Uint16(transport[packet.DestinationPortAt:])).String()
	}
}
