package explain

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"net"
	"strings"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/baleen-xdp/baleen/internal/compiler/headers"
	"github.com/baleen-xdp/baleen/internal/escape"
	"github.com/baleen-xdp/baleen/internal/packet"
)

// maxDumpRows is the most that is shown of a long payload before its marked part, and after it.
const maxDumpRows = 16

var be = binary.BigEndian

func (p *page) field(name, format string, args ...any) {
	p.add(1, "%-9s%s", name, fmt.Sprintf(format, args...))
}

// question shows what the tests of DNS see, in a policy that has any.
func (p *page) question(payload []byte) {
	var parser dnsmessage.Parser
	if _, err := parser.Start(payload); err != nil || !p.policy.TestsDNS() {
		return
	}
	if q, err := parser.Question(); err == nil {
		p.field("DNS", "%s, type %s", p.clip(escape.Quoted(q.Name.String())), strings.TrimPrefix(q.Type.String(), "Type"))
	}
}

func (p *page) headers() {
	found := &p.packet
	p.field("Frame", "%d bytes, at %s", len(found.Frame), p.time.UTC().Format("2006-01-02 15:04:05.000000 MST"))
	if p.missing > 0 {
		p.field("", "the capture lacks the last %d, which are judged as zeros", p.missing)
	}
	if found.InTunnel() {
		p.field("Tunnel", "unwrapped: the rules see the inner packet")
	}
	if at := found.EthernetAt(); at+packet.EtherSize <= len(found.Frame) {
		ether := found.Frame[at:]
		from, to := ether[packet.EtherSourceAt:][:packet.MACSize], ether[packet.EtherDestinationAt:][:packet.MACSize]
		p.field("Ethernet", "%s > %s, type 0x%04x", net.HardwareAddr(from), net.HardwareAddr(to), found.EtherType())
		for tag := at + packet.EtherSize; tag+packet.VLANSize <= min(found.TagsEnd(), len(found.Frame)); tag += packet.VLANSize {
			p.field("VLAN", "%d", be.Uint16(found.Frame[tag:])&packet.VLANIDMask)
		}
	}
	if session, ok := found.PPPoESession(); ok {
		p.field("PPPoE", "session %d", session)
	}
	p.network()
	p.transport()
	if payload := found.Payload(); payload != nil {
		p.field("Payload", "%d bytes", len(payload))
		p.question(payload)
	} else {
		p.field("Payload", "none")
	}
	if found.Malformed() {
		p.field("Fault", "malformed: the dissector found no more than this")
	}
}

func (p *page) network() {
	ip, fragment := p.packet.IP(), ""
	from, to := p.packet.Addresses()
	protocol, _ := p.packet.Protocol()
	if p.packet.Fragment() {
		fragment = ", a fragment"
	}
	switch p.packet.IPVersion() {
	case 4:
		p.field("IPv4", "%s > %s, protocol %d, length %d, ttl %d, id %d%s", from, to, protocol,
			be.Uint16(ip[packet.IPv4LengthAt:]), ip[packet.IPv4TTLAt], be.Uint16(ip[packet.IPv4IDAt:]), fragment)
	case 6:
		p.field("IPv6", "%s > %s, protocol %d, payload length %d, hop limit %d%s", from, to, protocol,
			be.Uint16(ip[packet.IPv6LengthAt:]), ip[packet.IPv6HopLimitAt], fragment)
	}
}

func (p *page) transport() {
	protocol, _ := p.packet.Protocol()
	name, header := strings.ToUpper(packet.ProtocolName(protocol)), p.packet.Transport()
	from, to, hasPorts := p.packet.Ports()
	switch {
	case hasPorts && protocol == packet.ProtoTCP && len(header) >= packet.TCPSize:
		var flags []string
		for bit, flag := range []string{"FIN", "SYN", "RST", "PSH", "ACK", "URG", "ECE", "CWR"} {
			if header[packet.TCPFlagsAt]>>bit&1 != 0 {
				flags = append(flags, flag)
			}
		}
		p.field("TCP", "%d > %d, flags %s, seq %d, ack %d, window %d", from, to, cmp.Or(strings.Join(flags, "+"), "none"),
			be.Uint32(header[packet.TCPSequenceAt:]), be.Uint32(header[packet.TCPAckAt:]), be.Uint16(header[packet.TCPWindowAt:]))
	case hasPorts:
		p.field(name, "%d > %d", from, to)
	case packet.IsICMP(protocol) && len(header) > packet.ICMPCodeAt:
		p.field(name, "type %d, code %d", header[packet.ICMPTypeAt], header[packet.ICMPCodeAt])
	}
}

// dump shows the payload apart, so that its offsets are those of `payload[N]` and of patterns.
func (p *page) dump() {
	frame, payload := p.packet.Frame, p.packet.Payload()
	if len(payload) == 0 {
		p.add(0, "\nFrame")
		p.rows(frame, nil)
		return
	}
	p.add(0, "\nHeaders")
	p.rows(p.packet.BeforePayload(), nil)
	traces := p.marked()
	var patterns []string
	for _, t := range traces {
		patterns = append(patterns, t.pattern.Text)
	}
	switch names := p.clip(strings.Join(patterns, " and ")); {
	case traces == nil:
		p.add(0, "Payload")
	case traces[0].Matched:
		p.add(0, "Payload, with ^^ under the match of %s", names)
	default:
		p.add(0, "Payload, with ^^ under what fits and !! where it fails %s", names)
	}
	p.rows(payload, traces)
	if trailer := p.packet.AfterPayload(); len(trailer) > 0 {
		p.add(0, "Trailer")
		p.rows(trailer, nil)
	}
}

func markAt(traces []*trace, offset int) string {
	for _, t := range traces {
		switch {
		case offset >= t.Start && offset < t.End:
			return "^^ "
		case offset == t.End && !t.Matched:
			return "!! "
		}
	}
	return "   "
}

func (p *page) rows(data []byte, traces []*trace) {
	unmarked := 0
	for at := 0; at < len(data); at += headers.DumpWidth {
		var marks string
		for i := at; i < min(at+headers.DumpWidth, len(data)+1); i++ {
			marks += markAt(traces, i)
		}
		unmarked++
		if strings.TrimSpace(marks) != "" {
			unmarked = 0
		}
		switch {
		case p.all || unmarked <= maxDumpRows:
			p.add(1, "%s", headers.DumpRow(data, at))
		case unmarked == maxDumpRows+1:
			p.add(1, "...")
		}
		if unmarked == 0 {
			p.add(1, "%7s%s", "", marks)
		}
	}
}
