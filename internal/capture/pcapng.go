package capture

import (
	"encoding/binary"
	"io"
	"math/bits"
	"time"
)

// Block types.
const (
	sectionBlock        = 0x0a0d0d0a
	interfaceBlock      = 1
	obsoletePacketBlock = 2
	simplePacketBlock   = 3
	enhancedPacketBlock = 6
)

// Options of any block, of a packet, and of an interface.
const (
	endOfOptions  = 0
	commentOption = 1

	flagsOption = 2

	resolutionOption = 9
	fcsLengthOption  = 13
	timeOffsetOption = 14
)

// The direction in a packet's flags.
const (
	directionMask = 3
	outboundFlag  = 2
)

const (
	byteOrderMagic = 0x1a2b3c4d
	pcapngMajor    = 1

	// A block is its type, its length, a body, and its length again.
	blockHeadSize = 8
	blockTailSize = 4

	// The sizes of the fixed part of each body.
	sectionBodySize   = 16
	interfaceBodySize = 8
	packetBodySize    = 20
	simpleBodySize    = 4

	optionHeadSize = 4

	// maxInterfaces keeps memory bounded whatever the file holds.
	maxInterfaces = 1 << 16
)

// An ngDevice is an interface of a pcapng section.
type ngDevice struct {
	link           LinkType
	fcsLength      uint8
	snapshot       uint32 // 0 if there is no limit
	ticksPerSecond uint64
	offset         int64 // seconds to add to each time
}

func (r *Reader) openPcapng() error {
	r.packet = Packet{Format: Pcapng, Time: time.Unix(0, 0)}
	_, err := r.nextBlock()
	return err
}

func (r *Reader) nextPcapng() error {
	for {
		if isPacket, err := r.nextBlock(); isPacket || err != nil {
			return err
		}
	}
}

// nextBlock reads a block. If it is a packet, it is now r.packet.
func (r *Reader) nextBlock() (isPacket bool, err error) {
	if !r.in.has(blockHeadSize + blockTailSize) {
		if r.in.exhausted() {
			return false, io.EOF
		}
		return false, r.short("the header of the next block")
	}
	head := r.in.pending()
	kind := r.uint32(head)
	if kind == sectionBlock {
		r.bigEndian = binary.BigEndian.Uint32(head[blockHeadSize:]) == byteOrderMagic
		if r.uint32(head[blockHeadSize:]) != byteOrderMagic {
			return false, r.corrupt("a section header has no byte order mark")
		}
	}
	size := r.uint32(head[4:])
	fixed := fixedBodySize(kind)
	switch {
	case size%4 != 0 || size < blockHeadSize+fixed+blockTailSize:
		return false, r.corrupt("a block of type %#x cannot be %d bytes long", kind, size)
	case fixed == 0:
		return false, r.skipBlock(size)
	case size > bufferSize:
		return false, r.corrupt("the next block claims %d bytes, and the limit for a packet is %d", size, MaxPacket)
	case !r.in.has(int(size)):
		return false, r.short("the next block")
	}
	block := r.in.pending()[:size]
	r.in.start += int(size)
	if err := r.checkTail(size, block[size-blockTailSize:]); err != nil {
		return false, err
	}
	body := block[blockHeadSize : size-blockTailSize]
	switch kind {
	case sectionBlock:
		return false, r.startSection(body)
	case interfaceBlock:
		return false, r.addInterface(body)
	case simplePacketBlock:
		return true, r.simplePacket(body)
	case obsoletePacketBlock:
		return true, r.timedPacket(uint32(r.uint16(body)), body)
	}
	return true, r.timedPacket(r.uint32(body), body)
}

// fixedBodySize is 0 for the blocks that are of no use here.
func fixedBodySize(kind uint32) uint32 {
	switch kind {
	case enhancedPacketBlock, obsoletePacketBlock:
		return packetBodySize
	case simplePacketBlock:
		return simpleBodySize
	case interfaceBlock:
		return interfaceBodySize
	case sectionBlock:
		return sectionBodySize
	}
	return 0
}

func (r *Reader) skipBlock(size uint32) error {
	if !r.in.discard(int64(size)-blockTailSize) || !r.in.has(blockTailSize) {
		return r.short("the next block")
	}
	tail := r.in.pending()
	r.in.start += blockTailSize
	return r.checkTail(size, tail)
}

func (r *Reader) checkTail(size uint32, tail []byte) error {
	if repeated := r.uint32(tail); repeated != size {
		return r.corrupt("a block gives its length as %d bytes at its start, and %d at its end", size, repeated)
	}
	return nil
}

func (r *Reader) startSection(body []byte) error {
	if major := r.uint16(body[4:]); major != pcapngMajor {
		return r.corrupt("its pcapng version is %d.%d, not %d.0", major, r.uint16(body[6:]), pcapngMajor)
	}
	r.interfaces = r.interfaces[:0]
	return nil
}

