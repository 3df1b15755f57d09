package capture

import (
	"encoding/binary"
	"hash/crc32"
	"slices"

	"github.com/baleen-xdp/baleen/internal/packet"
)

// An NFLOG record is a header that starts with the family, and then netlink attributes: a length, a type and a value.
// Lengths and types are in the byte order of the machine that logged them, and values are big-endian.
const (
	nflogHeaderSize   = 4
	attributeHeadSize = 4
	attributeTypeMask = 0x3fff
	attributeIsNested = 0x8000
)

// Attributes, as in linux/netfilter/nfnetlink_log.h.
const (
	nfulaPacketHeader = 1 // the EtherType and the hook
	nfulaInDevice     = 4
	nfulaHardwareAddr = 8
	nfulaPayload      = 9
	nfulaPrefix       = 10
	nfulaHardwareType = 15
	nfulaHardwareHead = 16
	nfulaVLAN         = 20
	nfulaLinkHeader   = 21

	nfulaVLANType = 1
	nfulaVLANTag  = 2
)

// Netfilter's families, and their hooks for packets that leave.
const (
	familyIPv4   = 2
	familyARP    = 3
	familyNetdev = 5
	familyIPv6   = 10

	hookOutput      = 3
	hookPostrouting = 4
	hookEgress      = 1 // of the families netdev and ARP
)

// An attribute is one of a list. Its value is shorter than its size if the capture cut it.
type attribute struct {
	kind  uint16
	size  int
	value []byte
}

// nextAttribute returns one of kind 0 at the end of the list, and where the list makes no sense.
func nextAttribute(list []byte, order binary.ByteOrder) (a attribute, rest []byte) {
	if len(list) < attributeHeadSize || order.Uint16(list) < attributeHeadSize {
		return a, nil
	}
	end := int(order.Uint16(list))
	a = attribute{order.Uint16(list[2:]) & attributeTypeMask, end - attributeHeadSize, list[attributeHeadSize:min(end, len(list))]}
	return a, list[min(padded(end), len(list)):]
}

// swapNFLOG makes the attributes of a big-endian machine little-endian, which is the order of every file written here.
// The first type tells the order, as it is under 256.
func swapNFLOG(record []byte) {
	if list := record[min(nflogHeaderSize, len(record)):]; len(list) >= attributeHeadSize && list[2] == 0 {
		swapAttributes(list, true)
	}
}

func swapAttributes(list []byte, outermost bool) {
	for a, rest := nextAttribute(list, binary.BigEndian); a.kind != 0; a, rest = nextAttribute(list, binary.BigEndian) {
		if outermost && binary.BigEndian.Uint16(list[2:])&attributeIsNested != 0 {
			swapAttributes(a.value, false)
		}
		slices.Reverse(list[:2])
		slices.Reverse(list[2:attributeHeadSize])
		list = rest
	}
}

// A logged is what an NFLOG record says of its packet.
type logged struct {
	linkHeader
	family, hook byte
	addresses    []byte // both of an Ethernet header, or nil
	tag          [packet.VLANSize]byte
	payload      attribute
}

func readNFLOG(record []byte) (l logged) {
	if len(record) < nflogHeaderSize {
		return l
	}
	l.family = record[0]
	for a, rest := nextAttribute(record[nflogHeaderSize:], order); a.kind != 0; a, rest = nextAttribute(rest, order) {
		l.add(a)
	}
	switch l.family {
	case familyIPv4:
		l.etherType = packet.EtherIPv4
	case familyIPv6:
		l.etherType = packet.EtherIPv6
	}
	l.place = crc32.Update(l.place, crc32.IEEETable, record[:nflogHeaderSize])
	return l
}

func (l *logged) add(a attribute) {
	const addressAt = 4 // after the length of the address, and padding
	switch value := a.value; {
	case a.kind == nfulaPayload:
		l.payload = a
	case a.kind == nfulaPacketHeader && len(value) > 2:
		l.etherType, l.hook = binary.BigEndian.Uint16(value), value[2]
		fallthrough
	case a.kind == nfulaInDevice, a.kind == nfulaPrefix: // with the hook, these tell one rule from another
		l.place = crc32.Update(l.place, crc32.IEEETable, value)
	case a.kind == nfulaHardwareType && len(value) == 2:
		l.hardware = binary.BigEndian.Uint16(value)
	case a.kind == nfulaHardwareAddr && len(value) >= addressAt+packet.MACSize && binary.BigEndian.Uint16(value) == packet.MACSize:
		l.source = mac(value[addressAt:])
	case len(value) >= packet.EtherSize && (a.kind == nfulaLinkHeader || a.kind == nfulaHardwareHead && l.hardware == hardwareEthernet):
		l.addresses = value[:packet.EtherTypeAt]
	case a.kind == nfulaVLAN:
		for part, rest := nextAttribute(value, order); len(part.value) == 2; part, rest = nextAttribute(rest, order) {
			switch part.kind {
			case nfulaVLANType:
				copy(l.tag[:2], part.value)
			case nfulaVLANTag:
				copy(l.tag[2:], part.value)
			}
		}
	}
}

func (l *logged) leaves() bool {
	if l.family == familyNetdev || l.family == familyARP {
		return l.hook == hookEgress
	}
	return l.hook == hookOutput || l.hook == hookPostrouting
}

// nflog frames the packet in an NFLOG record. A rule may log only its first bytes, and then only the IP header tells its length.
func (f *Framer) nflog(record []byte) Frame {
	l := readNFLOG(record)
	frame := Frame{Outbound: l.leaves(), Loopback: l.hardware == hardwareLoopback, Place: l.place}
	data := l.payload.value
	if l.family == familyNetdev && l.leaves() && l.addresses != nil { // at this one hook, the packet starts with its link header
		f.buffer = append(f.buffer[:0], data...)
		frame.Missing = l.payload.size - len(data)
	} else {
		f.buffer = append(append(f.buffer[:0], make([]byte, packet.EtherSize)...), data...)
		l.writeHeader(f.buffer)
		copy(f.buffer, l.addresses)
		if packet.IsVLANTag(binary.BigEndian.Uint16(l.tag[:])) {
			f.buffer = slices.Insert(f.buffer, packet.EtherTypeAt, l.tag[:]...)
		}
		// There is at least a byte of any packet, even if the record has none of it.
		frame.Missing = max(l.payload.size, packet.IPLength(l.etherType, data), 1) - len(data)
	}
	f.buffer = append(f.buffer, make([]byte, frame.Missing)...)
	frame.Data = f.buffer
	return frame
}
