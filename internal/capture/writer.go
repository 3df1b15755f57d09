package capture

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"time"
)

var order = binary.LittleEndian

// A Writer saves packets with their bytes, lengths and link types unchanged.
type Writer struct {
	out     *bufio.Writer
	format  Format
	started bool
	links   map[link]uint32 // the interface for each; a pcap file has just one
	scratch []byte
	options []byte
	// expected stands for the first packet if there is none.
	expected Packet
}

// A link is the properties that all the packets of an interface share.
type link struct {
	kind      LinkType
	fcsLength uint8
}

// NewWriter returns a Writer that takes the format of its first packet, and so keeps the precision of its times.
// With no packet at all, it writes an empty pcap file for Ethernet.
func NewWriter(out io.Writer) *Writer {
	return &Writer{out: bufio.NewWriterSize(out, readSize), links: map[link]uint32{}, expected: Packet{Link: Ethernet}}
}

// NewPcapngWriter returns a Writer of pcapng, which takes any mix of link types and precisions.
func NewPcapngWriter(out io.Writer) *Writer {
	w := NewWriter(out)
	w.format = Pcapng
	return w
}

// Expect gives the file the format and link type of a packet, should it get none.
func (w *Writer) Expect(kind Packet) { w.expected = kind }

// Write adds a packet. Only pcapng keeps its Comment and Outbound.
func (w *Writer) Write(p Packet) error {
	if len(p.Data) > MaxPacket {
		return fmt.Errorf("a packet of %d bytes is over the limit of %d", len(p.Data), MaxPacket)
	}
	from := link{p.Link, p.FCSLength}
	if !w.started {
		w.start(p.Format, from)
	}
	id, known := w.links[from]
	switch {
	case known:
	case w.format != Pcapng:
		return fmt.Errorf("a pcap file holds one link type, and a packet of %s follows those of another; write a .pcapng file instead", p.Link)
	default:
		id = w.addInterface(from)
	}
	wire := uint32(min(uint64(max(p.WireLength, 0)), math.MaxUint32))
	if w.format == Pcapng {
		return w.writeBlock(id, p, wire)
	}
	fraction := p.Time.Nanosecond()
	if w.format == PcapMicroseconds {
		fraction /= int(time.Microsecond)
	}
	w.words(uint32(p.Time.Unix()), uint32(fraction), uint32(len(p.Data)), wire)
	_, err := w.out.Write(p.Data)
	return err
}

// Close completes the file. It does not close the io.Writer.
func (w *Writer) Close() error { return w.Flush() }

// Flush writes out a file that is whole so far.
func (w *Writer) Flush() error {
	if !w.started {
		w.start(w.expected.Format, link{w.expected.Link, w.expected.FCSLength})
	}
	return w.out.Flush()
}

func (w *Writer) start(format Format, first link) {
	w.started = true
	if w.format == Pcapng || format == Pcapng {
		const size, unknownLength = blockHeadSize + sectionBodySize + blockTailSize, math.MaxUint32
		w.format = Pcapng
		w.words(sectionBlock, size, byteOrderMagic, pcapngMajor, unknownLength, unknownLength, size)
		w.addInterface(first) // even with no packets, as libpcap refuses a file that has none
		return
	}
	magic, linkWord := uint32(microsecondMagic), uint32(first.kind)
	w.format = format
	if format == PcapNanoseconds {
		magic = nanosecondMagic
	}
	if first.fcsLength > 0 {
		linkWord |= fcsPresent | uint32(first.fcsLength/2)<<fcsWordsShift
	}
	w.words(magic, pcapMinor<<16|pcapMajor, 0, 0, MaxPacket, linkWord)
	w.links[first] = 0
}

func (w *Writer) addInterface(l link) uint32 {
	const oneByte, nanoseconds = 1 << 16, 9
	body := []uint32{uint32(l.kind), MaxPacket, oneByte | resolutionOption, nanoseconds}
	if l.fcsLength > 0 {
		body = append(body, oneByte|fcsLengthOption, uint32(l.fcsLength)*8)
	}
	body = append(body, endOfOptions)
	size := uint32(blockHeadSize + 4*len(body) + blockTailSize)
	w.words(interfaceBlock, size)
	w.words(append(body, size)...)
	id := uint32(len(w.links))
	w.links[l] = id
	return id
}

func (w *Writer) writeBlock(id uint32, p Packet, wire uint32) error {
	w.options = appendOptions(w.options[:0], p)
	options := w.options
	size := uint32(blockHeadSize + packetBodySize + padded(len(p.Data)) + len(options) + blockTailSize)
	ticks := uint64(max(p.Time.Unix(), 0))*uint64(time.Second) + uint64(p.Time.Nanosecond())
	w.words(enhancedPacketBlock, size, id, uint32(ticks>>32), uint32(ticks), uint32(len(p.Data)), wire)
	_, _ = w.out.Write(p.Data)
	w.scratch = order.AppendUint32(append(append(w.scratch[:0], padding(len(p.Data))...), options...), size)
	_, err := w.out.Write(w.scratch)
	return err
}

func padding(size int) string { return "\x00\x00\x00"[:padded(size)-size] }

func appendOptions(options []byte, p Packet) []byte {
	if len(p.Comment) > 0 {
		comment := bytes.ToValidUTF8(p.Comment[:min(len(p.Comment), math.MaxUint16)], nil)
		options = order.AppendUint32(options, uint32(len(comment))<<16|commentOption)
		options = append(append(options, comment...), padding(len(comment))...)
	}
	if p.Outbound {
		options = order.AppendUint32(order.AppendUint32(options, 4<<16|flagsOption), outboundFlag)
	}
	if len(options) > 0 {
		options = order.AppendUint32(options, endOfOptions)
	}
	return options
}

// words leaves an error to the next write or flush: a bufio.Writer remembers it.
func (w *Writer) words(values ...uint32) {
	w.scratch = w.scratch[:0]
	for _, value := range values {
		w.scratch = order.AppendUint32(w.scratch, value)
	}
	_, _ = w.out.Write(w.scratch)
}
