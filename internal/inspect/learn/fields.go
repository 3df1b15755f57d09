package learn

import (
	"encoding/binary"
	"fmt"
	"net/netip"

	wire "github.com/baleen-xdp/baleen/internal/packet"
)

// A tier ranks tests by how robust they are. A later tier is tried only if the earlier ones do not do the job.
type tier int

const (
	content   tier = iota // the payload, and where the packet goes
	shape                 // lengths, flags, and what the payload is not
	forgeable             // what a sender can change at no cost
	tiers
)

// A field is a number in a packet, from 0 to 65,535.
type field struct {
	tier tier
	// read returns missing if the packet has no such field.
	read func(*packet) int
	// spell writes the test for a range of values.
	spell func(low, high int) string
	// ordered is set if a range of values means something.
	ordered bool
	// offset is that of a payload byte which the field is, or is part of; else -1.
	offset int
	whole  bool // it is all of that byte
	risk   string
}

const missing = -1

func compared(number string, largest int) func(low, high int) string {
	return func(low, high int) string {
		switch {
		case low == high:
			return fmt.Sprintf("%s = %d", number, low)
		case high >= largest:
			return fmt.Sprintf("%s >= %d", number, low)
		case low == 0:
			return fmt.Sprintf("%s <= %d", number, high)
		}
		return fmt.Sprintf("%s >= %d and %[1]s <= %[3]d", number, low, high)
	}
}

// A layer is a header that an expression can index.
type layer struct {
	name  string
	bytes func(*packet) []byte
}

func ipLayer(name string, version int) layer {
	return layer{name, func(p *packet) []byte {
		if p.IPVersion() != version {
			return nil
		}
		return p.IP()
	}}
}

func transportLayer(protocol int) layer {
	return layer{wire.ProtocolName(uint8(protocol)), func(p *packet) []byte {
		if p.service.protocol != protocol {
			return nil
		}
		return p.Transport()
	}}
}

// number is one or two bytes of a header, under a mask.
func (l layer) number(t tier, at, size, mask int, risk string) *field {
	text := fmt.Sprintf("%s[%d]", l.name, at)
	if size == 2 {
		text = fmt.Sprintf("%s[%d:2]", l.name, at)
	}
	if mask != 1<<(8*size)-1 {
		text += fmt.Sprintf(" & %#x", mask)
	}
	return &field{tier: t, offset: -1, risk: risk, spell: compared(text, mask), read: func(p *packet) int {
		switch bytes := p.visible(l.bytes(p)); {
		case len(bytes) < at+size:
			return missing
		case size == 2:
			return int(binary.BigEndian.Uint16(bytes[at:])) & mask
		default:
			return int(bytes[at]) & mask
		}
	}}
}

func ordered(f *field) *field {
	f.ordered = true
	return f
}

func port(t tier, end, risk string, read func(*packet) int) *field {
	return &field{tier: t, offset: -1, risk: risk, read: read, spell: func(port, _ int) string { return fmt.Sprintf("%s port %d", end, port) }}
}

var (
	protocolField = &field{offset: -1, read: func(p *packet) int { return p.service.protocol },
		spell: func(protocol, _ int) string { return service{protocol, -1}.match() }}
	portField   = port(content, "dst", "", func(p *packet) int { return p.service.port })
	flagsField  = transportLayer(wire.ProtoTCP).number(shape, wire.TCPFlagsAt, 1, 0xff, "")
	lengthField = &field{tier: shape, offset: -1, ordered: true, spell: compared("payload len", 1<<16-1), read: func(p *packet) int {
		if p.payload == nil {
			return missing
		}
		return len(p.Payload())
	}}
)

