package learn

import (
	"fmt"
	"hash/crc32"
	"net/netip"
	"slices"
	"time"
)

// all returns the sample's packets in the capture's order.
func (s *Sample) all() (packets []*packet) {
	s.filling = nil
	slices.SortFunc(s.runs, func(a, b run) int { return a.number - b.number })
	for _, r := range s.runs {
		for i := range r.packets {
			packets = append(packets, &r.packets[i])
		}
	}
	return packets
}

// splitByTime holds back a quarter of an attack, in stretches all through it, since each flood may be brief.
func splitByTime(packets []*packet) (train, held []*packet) {
	const stretches, heldEvery = 40, 4
	for i, p := range packets {
		if i*stretches/len(packets)%heldEvery == heldEvery-1 {
			held = append(held, p)
		} else {
			train = append(train, p)
		}
	}
	return train, held
}

// splitByClient holds back what a rule will meet later: the end of the capture, and all that a quarter of each service's sources sent.
func splitByClient(packets []*packet) (train, held []*packet) {
	const heldEvery, lastPart = 4, 5
	sources, heldBack := map[service][]netip.Addr{}, map[client]bool{}
	for _, p := range packets {
		if _, met := heldBack[p.client()]; !met {
			heldBack[p.client()], sources[p.service] = false, append(sources[p.service], p.sender.Addr())
		}
	}
	// The order of a hash has nothing to do with who came first, or from which network.
	rank := func(a netip.Addr) int { return int(crc32.ChecksumIEEE(a.AsSlice())) }
	for s, addresses := range sources {
		slices.SortStableFunc(addresses, func(a, b netip.Addr) int { return rank(a) - rank(b) })
		for _, address := range addresses[:len(addresses)/heldEvery] {
			heldBack[client{s, address}] = true
		}
	}
	for i, p := range packets {
		if p.stranger = heldBack[p.client()]; p.stranger || i >= len(packets)-len(packets)/lastPart {
			held = append(held, p)
		} else {
			train = append(train, p)
		}
	}
	return train, held
}

// A client is one source of one service.
type client struct {
	service
	netip.Addr
}

func (p *packet) client() client { return client{p.service, p.sender.Addr()} }

// evidence is what a score of harm rests on.
type evidence struct {
	packets int
	// strangers is the number of sources of which the search saw nothing.
	strangers int
	span      time.Duration
}

func evidenceOf(held []*packet) evidence {
	e := evidence{packets: len(held), strangers: countSources(filter(held, func(p *packet) bool { return p.stranger }))}
	if len(held) > 0 {
		e.span = held[len(held)-1].at.Sub(held[0].at).Abs()
	}
	return e
}

func (e evidence) String() string {
	return fmt.Sprintf("%s over %.1f s, with %s that the search never saw", counted(e.packets, "packet"), e.span.Seconds(), counted(e.strangers, "source"))
}
