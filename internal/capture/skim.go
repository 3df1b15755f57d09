package capture

import "encoding/binary"

// Skim is a shortcut that may be taken before any call of Next. It passes over packets for which a filter returns 0.
// If all is set it passes over the others too, and returns how many those were.
//
// It goes only as far as it can go fast, within the buffer of a little-endian pcap file, and leaves whatever is
// unusual for Next to read or to refuse.
func (r *Reader) Skim(filter func(data []byte, wireLength uint32) uint32, all bool) (matched int64) {
	if r.err != nil || r.bigEndian || r.recordSize != pcapRecordSize {
		return 0
	}
	rest, packets := r.in.pending(), r.packets
	for len(rest) >= pcapRecordSize {
		captured, wire := binary.LittleEndian.Uint32(rest[8:]), binary.LittleEndian.Uint32(rest[12:])
		end := pcapRecordSize + int(captured)
		if captured == 0 || captured > MaxPacket || end > len(rest) {
			break
		}
		if filter(rest[pcapRecordSize:end:end], wire) != 0 {
			if !all {
				break
			}
			matched++
		}
		rest = rest[end:]
		packets++
	}
	r.in.start, r.packets = r.in.end-len(rest), packets
	return matched
}