func headerFields() []*field {
	ip, ip6, tcp, udp := ipLayer("ip", 4), ipLayer("ip6", 6), transportLayer(wire.ProtoTCP), transportLayer(wire.ProtoUDP)
	return []*field{
		protocolField, portField, lengthField,
		flagsField, tcp.number(shape, wire.TCPDataOffsetAt, 1, 0xf0, ""),
		transportLayer(wire.ProtoICMP).number(shape, wire.ICMPTypeAt, 2, 0xffff, ""),
		transportLayer(wire.ProtoICMP6).number(shape, wire.ICMPTypeAt, 2, 0xffff, ""),
		{tier: shape, offset: -1, spell: func(int, int) string { return "fragment" }, read: func(p *packet) int {
			if p.Fragment() {
				return 1
			}
			return missing
		}},
		port(forgeable, "src", "the source port", func(p *packet) int {
			if p.service.port < 0 {
				return missing
			}
			return int(p.sender.Port())
		}),
		ordered(ip.number(forgeable, wire.IPv4TTLAt, 1, 0xff, "the TTL")),
		ordered(ip6.number(forgeable, wire.IPv6HopLimitAt, 1, 0xff, "the hop limit")),
		ip.number(forgeable, wire.IPv4TOSAt, 1, 0xfc, "the DSCP"),
		ip.number(forgeable, wire.IPv4IDAt, 2, 0xffff, "the IP id"),
		ip.number(forgeable, wire.IPv4FragmentAt, 1, 0xc0, "the IP flags"),
		ip.number(forgeable, 0, 1, 0x0f, "IP options"),
		tcp.number(forgeable, wire.TCPWindowAt, 2, 0xffff, "the TCP window"),
		tcp.number(forgeable, wire.TCPUrgentAt, 2, 0xffff, "the urgent pointer"),
		tcp.number(forgeable, wire.TCPSize, 2, 0xffff, "TCP options"),
		tcp.number(forgeable, wire.TCPSize+2, 2, 0xffff, "TCP options"),
		udp.number(forgeable, wire.UDPChecksumAt, 2, 0xffff, "the UDP checksum"),
	}
}

// payloadFields are the first bytes and their low halves, but for those that drift in normal traffic.
func payloadFields(d *drifts) (fields []*field) {
	payload := layer{"payload", func(p *packet) []byte { return p.payload }}
	for at := range studiedBytes {
		if d[at] != "" {
			continue
		}
		whole := ordered(payload.number(content, at, 1, 0xff, ""))
		whole.offset, whole.whole = at, true
		fields = append(fields, whole)
		if at < kindBytes {
			low := payload.number(shape, at, 1, 0x0f, "")
			low.offset = at
			fields = append(fields, low)
		}
	}
	return fields
}

// A test is one condition of a rule.
type test struct {
	text  string
	holds func(*packet) bool
	tier  tier
	risk  string
	// chance, if known, is that of a normal packet passing.
	chance float64
	// row is the bytes of a signature.
	row []int
	// For a test of a field:
	field     *field
	low, high int
}

func (f *field) test(low, high int) *test {
	t := &test{text: f.spell(low, high), tier: f.tier, risk: f.risk, field: f, low: low, high: high, holds: func(p *packet) bool {
		value := f.read(p)
		return low <= value && value <= high
	}}
	if low != high {
		t.tier = max(t.tier, shape)
	}
	return t
}

// isByte reports whether the test is for one value of a byte of the payload.
func (t *test) isByte() bool { return t.field != nil && t.field.whole && t.low == t.high }

// sourceTests returns tests for the networks from which many of the packets come.
func sourceTests(packets []*packet) (tests []*test) {
	for _, lengths := range [][2]int{{16, 32}, {24, 48}, {32, 64}} {
		network, count := mostCommon(packets, func(p *packet) netip.Prefix {
			prefix, _ := p.sender.Addr().Prefix(lengths[p.sender.Addr().BitLen()/128])
			return prefix
		})
		if network.IsValid() && 5*count >= len(packets) {
			tests = append(tests, &test{
				text: "src net " + network.String(), tier: forgeable, risk: "the source address",
				holds: func(p *packet) bool { return network.Contains(p.sender.Addr()) },
			})
		}
	}
	return tests
}
