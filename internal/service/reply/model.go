package reply

import (
	"encoding/binary"
	"net/netip"

	"github.com/baleen-xdp/baleen/internal/packet"
)

// Request is the model of CopyRequest and the four checks, with a nil Host. It takes the offset of the IP header, and
// the size of a segment that holds at least its checksum. It returns the segment if the request may be answered.
func (t Transport) Request(f Family, frame []byte, network, size uint32) (segment []byte, answerable bool) {
	start := uint64(network) + uint64(f.HeaderSize())
	if network < macsSize || start+uint64(size) > uint64(len(frame)) {
		return nil, false
	}
	ip, segment := frame[network:start], frame[start:][:size]
	addresses := ip[len(ip)-2*int(f.AddressSize()):]
	source, _ := netip.AddrFromSlice(addresses[:f.AddressSize()])
	destination, _ := netip.AddrFromSlice(addresses[f.AddressSize():])
	isGroup := (frame[packet.EtherDestinationAt]|frame[packet.EtherSourceAt])&groupBit != 0
	if isGroup || neverPeers().Contains(source) || neverPeers().Contains(destination) || f == IPv4 && Sum(0, ip) != validSum {
		return nil, false
	}
	pseudo := Sum(uint32(t.Protocol)+size, addresses)
	offloaded := uint32(binary.BigEndian.Uint16(segment[t.ChecksumAt:])) == pseudo
	return segment, offloaded || Sum(pseudo, segment) == validSum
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
