package learn

import (
	"fmt"
	"net/netip"
	"strings"
	"time"

	wire "github.com/baleen-xdp/baleen/internal/packet"
)

// meterSlots is the size of the meter's tables. Keys that share a slot add up, which can only raise a peak.
const meterSlots = 1 << 14

// A meter finds the busiest second of each service and of each of its sources, in fixed memory.
type meter struct {
	services, sources [meterSlots]window
	peaks             [meterSlots]peak // by service
	packets           int
	seconds           int // in which there were packets
	second            int64
}

type window struct{ second, packets int32 }

type peak struct{ total, fromOneSource int32 }

func (w *window) add(second int) int32 {
	if w.second != int32(second) {
		*w = window{second: int32(second)}
	}
	w.packets++
	return w.packets
}

func slotOf(key uint64) uint64 { return key * 0x9e3779b97f4a7c15 >> 40 % meterSlots }

func (s service) key() uint64 { return uint64(s.protocol+1)<<17 | uint64(s.port+1) }

func sourceKey(address netip.Addr) (key uint64) {
	bytes := address.As16()
	telling := bytes[:8] // a limit takes an IPv6 /64 as one source
	if address.Is4() {
		telling = bytes[8:]
	}
	for _, b := range telling {
		key = key<<8 | uint64(b)
	}
	return key
}

func (m *meter) add(p *packet, at time.Time) {
	m.packets++
	if m.packets == 1 || at.Unix() != m.second {
		m.second, m.seconds = at.Unix(), m.seconds+1
	}
	service := slotOf(p.service.key())
	peak := &m.peaks[service]
	peak.total = max(peak.total, m.services[service].add(m.seconds))
	peak.fromOneSource = max(peak.fromOneSource, m.sources[slotOf(sourceKey(p.sender.Addr())^p.service.key()<<38)].add(m.seconds))
}

func (m *meter) peakOf(s service) peak { return m.peaks[slotOf(s.key())] }

// rate is the mean number of packets a second.
func (m *meter) rate() float64 { return float64(m.packets) / float64(max(m.seconds, 1)) }

// headroom is how far above the normal peak a proposed limit stands.
const headroom = 3

// proposeLimit returns a limit for a service. It is for each source unless the flood's own sources would stay under that.
func proposeLimit(s service, normal, attack *meter, why string) *Rule {
	const leastRate = 10
	usual := normal.peakOf(s)
	per, peak, whose := "src", usual.fromOneSource, "the busiest normal source"
	if attack != nil && attack.peakOf(s).fromOneSource <= max(headroom*peak, leastRate) {
		per, peak, whose = "dst", usual.total, "all normal sources together"
	}
	r := &Rule{
		Name: "limit-" + s.name(), Match: s.match(), Monitor: true,
		Limit: fmt.Sprintf("{rate: %d/s, per: %s}", max(headroom*peak, leastRate), per),
		Notes: []string{why, fmt.Sprintf("A proposal, not scored: at the peak, %s sent %d packets in a second.", whose, peak)},
	}
	if per == "dst" {
		r.Notes = append(r.Notes, "No one source stands out, so the limit is on the total, and drops real clients' packets too.")
	}
	return r
}

func (s service) match() string {
	protocol := uint8(s.protocol)
	switch {
	case s.protocol < 0:
		return "not (ip or ip6)"
	case !wire.HasPorts(protocol) && !wire.IsICMP(protocol): // not every name is a keyword too
		return fmt.Sprint("proto ", protocol)
	case s.port < 0:
		return wire.ProtocolName(protocol)
	}
	return fmt.Sprintf("%s dst port %d", wire.ProtocolName(protocol), s.port)
}

var toName = strings.NewReplacer("not (ip or ip6)", "other", " dst port ", "-", " ", "-")

func (s service) name() string { return toName.Replace(s.match()) }
