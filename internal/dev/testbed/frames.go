package testbed

import (
	"cmp"
	"encoding/binary"
	"net/netip"
	"slices"
)

// The two ends of every frame, unless it says otherwise, and of a Network.
var (
	ClientMAC = [6]byte{2, 0, 0, 0, 0, 1}
	ServerMAC = [6]byte{2, 0, 0, 0, 0, 2}
	Client4   = netip.MustParseAddr("203.0.113.1")
	Server4   = netip.MustParseAddr("203.0.113.2")
	Client6   = netip.MustParseAddr("2001:db8::1")
	Server6   = netip.MustParseAddr("2001:db8::2")
)

// ClientPort is the source port of a frame that names none.
const ClientPort = 40000

// EtherTypes.
const (
	EtherIPv4 = 0x0800
	EtherARP  = 0x0806
	EtherVLAN = 0x8100
	EtherIPv6 = 0x86dd
	EtherQinQ = 0x88a8
)

// IP protocols and IPv6 extension headers.
const (
	HopByHop       = 0
	ProtoICMP      = 1
	ProtoTCP       = 6
	ProtoUDP       = 17
	Routing        = 43
	fragmentHeader = 44
	AH             = 51
	ProtoICMP6     = 58
	DestOptions    = 60
)

// TCP flags.
const (
	FIN = 1 << iota
	SYN
	RST
	PSH
	ACK
	URG
)

// A Tag is a VLAN tag. A zero Type is EtherVLAN.
type Tag struct{ Type, ID uint16 }

// A Fragment is the place of a packet in its datagram. Offset is in bytes, and a multiple of 8.
type Fragment struct {
	Offset int
	More   bool
}

// Layers builds Ethernet frames, with right lengths and checksums and no padding.
// The zero value builds untagged IPv4 from the client to the server.
type Layers struct {
	Tags []Tag // outermost first
	// IPv6 is implied by an IPv6 address in Src or Dst.
	IPv6     bool
	Src, Dst netip.Addr
	// Options are those of IPv4, a multiple of 4 bytes.
	Options []byte
	// Extensions are the types of IPv6 extension headers. The header of a Fragment follows them.
	Extensions []uint8
	Fragment   *Fragment
	SrcPort    uint16
	// TCPOptions are a multiple of 4 bytes.
	TCPOptions []byte
	// Sequence and Ack are TCP's numbers. A Sequence of 0 stands for 1.
	Sequence, Ack uint32
}

var be = binary.BigEndian

// Ethernet returns a frame that holds body after the tags.
func (l Layers) Ethernet(etherType uint16, body []byte) []byte {
	frame := slices.Concat(ServerMAC[:], ClientMAC[:])
	for _, tag := range l.Tags {
		frame = be.AppendUint16(be.AppendUint16(frame, cmp.Or(tag.Type, EtherVLAN)), tag.ID)
	}
	return append(be.AppendUint16(frame, etherType), body...)
}

// ARP returns a request for the destination's hardware address.
func (l Layers) ARP() []byte {
	src, dst := l.addresses()
	request := []byte{0, 1, 8, 0, 6, 4, 0, 1}
	return l.Ethernet(EtherARP, slices.Concat(request, ClientMAC[:], src, make([]byte, 6), dst))
}

// IP returns a packet that holds body after the options or extension headers.
func (l Layers) IP(proto uint8, body []byte) []byte {
	if l.isIPv6() {
		return l.Ethernet(EtherIPv6, l.ipv6(proto, body))
	}
	return l.Ethernet(EtherIPv4, l.ipv4(proto, body))
}

// UDP returns a datagram.
func (l Layers) UDP(dstPort uint16, payload []byte) []byte {
	header := be.AppendUint16(l.ports(dstPort), uint16(8+len(payload)))
	return l.transport(ProtoUDP, slices.Concat(header, []byte{0, 0}, payload), 6)
}

