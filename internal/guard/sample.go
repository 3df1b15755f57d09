package guard

import (
	"bytes"
	"hash/crc32"
	"net/netip"
	"slices"
	"time"

	"github.com/baleen-xdp/baleen/internal/compiler/headers"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/packet"
	"github.com/baleen-xdp/baleen/internal/service/challenge"
	"github.com/baleen-xdp/baleen/internal/service/watch"
)

// A frame is the bytes of a packet, as far as they were sampled.
type frame struct {
	Bytes  []byte    `json:"bytes"`
	Length int       `json:"length"`
	At     time.Time `json:"at"`
}

// whole pads a frame that was cut.
func (f frame) whole() []byte {
	if len(f.Bytes) >= f.Length {
		return f.Bytes
	}
	return slices.Concat(f.Bytes, make([]byte, f.Length-len(f.Bytes)))
}

// A sample is an IP packet that the guard's rules could drop.
type sample struct {
	frame
	keys     [widths]key
	from     netip.AddrPort
	weight   float64
	route    watch.RouteID
	ipLength int
	// digest is of its last bytes, which tell whether a flow repeats itself.
	digest   uint32
	tcpFlags uint8
	// request is the challenge that could answer it, if any but retry could.
	request policy.Method
	// stranger is set if its source was no regular when it came.
	stranger bool
	// calm is set once its second has passed with no unusual rate.
	calm bool
}

func newSample(p *headers.Packet, f frame, weight uint32, route watch.RouteID) *sample {
	protocol, _ := p.Protocol()
	source, destination := p.Addresses()
	sourcePort, port, hasPorts := p.Ports()
	s := &sample{frame: f, keys: keysOf(destination, protocol, int32(port)), weight: float64(weight), route: route}
	if !hasPorts {
		sourcePort, s.keys[ofService].Port = 0, noPort
	}
	const digested = 64
	s.from, s.ipLength = netip.AddrPortFrom(source, sourcePort), ipLength(p)
	s.digest = crc32.ChecksumIEEE(lastBytes(p, f, digested))
	if transport := p.Transport(); protocol == packet.ProtoTCP && hasPorts && len(transport) > packet.TCPFlagsAt {
		s.tcpFlags = transport[packet.TCPFlagsAt]
	}
	if s.tcpFlags&(packet.SYN|packet.ACK|packet.RST|packet.FIN) == packet.SYN {
		s.request = policy.ByTCP
	} else if protocol == packet.ProtoUDP && hasPorts {
		s.request = requestIn(p.Payload(), port)
	}
	return s
}

func ipLength(p *headers.Packet) int {
	ip := p.IP()
	if p.IPVersion() == 4 {
		return int(ip[packet.IPv4LengthAt])<<8 | int(ip[packet.IPv4LengthAt+1])
	}
	return packet.IPv6Size + (int(ip[packet.IPv6LengthAt])<<8 | int(ip[packet.IPv6LengthAt+1]))
}

func lastBytes(p *headers.Packet, f frame, most int) []byte {
	if payload := p.Payload(); payload != nil && len(f.Bytes) >= f.Length {
		return payload[max(len(payload)-most, 0):]
	}
	return f.Bytes[max(len(f.Bytes)-most, 0):]
}

func requestIn(payload []byte, port uint16) policy.Method {
	const dnsPort, dnsHeader, responseAndOpcode, longestA2S = 53, 12, 0xf8, 29
	switch rest, isA2S := bytes.CutPrefix(payload, []byte(challenge.A2SHeader)); {
	case isA2S && len(rest) > 0 && rest[0] >= 'T' && rest[0] <= 'V' && len(payload) <= longestA2S:
		return policy.ByA2S
	case bytes.HasPrefix(payload, []byte(challenge.RakNetRequest1)):
		return policy.ByRakNet
	case port == dnsPort && len(payload) > dnsHeader && payload[2]&responseAndOpcode == 0:
		return policy.ByDNS
	}
	return ""
}

func (s *sample) service() key { return s.keys[ofService] }

func (s *sample) within(k key) bool { return slices.Contains(s.keys[:], k) }

// source is an IPv4 address, or the /64 of an IPv6 one.
func (s *sample) source() netip.Prefix {
	return netip.PrefixFrom(s.from.Addr(), min(s.from.Addr().BitLen(), 64)).Masked()
}

// A flow is the packets of one client's socket.
type flow struct {
	from netip.AddrPort
	to   key
}

func (s *sample) flow() flow { return flow{s.from, s.service()} }

// client is like flow, but a resolver takes a new port for each query.
func (s *sample) client() flow {
	if s.request == policy.ByDNS {
		return flow{netip.AddrPortFrom(s.from.Addr(), 0), s.service()}
	}
	return s.flow()
}

type samples []*sample

func (all samples) where(holds func(*sample) bool) (kept samples) {
	for _, s := range all {
		if holds(s) {
			kept = append(kept, s)
		}
	}
	return kept
}

// packets is how many they stand for.
func (all samples) packets() (sum float64) {
	for _, s := range all {
		sum += s.weight
	}
	return sum
}

func (all samples) bytes() (sum float64) {
	for _, s := range all {
		sum += s.weight * float64(s.Length)
	}
	return sum
}

// share is the part of the packets for which a test holds.
func (all samples) share(holds func(*sample) bool) float64 {
	return all.where(holds).packets() / max(all.packets(), 1)
}

// spread returns at most so many, from all through.
func spread[T any](all []T, most int) []T {
	if len(all) <= most {
		return all
	}
	kept := make([]T, most)
	for i := range kept {
		kept[i] = all[i*len(all)/most]
	}
	return kept
}

func groupBy[K comparable](all samples, by func(*sample) K) map[K]samples {
	groups := map[K]samples{}
	for _, s := range all {
		groups[by(s)] = append(groups[by(s)], s)
	}
	return groups
}

// commonest returns the value that the most samples have, and those. Of equals it takes the one that comes first.
func commonest[K comparable](all samples, by func(*sample) K) (value K, having samples) {
	groups := groupBy(all, by)
	for _, s := range all {
		if group := groups[by(s)]; len(group) > len(having) {
			value, having = by(s), group
		}
	}
	return value, having
}

func isStranger(s *sample) bool { return s.stranger }
