package capture

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"slices"

	"github.com/baleen-xdp/baleen/internal/packet"
)

const (
	loopbackHeaderSize = 4
	sllHeaderSize      = 16
	sll2HeaderSize     = 20
)

// Whom a packet was sent to, in a Linux cooked header.
const (
	sllBroadcast = 1
	sllMulticast = 2
)

// A Framer turns packets into Ethernet frames. The zero Framer is ready for use.
type Framer struct{ buffer []byte }

// Ethernet returns the frame that an Ethernet interface would have shown for a packet: with no frame check sequence,
// and padded with zeros to its length on the wire, up to MaxPacket. Addresses that the capture lacks are zero.
// A packet that ends inside its link header gives a frame that ends inside the Ethernet header.
// The frame is valid until the next call, and no longer than p.Data is.
func (f *Framer) Ethernet(p Packet) ([]byte, error) {
	length := min(max(max(p.WireLength, len(p.Data))-int(p.FCSLength), 0), MaxPacket)
	if p.Link == Ethernet && length <= len(p.Data) {
		return p.Data[:length], nil
	}
	// The packet is copied behind some room, so that an Ethernet header can take the place of its own.
	f.buffer = slices.Grow(f.buffer[:0], packet.EtherSize+length)[:packet.EtherSize+length]
	data := f.buffer[packet.EtherSize:]
	clear(data[copy(data, p.Data):])

	var headerSize int
	var describe func(data []byte) linkHeader
	switch p.Link {
	case Ethernet:
		return data, nil
	case Raw, rawOnMostSystems, rawOnOpenBSD:
		describe = rawHeader
	case IPv4:
		describe = func([]byte) linkHeader { return linkHeader{etherType: packet.EtherIPv4} }
	case IPv6:
		describe = func([]byte) linkHeader { return linkHeader{etherType: packet.EtherIPv6} }
	case Null, Loop:
		headerSize, describe = loopbackHeaderSize, loopbackHeader
	case LinuxSLL:
		headerSize, describe = sllHeaderSize, sllHeader
	case LinuxSLL2:
		headerSize, describe = sll2HeaderSize, sll2Header
	default:
		return nil, fmt.Errorf("link type %s is not supported: a policy judges Ethernet, Linux cooked (SLL, SLL2), raw IP and loopback captures", p.Link)
	}
	if length < headerSize {
		stub := data[:min(length, packet.EtherSize-1)]
		clear(stub)
		return stub, nil
	}
	frame := f.buffer[headerSize:]
	describe(data).writeHeader(frame)
	return frame[:min(len(frame), MaxPacket)], nil
}

type mac [packet.MACSize]byte

// A linkHeader is the fields of another link's header that Ethernet has too.
type linkHeader struct {
	etherType uint16 // 0 if the protocol has none
	source    mac
	sentTo    uint16
}

// rawHeader takes whatever is not IPv6 for IPv4, so that a bad version makes a malformed packet.
func rawHeader(data []byte) linkHeader {
	if len(data) > 0 && data[0]>>4 == 6 {
		return linkHeader{etherType: packet.EtherIPv6}
	}
	return linkHeader{etherType: packet.EtherIPv4}
}

// loopbackHeader reads an address family, whose byte order and number are those of the capturing machine.
func loopbackHeader(data []byte) linkHeader {
	const inet, inet6Linux, inet6Windows, inet6BSD, inet6FreeBSD, inet6Darwin = 2, 10, 23, 24, 28, 30
	family := binary.LittleEndian.Uint32(data)
	switch min(family, bits.ReverseBytes32(family)) {
	case inet:
		return linkHeader{etherType: packet.EtherIPv4}
	case inet6Linux, inet6Windows, inet6BSD, inet6FreeBSD, inet6Darwin:
		return linkHeader{etherType: packet.EtherIPv6}
	}
	return linkHeader{}
}

func sllHeader(data []byte) linkHeader {
	h := linkHeader{sentTo: binary.BigEndian.Uint16(data), etherType: binary.BigEndian.Uint16(data[14:])}
	if binary.BigEndian.Uint16(data[4:]) == packet.MACSize {
		h.source = mac(data[6:])
	}
	return h
}

func sll2Header(data []byte) linkHeader {
	h := linkHeader{sentTo: uint16(data[10]), etherType: binary.BigEndian.Uint16(data)}
	if data[11] == packet.MACSize {
		h.source = mac(data[12:])
	}
	return h
}

func (h linkHeader) writeHeader(frame []byte) {
	payload := frame[packet.EtherSize:]
	var destination mac
	switch h.sentTo {
	case sllBroadcast:
		destination = mac{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}
	case sllMulticast:
		destination = groupAddress(h.etherType, payload)
	}
	copy(frame, destination[:])
	copy(frame[packet.EtherSourceAt:], h.source[:])
	if h.etherType < packet.MinEtherType {
		h.etherType = uint16(min(len(payload), packet.Max8023Length))
	}
	binary.BigEndian.PutUint16(frame[packet.EtherTypeAt:], h.etherType)
}

// groupAddress maps an IP group to its Ethernet address (RFC 1112 and RFC 2464). Others get the group bit alone.
func groupAddress(etherType uint16, ip []byte) mac {
	switch {
	case etherType == packet.EtherIPv4 && len(ip) >= packet.IPv4Size:
		group := ip[packet.IPv4DestinationAt:]
		return mac{0x01, 0x00, 0x5e, group[1] & 0x7f, group[2], group[3]}
	case etherType == packet.EtherIPv6 && len(ip) >= packet.IPv6Size:
		group := ip[packet.IPv6DestinationAt:]
		return mac{0x33, 0x33, group[12], group[13], group[14], group[15]}
	}
	return mac{0x01}
}