// TCP returns a segment.
func (l Layers) TCP(dstPort uint16, flags uint8, payload []byte) []byte {
	words := byte(5 + len(l.TCPOptions)/4)
	rest := append(be.AppendUint32(be.AppendUint32(nil, cmp.Or(l.Sequence, 1)), l.Ack), words<<4, flags, 0xff, 0xff, 0, 0, 0, 0)
	return l.transport(ProtoTCP, slices.Concat(l.ports(dstPort), rest, l.TCPOptions, payload), 16)
}

// ICMP returns an ICMP or ICMPv6 message whose payload follows a header of 8 bytes.
func (l Layers) ICMP(kind, code uint8, payload []byte) []byte {
	message := append([]byte{kind, code, 0, 0, 0, 0, 0, 0}, payload...)
	if l.isIPv6() {
		return l.transport(ProtoICMP6, message, 2)
	}
	be.PutUint16(message[2:], checksum(message))
	return l.IP(ProtoICMP, message)
}

func (l Layers) isIPv6() bool { return l.IPv6 || l.Src.Is6() || l.Dst.Is6() }

func (l Layers) addresses() (src, dst []byte) {
	if l.isIPv6() {
		return cmp.Or(l.Src, Client6).AsSlice(), cmp.Or(l.Dst, Server6).AsSlice()
	}
	return cmp.Or(l.Src, Client4).AsSlice(), cmp.Or(l.Dst, Server4).AsSlice()
}

func (l Layers) ports(dst uint16) []byte {
	return be.AppendUint16(be.AppendUint16(nil, cmp.Or(l.SrcPort, ClientPort)), dst)
}

func (l Layers) transport(proto uint8, segment []byte, checksumAt int) []byte {
	src, dst := l.addresses()
	pseudo := be.AppendUint16(slices.Concat(src, dst, []byte{0, proto}), uint16(len(segment)))
	// To UDP, a checksum of zero means that there is none.
	be.PutUint16(segment[checksumAt:], cmp.Or(checksum(append(pseudo, segment...)), 0xffff))
	return l.IP(proto, segment)
}

func (l Layers) ipv4(proto uint8, body []byte) []byte {
	src, dst := l.addresses()
	header := slices.Concat([]byte{0x45, 0, 0, 0, 0, 1, 0, 0, 64, proto, 0, 0}, src, dst, l.Options)
	header[0] += byte(len(l.Options) / 4)
	be.PutUint16(header[2:], uint16(len(header)+len(body)))
	if f := l.Fragment; f != nil {
		be.PutUint16(header[6:], uint16(f.Offset/8))
		if f.More {
			header[6] |= 0x20
		}
	}
	be.PutUint16(header[10:], checksum(header))
	return append(header, body...)
}

func (l Layers) ipv6(next uint8, body []byte) []byte {
	if f := l.Fragment; f != nil {
		header := []byte{next, 0, byte(f.Offset >> 8), byte(f.Offset), 0, 0, 0, 1}
		if f.More {
			header[3] |= 1
		}
		next, body = fragmentHeader, append(header, body...)
	}
	for _, kind := range slices.Backward(l.Extensions) {
		header := []byte{next, 0, 1, 4, 0, 0, 0, 0} // one PadN option
		switch kind {
		case Routing:
			header[3] = 0 // no segments left
		case AH:
			header = append([]byte{next, 4}, make([]byte, 22)...) // its length is in words of 4 bytes, less 2
		}
		next, body = kind, append(header, body...)
	}
	src, dst := l.addresses()
	header := be.AppendUint16([]byte{0x60, 0, 0, 0}, uint16(len(body)))
	return slices.Concat(header, []byte{next, 64}, src, dst, body)
}

func checksum(data []byte) uint16 {
	var sum uint64
	for i, b := range data {
		sum += uint64(b) << (8 * (1 - i%2))
	}
	for sum > 0xffff {
		sum = sum>>16 + sum&0xffff
	}
	return ^uint16(sum)
}
