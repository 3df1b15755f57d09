package capture

import (
	"encoding/binary"
	"io"
	"math"
	"time"
)

const (
	microsecondMagic = 0xa1b2c3d4
	nanosecondMagic  = 0xa1b23c4d
	// patchedMagic marks the longer records of an old patch to libpcap, which home routers still write.
	patchedMagic = 0xa1b2cd34

	pcapMajor, pcapMinor = 2, 4
	pcapHeaderSize       = 24
	pcapRecordSize       = 16
	patchedRecordSize    = 24

	// Above the link type, a pcap header can give the length of a frame check sequence in 16-bit words.
	fcsPresent    = 1 << 26
	fcsWordsShift = 28
)

func (r *Reader) openPcap() error {
	r.bigEndian = binary.BigEndian.Uint16(r.in.pending()) == microsecondMagic>>16
	r.recordSize = pcapRecordSize
	switch r.uint32(r.in.pending()) {
	case microsecondMagic:
	case nanosecondMagic:
		r.packet.Format = PcapNanoseconds
	case patchedMagic:
		r.recordSize = patchedRecordSize
	default:
		return notCapture(r.in.pending())
	}
	if !r.in.has(pcapHeaderSize) {
		return r.short("the file header")
	}
	header := r.in.pending()
	r.in.start += pcapHeaderSize
	if major := r.uint16(header[4:]); major != pcapMajor {
		return r.corrupt("its pcap version is %d.%d, not %d.%d", major, r.uint16(header[6:]), pcapMajor, pcapMinor)
	}
	// The snapshot length is not used: writers get it wrong, and each record has its own lengths.
	link := r.uint32(header[20:])
	r.packet.Link = LinkType(link)
	if link&fcsPresent != 0 {
		r.packet.FCSLength = uint8(link>>fcsWordsShift) * 2
	}
	return nil
}

func (r *Reader) nextPcap() error {
	if !r.in.has(r.recordSize) {
		if r.in.exhausted() {
			return io.EOF
		}
		return r.short("the header of the next packet")
	}
	header := r.in.pending()[:pcapRecordSize]
	seconds, fraction := r.uint32(header), r.uint32(header[4:])
	captured, wire := r.uint32(header[8:]), r.uint32(header[12:])
	switch {
	case captured > MaxPacket:
		return r.tooLong(captured)
	case captured == 0 && isPcapMagic(seconds) && wire == 0:
		return r.corrupt("another file header follows; join captures with mergecap, not cat")
	case seconds|fraction|captured|wire == 0:
		return r.corrupt("zeros follow, as in a file whose writer crashed")
	}
	size := r.recordSize + int(captured)
	if !r.in.has(size) {
		return r.short("the next packet")
	}
	r.packet.Data = r.in.pending()[r.recordSize:size:size]
	r.in.start += size
	r.packet.WireLength = wireLength(wire)
	nanoseconds := int64(fraction)
	if r.packet.Format == PcapMicroseconds {
		nanoseconds *= int64(time.Microsecond)
	}
	r.packet.Time = time.Unix(int64(seconds), nanoseconds)
	return nil
}

func isPcapMagic(word uint32) bool { return word == microsecondMagic || word == nanosecondMagic }

// wireLength keeps a nonsensical length positive where an int has 32 bits.
func wireLength(field uint32) int { return int(min(uint64(field), math.MaxInt)) }
