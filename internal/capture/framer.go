package capture

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"slices"
)

const (
	macSize            = 6
	ethernetHeaderSize = 14
	etherTypeIPv4      = 0x0800
	etherTypeIPv6      = 0x86dd
	// Up to longest8023, the field after the addresses is a length. From lowestEtherType, it is a type.
	longest8023     = 1500
	lowestEtherType = 0x0600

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
	f.buffer = slices.Grow(f.buffer[:0], ethernetHeaderSize+length)[:ethernetHeaderSize+length]
	packet := f.buffer[ethernetHeaderSize:]
	clear(packet[copy(packet, p.Data):])

	var headerSize int
	var describe func(packet []byte) origin
	switch p.Link {
	case Ethernet:
		return packet, nil
	case Raw, rawOnMostSystems, rawOnOpenBSD:
		describe = rawOrigin
	case IPv4:
		describe = func([]byte) origin { return origin{etherType: etherTypeIPv4} }
	case IPv6:
		describe = func([]byte) origin { return origin{etherType: etherTypeIPv6} }
	case Null, Loop:
		headerSize, describe = loopbackHeaderSize, loopbackOrigin
	case LinuxSLL:
		headerSize, describe = sllHeaderSize, sllOrigin
	case LinuxSLL2:
		headerSize, describe = sll2HeaderSize, sll2Origin
	default:
		return nil, fmt.Errorf("link type %s is not supported: a policy judges Ethernet, Linux cooked (SLL, SLL2), raw IP and loopback captures", p.Link)
	}
	if length < headerSize {
		stub := packet[:min(length, ethernetHeaderSize-1)]
		clear(stub)
		return stub, nil
	}
	frame := f.buffer[headerSize:]
	describe(packet).writeHeader(frame)
	return frame[:min(len(frame), MaxPacket)], nil
}

// An origin is what another link header tells of a packet that an Ethernet header tells too.
type origin struct {
	etherType uint16 // 0 if the protocol has none
	source    [macSize]byte
	sentTo    uint16
}

// rawOrigin calls anything but IPv6 IPv4, so that a bad version makes a malformed packet.
func rawOrigin(packet []byte) origin {
	if len(packet) > 0 && packet[0]>>4 == 6 {
		return origin{etherType: etherTypeIPv6}
	}
	return origin{etherType: etherTypeIPv4}
}

// loopbackOrigin reads an address family, whose byte order and number are those of the capturing machine.
func loopbackOrigin(packet []byte) origin {
	const inet, inet6Linux, inet6Windows, inet6BSD, inet6FreeBSD, inet6Darwin = 2, 10, 23, 24, 28, 30
	family := binary.LittleEndian.Uint32(packet)
	switch min(family, bits.ReverseBytes32(family)) {
	case inet:
		return origin{etherType: etherTypeIPv4}
	case inet6Linux, inet6Windows, inet6BSD, inet6FreeBSD, inet6Darwin:
		return origin{etherType: etherTypeIPv6}
	}
	return origin{}
}

func sllOrigin(packet []byte) origin {
	o := origin{sentTo: binary.BigEndian.Uint16(packet), etherType: binary.BigEndian.Uint16(packet[14:])}
	if binary.BigEndian.Uint16(packet[4:]) == macSize {
		o.source = [macSize]byte(packet[6:])
	}
	return o
}

func sll2Origin(packet []byte) origin {
	o := origin{sentTo: uint16(packet[10]), etherType: binary.BigEndian.Uint16(packet)}
	if packet[11] == macSize {
		o.source = [macSize]byte(packet[12:])
	}
	return o
}

func (o origin) writeHeader(frame []byte) {
	payload := frame[ethernetHeaderSize:]
	var destination [macSize]byte
	switch o.sentTo {
	case sllBroadcast:
		destination = [macSize]byte{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}
	case sllMulticast:
		destination = groupAddress(o.etherType, payload)
	}
	copy(frame, destination[:])
	copy(frame[macSize:], o.source[:])
	if o.etherType < lowestEtherType {
		o.etherType = uint16(min(len(payload), longest8023))
	}
	binary.BigEndian.PutUint16(frame[2*macSize:], o.etherType)
}

// groupAddress maps an IP group to its Ethernet address (RFC 1112 and RFC 2464). Others get the group bit alone.
func groupAddress(etherType uint16, ip []byte) [macSize]byte {
	switch {
	case etherType == etherTypeIPv4 && len(ip) >= 20:
		return [macSize]byte{0x01, 0x00, 0x5e, ip[17] & 0x7f, ip[18], ip[19]}
	case etherType == etherTypeIPv6 && len(ip) >= 40:
		return [macSize]byte{0x33, 0x33, ip[36], ip[37], ip[38], ip[39]}
	}
	return [macSize]byte{0x01}
}
