package reply

import (
	"encoding/binary"
	"net/netip"

	"github.com/baleen-xdp/baleen/internal/packet"
)

// Addresses returns the source and the destination of the IP header at an offset, or nil if the frame ends before that does.
func (f Family) Addresses(frame []byte, network uint32) []byte {
	end := uint64(network) + uint64(f.HeaderSize())
	if end > uint64(len(frame)) {
		return nil
	}
	return frame[end-2*uint64(f.AddressSize()) : end]
}

// IsUnicast is the model of NeedUnicast, with a nil Host.
func (f Family) IsUnicast(frame []byte, network uint32) bool {
	addresses := f.Addresses(frame, network)
	if addresses == nil {
		return false
	}
	source, _ := netip.AddrFromSlice(addresses[:f.AddressSize()])
	destination, _ := netip.AddrFromSlice(addresses[f.AddressSize():])
	isGroup := (frame[packet.EtherDestinationAt]|frame[packet.EtherSourceAt])&groupBit != 0
	return !isGroup && !neverPeers().Contains(source) && !neverPeers().Contains(destination)
}

// Request is the model of CopyRequest and the four checks, with a nil Host. It takes the offset of the IP header, and
// the size of a segment that holds at least its checksum. It returns the segment if the request may be answered.
func (t Transport) Request(f Family, frame []byte, network, size uint32) (segment []byte, answerable bool) {
	start := uint64(network) + uint64(f.HeaderSize())
	if network < macsSize || start+uint64(size) > uint64(len(frame)) || !f.IsUnicast(frame, network) ||
		f == IPv4 && Sum(0, frame[network:start]) != validSum {
		return nil, false
	}
	segment = frame[start:][:size]
	pseudo, given := Sum(uint32(t.Protocol)+size, f.Addresses(frame, network)), uint32(binary.BigEndian.Uint16(segment[t.ChecksumAt:]))
	return segment, given == pseudo || given == 0 && t == UDP && f == IPv4 || Sum(pseudo, segment) == validSum
}

// Sum adds data to a total as 16-bit words, in ones' complement.
func Sum(total uint32, data []byte) uint32 {
	for ; len(data) >= 2; data = data[2:] {
		total += uint32(binary.BigEndian.Uint16(data))
	}
	if len(data) == 1 {
		total += uint32(data[0]) << 8
	}
	for total > 0xffff {
		total = total>>16 + total&0xffff
	}
	return total
}
