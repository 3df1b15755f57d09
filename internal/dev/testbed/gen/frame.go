package gen

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

const (
	etherHeader   = 14
	shortestFrame = 60
	etherRARP     = 0x8035
	etherSlow     = 0x8809
	protoSCTP     = 132
	fragmentKind  = 44
)

// PlainFrame returns a whole, untagged, unfragmented frame with no IPv6 extension headers:
// one in which tcpdump finds the same headers as a policy.
func PlainFrame(rng *rand.Rand) []byte {
	d := dice{rng}
	return pad(d, d.frame(d.layers()))
}

// Frame returns a frame of at least 14 bytes. It may be wrapped in tags and extension headers, within the limits or
// past them; a fragment; cut short; wrong about its lengths; or changed at random.
func Frame(rng *rand.Rand) []byte {
	d := dice{rng}
	l := d.layers()
	for range pick(d, 0, 0, 0, 0, 0, 0, 1, 1, 1, 2, 2, 3, 4, 4, 5) {
		priority := uint16(d.IntN(16)) << 12
		l.Tags = append(l.Tags, testbed.Tag{Type: pick[uint16](d, 0x8100, 0x88a8, 0x9100), ID: priority | pick(d, vlans...)})
	}
	for range pick(d, 0, 0, 0, 0, 0, 1, 1, 2, 3, 7, 8, 9) {
		l.Extensions = append(l.Extensions, pick[uint8](d, testbed.HopByHop, testbed.Routing, testbed.AH, testbed.DestOptions))
	}
	if d.oneIn(5) {
		l.Fragment = &testbed.Fragment{Offset: pick(d, 0, 0, 0, 8, 1480, 32768), More: !d.oneIn(3)}
	}
	frame := d.frame(l)
	network := etherHeader + 4*len(l.Tags)
	if l.IPv6 && len(l.Extensions) > 1 && d.oneIn(6) && len(frame) > network+48 {
		// Read the first extension header as a fragment header, so that others follow one.
		frame[network+6] = fragmentKind
		binary.BigEndian.PutUint16(frame[network+42:], pick[uint16](d, 0, 1, 1, 8))
	}
	if d.oneIn(4) {
		d.misstateLength(frame[network:], l)
	}
	if d.oneIn(8) {
		for range 1 + d.IntN(3) {
			frame[d.IntN(min(len(frame), network+64))] = pick(d, 0, 0xff, byte(d.Uint32()))
		}
	}
	if d.oneIn(8) {
		return slices.Clip(frame[:etherHeader+d.IntN(len(frame)-etherHeader+1)])
	}
	if d.oneIn(2) {
		return pad(d, frame)
	}
	return frame
}

// pad adds padding that patterns would match if they saw it.
func pad(d dice, frame []byte) []byte {
	for len(frame) < shortestFrame || d.oneIn(8) {
		frame = append(frame, pick(d, words...)...)
	}
	return frame
}

func (d dice) layers() testbed.Layers {
	l := testbed.Layers{IPv6: d.oneIn(2), SrcPort: pick(d, ports...)}
	l.Src, l.Dst = d.host(l.IPv6), d.host(l.IPv6)
	l.Options = d.bytes(4 * pick(d, 0, 0, 0, 1, 10))
	l.TCPOptions = d.bytes(4 * pick(d, 0, 0, 3, 10))
	return l
}

func (d dice) frame(l testbed.Layers) []byte {
	var frame []byte
	switch n := d.IntN(20); {
	case n < 5:
		frame = l.UDP(pick(d, ports...), d.payload())
	case n < 6:
		dhcp := pick(d, [2]uint16{67, 68}, [2]uint16{547, 546}, [2]uint16{68, 67})
		l.SrcPort = dhcp[0]
		frame = l.UDP(dhcp[1], d.payload())
	case n < 11:
		flags := pick(d, testbed.SYN, testbed.ACK, testbed.SYN|testbed.ACK, testbed.SYN|testbed.FIN, uint8(d.Uint32()))
		frame = l.TCP(pick(d, ports...), flags, d.payload())
	case n < 14:
		frame = l.ICMP(pick(d, 0, 2, 3, 3, 8, 143, uint8(128+d.IntN(11))), pick[uint8](d, 0, 4), d.payload())
	case n < 15:
		header := binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint16(nil, l.SrcPort), pick(d, ports...))
		frame = l.IP(protoSCTP, slices.Concat(header, d.bytes(8), d.payload()))
	case n < 17:
		frame = l.IP(pick[uint8](d, 1, 2, 9, 47, 50, 58, 59, 103, 112), append(d.bytes(8), d.payload()...))
	case n < 19:
		l.IPv6, l.Src, l.Dst = false, d.host(false), d.host(false)
		frame = l.ARP()
		if d.oneIn(3) {
			binary.BigEndian.PutUint16(frame[etherHeader-2+4*len(l.Tags):], etherRARP)
		}
	default:
		frame = l.Ethernet(pick[uint16](d, etherSlow, etherSlow, 0x88cc, 38), append([]byte{pick[byte](d, 1, 1, 3)}, d.bytes(37)...))
	}
	dst, src := pick(d, macs...), pick(d, macs...)
	copy(frame, slices.Concat(dst[:], src[:]))
	return frame
}

func (d dice) payload() []byte {
	var payload []byte
	for range pick(d, 0, 1, 1, 2, 3, 6) {
		if d.oneIn(8) {
			payload = append(payload, d.bytes(pick(d, 1, 7, 200))...)
		}
		payload = append(payload, pick(d, words...)...)
	}
	return payload
}

// misstateLength changes one of the places where an IP, UDP or TCP header keeps a length, mostly by a little.
func (d dice) misstateLength(packet []byte, l testbed.Layers) {
	ipLength, transport := 2, 20+len(l.Options)
	if l.IPv6 {
		ipLength, transport = 4, 40+8*len(l.Extensions)
		if l.Fragment != nil {
			transport += 8
		}
	}
	switch at := pick(d, ipLength, ipLength, transport+4, transport+4, transport+12, 0); {
	case at+2 > len(packet):
	case at == 0 || at == transport+12:
		packet[at] ^= 1 << d.IntN(8)
	default:
		was := int(binary.BigEndian.Uint16(packet[at:]))
		binary.BigEndian.PutUint16(packet[at:], uint16(pick(d, 0, 0, was-1, was+1, d.IntN(was+1), 7, 8, 0xffff)))
	}
}
