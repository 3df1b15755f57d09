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
	sllOutgoing  = 4
)

// Linux's types of device.
const (
	hardwareEthernet = 1
	hardwareLoopback = 772
)

// A Frame is a packet as an Ethernet interface would have shown it, with what the capture knows of its way.
type Frame struct {
	// Data has no frame check sequence, and is padded with zeros to its length on the wire, up to MaxPacket.
	// Addresses that the capture lacks are zero. If the packet ends inside its link header, Data ends inside the Ethernet header.
	Data []byte
	// Missing is how many bytes of the packet were not captured.
	Missing int
	// Outbound is set if the capture marks the packet as leaving the host.
	Outbound bool
	// Loopback is set if the link header says that the packet was on the loopback device.
	Loopback bool
	// Place tells apart where in the host packets were seen: the device in SLL2, and the rule in NFLOG. It is 0 for other links.
	Place uint32
}

// A Framer turns packets into Ethernet frames. The zero Framer is ready for use.
type Framer struct {
	buffer []byte
	frame  Frame
}

// Frame converts a packet. The frame is valid until the next call, and no longer than p.Data is.
func (f *Framer) Frame(p *Packet) (frame *Frame, err error) {
	if frame = &f.frame; p.Link == NFLOG {
		*frame = f.nflog(p.Data)
	} else {
		*frame = Frame{Missing: max(p.WireLength-len(p.Data), 0)}
		frame.Data, err = f.replaceHeader(p, frame)
	}
	frame.Outbound = frame.Outbound || p.Outbound
	return frame, err
}

// Captured returns as much of a packet's frame as was captured, and the frame's length on the wire.
func (f *Framer) Captured(p Packet) (data []byte, wireLength int, err error) {
	missing := max(p.WireLength-len(p.Data), 0)
	if p.Link == NFLOG {
		missing = 0 // the record itself says how long its packet was
	}
	p.WireLength, p.FCSLength = len(p.Data), 0
	frame, err := f.Frame(&p)
	return frame.Data[:len(frame.Data)-frame.Missing], len(frame.Data) + missing, err
}

// replaceHeader returns the data of a frame, and fills in what the link header says of its way.
func (f *Framer) replaceHeader(p *Packet, way *Frame) ([]byte, error) {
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
		return nil, fmt.Errorf("link type %s is not supported: a policy judges Ethernet, Linux cooked (SLL, SLL2), NFLOG, raw IP and loopback captures", p.Link)
	}
	if length < headerSize {
		stub := data[:min(length, packet.EtherSize-1)]
		clear(stub)
		return stub, nil
	}
	frame := f.buffer[headerSize:]
	header := describe(data)
	header.writeHeader(frame)
	way.Outbound, way.Loopback, way.Place = header.sentTo == sllOutgoing, header.hardware == hardwareLoopback, header.place
	return frame[:min(len(frame), MaxPacket)], nil
}

type mac [packet.MACSize]byte

// A linkHeader is what is of use in another link's header.
type linkHeader struct {
	etherType uint16 // 0 if the protocol has none
	source    mac
	sentTo    uint16
	hardware  uint16
	place     uint32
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
	h := linkHeader{sentTo: binary.BigEndian.Uint16(data), hardware: binary.BigEndian.Uint16(data[2:]), etherType: binary.BigEndian.Uint16(data[14:])}
	if binary.BigEndian.Uint16(data[4:]) == packet.MACSize {
		h.source = mac(data[6:])
	}
	return h
}

func sll2Header(data []byte) linkHeader {
	h := linkHeader{
		etherType: binary.BigEndian.Uint16(data), place: binary.BigEndian.Uint32(data[4:]),
		hardware: binary.BigEndian.Uint16(data[8:]), sentTo: uint16(data[10]),
	}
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
