package capture

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/bits"
)

// The kinds of bad input, for errors.Is.
var (
	ErrNotCapture = errors.New("not a pcap or pcapng capture")
	ErrCutOff     = errors.New("the capture is cut off")
	ErrCorrupt    = errors.New("the capture is corrupt")
)

// A Reader reads the packets of a pcap or pcapng stream, which may be compressed with gzip.
type Reader struct {
	in        input
	bigEndian bool
	packets   int64 // read so far
	err       error // that ended the reading

	// packet is the last one read. In a pcap file, its link type and format never change.
	packet     Packet
	recordSize int        // of a pcap record's header
	interfaces []ngDevice // of the current pcapng section
}

const magicSize = 4

// NewReader reads the header of a capture.
func NewReader(from io.Reader) (*Reader, error) {
	r := &Reader{in: input{from: from, buffer: make([]byte, bufferSize)}}
	if r.in.has(magicSize) && bytes.HasPrefix(r.in.pending(), []byte("\x1f\x8b")) {
		var compressed io.Reader = bytes.NewReader(bytes.Clone(r.in.pending()))
		if r.in.err == nil {
			compressed = io.MultiReader(compressed, from)
		}
		unpacked, err := gzip.NewReader(compressed)
		r.in = input{from: unpacked, buffer: r.in.buffer, err: err}
	}
	if !r.in.has(magicSize) {
		if r.in.exhausted() {
			return nil, fmt.Errorf("%w: it is empty", ErrNotCapture)
		}
		return nil, r.short("the file header")
	}
	var err error
	if binary.LittleEndian.Uint32(r.in.pending()) == sectionBlock {
		err = r.openPcapng()
	} else {
		err = r.openPcap()
	}
	if err != nil {
		return nil, err
	}
	return r, nil
}

// Next returns the next packet, whose Data and Comment are valid until the next call, or io.EOF at a clean end.
// Any other error says how many packets came before it.
func (r *Reader) Next() (Packet, error) {
	p, err := r.Borrow()
	if err != nil {
		return Packet{}, err
	}
	return *p, nil
}

// Borrow is Next without the copy, which costs as much as judging a packet. The caller must not change the packet.
func (r *Reader) Borrow() (*Packet, error) {
	switch {
	case r.err != nil:
	case r.packet.Format == Pcapng:
		r.err = r.nextPcapng()
	default:
		r.err = r.nextPcap()
	}
	if r.err != nil {
		return nil, r.err
	}
	if r.packet.Link == NFLOG {
		swapNFLOG(r.packet.Data)
	}
	r.packets++
	return &r.packet, nil
}

// Packets returns how many packets have been read.
func (r *Reader) Packets() int64 { return r.packets }

// Kind returns a packet with no data, of the capture's format and first link type. It is for use before Next.
// A pcapng file with no interface counts as Ethernet.
func (r *Reader) Kind() Packet {
	if r.packet.Format != Pcapng {
		return r.packet
	}
	for len(r.interfaces) == 0 && r.err == nil { // a packet before any interface is an error
		_, r.err = r.nextBlock()
	}
	if len(r.interfaces) == 0 {
		return Packet{Format: Pcapng, Link: Ethernet}
	}
	return Packet{Format: Pcapng, Link: r.interfaces[0].link, FCSLength: r.interfaces[0].fcsLength}
}

func (r *Reader) uint16(data []byte) uint16 {
	if r.bigEndian {
		return binary.BigEndian.Uint16(data)
	}
	return binary.LittleEndian.Uint16(data)
}

func (r *Reader) uint32(data []byte) uint32 {
	value := binary.LittleEndian.Uint32(data)
	if r.bigEndian {
		return bits.ReverseBytes32(value)
	}
	return value
}

func (r *Reader) place() string {
	if r.packets == 0 {
		return "before its first packet"
	}
	return fmt.Sprintf("after packet %d", r.packets)
}

func (r *Reader) corrupt(format string, args ...any) error {
	return fmt.Errorf("%w %s: %s", ErrCorrupt, r.place(), fmt.Sprintf(format, args...))
}

// short explains why the input could not supply the whole of something.
func (r *Reader) short(what string) error {
	err := r.in.err
	_, badDeflate := errors.AsType[flate.CorruptInputError](err)
	switch {
	case errors.Is(err, io.EOF):
		return fmt.Errorf("%w %s: it ends inside %s", ErrCutOff, r.place(), what)
	case errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("%w %s: its compressed data ends early", ErrCutOff, r.place())
	case badDeflate, errors.Is(err, gzip.ErrChecksum), errors.Is(err, gzip.ErrHeader):
		return r.corrupt("%v", err)
	}
	return fmt.Errorf("cannot read the capture %s: %w", r.place(), err)
}

func (r *Reader) tooLong(length uint32) error {
	return r.corrupt("the next packet claims %d bytes, and the limit is %d", length, MaxPacket)
}

// otherFormats are those that people mistake for pcap.
var otherFormats = []struct{ magic, explanation string }{
	{"\x28\xb5\x2f\xfd", "it is compressed with zstd; pipe it through zstdcat"},
	{"\xfd7zX", "it is compressed with xz; pipe it through xzcat"},
	{"BZh", "it is compressed with bzip2; pipe it through bzcat"},
	{"\x04\x22\x4d\x18", "it is compressed with lz4; pipe it through lz4cat"},
	{"\x1f\x8b", "it is compressed with gzip twice; pipe it through zcat"},
	{"PK\x03\x04", "it is a zip archive; unpack it first"},
	{"snoo", "it is a snoop file; convert it with editcap"},
	{"GMBU", "it is a Network Monitor file; convert it with editcap"},
	{"\xff\xfe", "it is UTF-16 text, which is also what PowerShell's > makes of a capture; save it with tcpdump -w"},
}

func notCapture(head []byte) error {
	for _, other := range otherFormats {
		if bytes.HasPrefix(head, []byte(other.magic)) {
			return fmt.Errorf("%w: %s", ErrNotCapture, other.explanation)
		}
	}
	const textSample = 16
	if !bytes.ContainsFunc(head[:min(len(head), textSample)], func(r rune) bool { return r > '~' || r < '\t' }) {
		return fmt.Errorf("%w: it is text; tcpdump saves a capture with -w", ErrNotCapture)
	}
	return fmt.Errorf("%w: it starts with % x", ErrNotCapture, head[:magicSize])
}
