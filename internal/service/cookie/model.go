package cookie

import (
	"encoding/binary"
	"net/netip"
	"slices"
)

// Model implements Service.
func (o Offer) Model(args []uint32, packet []byte) uint32 {
	network, size := uint64(args[0]), uint64(args[1])
	transport := network + uint64(o.headerSize())
	if network < 2*macSize || size < tcpSize || size > maxTCPSize || transport+size > uint64(len(packet)) {
		return 0
	}
	ip, tcp := packet[network:transport], packet[transport:transport+size]
	addresses := ip[len(ip)-2*int(o.addressSize()):]
	src, _ := netip.AddrFromSlice(addresses[:o.addressSize()])
	dst, _ := netip.AddrFromSlice(addresses[o.addressSize():])
	pseudo := sum(protocolTCP+uint32(size), addresses)
	full, offloaded := sum(pseudo, tcp) == 0xffff, uint32(binary.BigEndian.Uint16(tcp[tcpChecksumAt:])) == pseudo
	switch {
	case (packet[0]|packet[macSize])&1 != 0, neverPeers().Contains(src), neverPeers().Contains(dst):
	case o.Family == IPv4 && sum(0, ip) != 0xffff, !full && !offloaded:
	case answerable(tcp[tcpSize:]):
		return 1
	}
	return 0
}

// Model implements Service.
func (Reply) Model(args []uint32, _ []byte) uint32 { return args[1] }

// Model implements Service.
func (Lookup) Model([]uint32, []byte) uint32 { return uint32(Solicited) }

// sum adds 16-bit words in ones' complement.
func sum(total uint32, data []byte) uint32 {
	for word := range slices.Chunk(data, 2) {
		total += uint32(binary.BigEndian.Uint16(word))
	}
	for total > 0xffff {
		total = total>>16 + total&0xffff
	}
	return total
}

// answerable reports whether TCP options are well formed, and none needs the kernel.
func answerable(options []byte) bool {
	for len(options) > 0 && options[0] != optionEnd {
		size := 1
		if options[0] != optionNOP {
			if len(options) < 2 || options[1] < 2 || int(options[1]) > len(options) || slices.Contains(kernelOptions, options[0]) {
				return false
			}
			size = int(options[1])
		}
		options = options[size:]
	}
	return true
}
