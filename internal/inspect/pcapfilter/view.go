package pcapfilter

import (
	"slices"

	"golang.org/x/net/bpf"

	"github.com/baleen-xdp/baleen/internal/capture"
	"github.com/baleen-xdp/baleen/internal/packet"
)

// ViewLinks are the link types that a View can show.
var ViewLinks = []capture.LinkType{capture.Ethernet, capture.Raw, capture.IPv4, capture.IPv6}

// A View shows packets to a filter that was written for another link type than theirs.
type View struct{ framer capture.Framer }

// As returns a packet as it would have been captured on one of ViewLinks, valid until the next call.
// It reports false if that link cannot carry the packet. A link of bare IP has no VLAN tags and no padding, as in iptables.
func (v *View) As(link capture.LinkType, p capture.Packet) (capture.Packet, bool, error) {
	frame, wireLength, err := v.framer.Captured(p)
	if err != nil || link == capture.Ethernet {
		return capture.Packet{Data: frame, WireLength: wireLength, Link: link}, err == nil, err
	}
	etherType, ip := packet.Untagged(frame)
	wireLength -= len(frame) - len(ip)
	if claimed := packet.IPLength(etherType, ip); claimed >= packet.IPv4Size {
		wireLength = min(wireLength, claimed)
	}
	carried := etherType == packet.EtherIPv4 && link != capture.IPv6 || etherType == packet.EtherIPv6 && link != capture.IPv4
	return capture.Packet{Data: packet.Unpadded(etherType, ip), WireLength: wireLength, Link: link}, carried, nil
}

// typeLoads holds how a program reads which protocol a link header announces.
var typeLoads = map[capture.LinkType]bpf.Instruction{
	capture.Ethernet:  bpf.LoadAbsolute{Off: packet.EtherTypeAt, Size: 2},
	capture.LinuxSLL:  bpf.LoadAbsolute{Off: 14, Size: 2},
	capture.LinuxSLL2: bpf.LoadAbsolute{Off: 0, Size: 2},
	capture.Null:      bpf.LoadAbsolute{Off: 0, Size: 4},
	capture.Loop:      bpf.LoadAbsolute{Off: 0, Size: 4},
	capture.NFLOG:     nil,
}

// MayStartAtIP guesses whether a classic program that was run on a link's header expected an IP header there, as iptables' do.
// Such a program never reads the link's type field. Nor does one that tests only MAC addresses, so there must be a second
// sign: a load that is typical of IPv4, or that nothing matched.
func MayStartAtIP(program []bpf.RawInstruction, link capture.LinkType, matchedAny bool) bool {
	typeLoad, hasHeader := typeLoads[link]
	instructions, _ := bpf.Disassemble(program)
	if !hasHeader || slices.Contains(instructions, typeLoad) {
		return false
	}
	return slices.ContainsFunc(instructions, func(in bpf.Instruction) bool {
		switch in := in.(type) {
		case bpf.LoadMemShift:
			return !matchedAny || in.Off == 0
		case bpf.LoadAbsolute:
			return !matchedAny || in.Size == 1 && in.Off == packet.IPv4ProtocolAt
		case bpf.LoadIndirect:
			return !matchedAny
		}
		return false
	})
}