func (r *Reader) addInterface(body []byte) error {
	if len(r.interfaces) == maxInterfaces {
		return r.corrupt("a section has more than %d interfaces", maxInterfaces)
	}
	device := ngDevice{link: LinkType(r.uint16(body)), snapshot: r.uint32(body[4:]), ticksPerSecond: 1e6}
	for options := body[interfaceBodySize:]; r.hasOption(options); {
		code, value, rest, whole := r.cutOption(options)
		if !whole {
			return r.corrupt("an option of interface %d runs past the end of its block", len(r.interfaces))
		}
		options = rest
		switch length := len(value); {
		case code == resolutionOption && length == 1:
			device.ticksPerSecond = ticksPerSecond(value[0])
			if device.ticksPerSecond == 0 {
				return r.corrupt("interface %d has the impossible time resolution %#x", len(r.interfaces), value[0])
			}
		case code == fcsLengthOption && length == 1:
			// The specification has said both bits and bytes, and no sequence is as long as 8 bytes.
			device.fcsLength = value[0]
			if value[0] >= 8 {
				device.fcsLength /= 8
			}
		case code == timeOffsetOption && length == 8:
			device.offset = int64(binary.LittleEndian.Uint64(value))
			if r.bigEndian {
				device.offset = int64(binary.BigEndian.Uint64(value))
			}
		}
	}
	r.interfaces = append(r.interfaces, device)
	return nil
}

func (r *Reader) hasOption(options []byte) bool {
	return len(options) >= optionHeadSize && r.uint16(options) != endOfOptions
}

func (r *Reader) cutOption(options []byte) (code uint16, value, rest []byte, whole bool) {
	length := int(r.uint16(options[2:]))
	if optionHeadSize+length > len(options) {
		return 0, nil, nil, false
	}
	return r.uint16(options), options[optionHeadSize:][:length:length], options[optionHeadSize+padded(length):], true
}

// readPacketOptions stops at an option that is damaged, since the packet is whole without it.
func (r *Reader) readPacketOptions(options []byte) {
	for r.hasOption(options) {
		code, value, rest, _ := r.cutOption(options)
		options = rest
		switch {
		case code == flagsOption && len(value) == 4:
			r.packet.Outbound = r.uint32(value)&directionMask == outboundFlag
		case code == commentOption && (r.packet.Comment == nil || isRecord(value)):
			r.packet.Comment = value
		}
	}
}

func padded(length int) int { return (length + 3) &^ 3 }

// ticksPerSecond decodes a resolution, which is a power of 10, or of 2 if its top bit is set. It is 0 past 64 bits.
func ticksPerSecond(resolution byte) uint64 {
	const powerOfTwo, mostDecimals = 0x80, 19
	if resolution&powerOfTwo != 0 {
		return 1 << (resolution &^ powerOfTwo)
	}
	if resolution > mostDecimals {
		return 0
	}
	ticks := uint64(1)
	for range resolution {
		ticks *= 10
	}
	return ticks
}

func (r *Reader) timedPacket(id uint32, body []byte) error {
	if id >= uint32(len(r.interfaces)) {
		return r.corrupt("the next packet is from interface %d, which the file has not described", id)
	}
	device := &r.interfaces[id]
	ticks := uint64(r.uint32(body[4:]))<<32 | uint64(r.uint32(body[8:]))
	high, low := bits.Mul64(ticks%device.ticksPerSecond, uint64(time.Second))
	nanoseconds, _ := bits.Div64(high, low, device.ticksPerSecond)
	r.packet.Time = time.Unix(int64(ticks/device.ticksPerSecond)+device.offset, int64(nanoseconds))
	if err := r.setPacket(device, body[packetBodySize:], r.uint32(body[12:]), r.uint32(body[16:])); err != nil {
		return err
	}
	r.readPacketOptions(body[packetBodySize+padded(len(r.packet.Data)):])
	return nil
}

// simplePacket reads a packet that has no time of its own, and so keeps that of the one before it.
func (r *Reader) simplePacket(body []byte) error {
	if len(r.interfaces) == 0 {
		return r.corrupt("the next packet is from interface 0, which the file has not described")
	}
	device, wire := &r.interfaces[0], r.uint32(body)
	captured := min(wire, uint32(len(body)-simpleBodySize))
	if device.snapshot != 0 {
		captured = min(captured, device.snapshot)
	}
	return r.setPacket(device, body[simpleBodySize:], captured, wire)
}

func (r *Reader) setPacket(device *ngDevice, room []byte, captured, wire uint32) error {
	switch {
	case captured > MaxPacket:
		return r.tooLong(captured)
	case int(captured) > len(room):
		return r.corrupt("the next packet claims %d bytes, and its block has room for %d", captured, len(room))
	}
	r.packet.Data, r.packet.WireLength = room[:captured:captured], wireLength(wire)
	r.packet.Link, r.packet.FCSLength = device.link, device.fcsLength
	r.packet.Outbound, r.packet.Comment = false, nil
	return nil
}
