package packet

import (
	"encoding/binary"
	"net/netip"
	"slices"
)

// IPv4Addresses reads a whole IPv4 header.
func IPv4Addresses(header []byte) (source, destination netip.Addr) {
	return netip.AddrFrom4([4]byte(header[IPv4SourceAt:])), netip.AddrFrom4([4]byte(header[IPv4DestinationAt:]))
}

// IPv6Addresses reads a whole IPv6 header.
func IPv6Addresses(header []byte) (source, destination netip.Addr) {
	return netip.AddrFrom16([16]byte(header[IPv6SourceAt:])), netip.AddrFrom16([16]byte(header[IPv6DestinationAt:]))
}

// TCPFrame returns an Ethernet frame that looks like one of an ordinary connection, for asking what a policy would do to it.
// It has the usual options, and no checksums, which no policy verifies. Both addresses must be of one family.
func TCPFrame(from, to netip.AddrPort, flags byte, payload string) []byte {
	const hopLimit, id = 57, 0x1234
	macs := []byte{2, 0, 0, 0, 0, 2, 2, 0, 0, 0, 0, 1}
	segment := append(tcpHeader(from.Port(), to.Port(), flags), payload...)
	etherType, ip := word(EtherIPv6), slices.Concat([]byte{0x60, 0, 0, 0}, word(len(segment)), []byte{ProtoTCP, hopLimit})
	if from.Addr().Is4() {
		etherType = word(EtherIPv4)
		ip = slices.Concat([]byte{0x45, 0}, word(IPv4Size+len(segment)), word(id), word(IPv4DontFragment), []byte{hopLimit, ProtoTCP}, word(0))
	}
	return slices.Concat(macs, etherType, ip, from.Addr().AsSlice(), to.Addr().AsSlice(), segment)
}

func tcpHeader(from, to uint16, flags byte) []byte {
	const window, mss, scale = 64240, 1460, 7
	sequence, ack := []byte{1, 2, 3, 4}, []byte{5, 6, 7, 8}
	timestamps := []byte{TCPOptionTimestamps, TCPOptionTimestampsSize, 1, 2, 3, 4, 0, 0, 0, 0}
	options := slices.Concat([]byte{TCPOptionNOP, TCPOptionNOP}, timestamps)
	if flags == SYN {
		clear(ack)
		options = slices.Concat([]byte{TCPOptionMSS, TCPOptionMSSSize}, word(mss), []byte{TCPOptionSACK, TCPOptionSACKSize},
			timestamps, []byte{TCPOptionNOP, TCPOptionScale, TCPOptionScaleSize, scale})
	}
	dataOffset := byte((TCPSize+len(options))/4) << 4
	return slices.Concat(word(from), word(to), sequence, ack, []byte{dataOffset, flags}, word(window), word(0), word(0), options)
}

func word[N int | uint16](n N) []byte { return binary.BigEndian.AppendUint16(nil, uint16(n)) }
