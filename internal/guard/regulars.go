package guard

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"time"
)

// regulars are the sources that have kept sending to an address in peace. Those that have only been met are kept apart,
// so that no number of forged sources can push a regular out.
type regulars struct {
	lastSeen map[visitor]time.Time
	// met becomes metBefore when it is full, and at each tidy.
	met, metBefore map[visitor]time.Time
}

// A visitor is a source of packets for one address.
type visitor struct {
	Source      netip.Prefix `json:"source"`
	Destination netip.Addr   `json:"destination"`
}

const (
	maxRegulars, maxMet = 1 << 17, 1 << 15
	// A source is a regular from regularAfter its first packet, until it has been quiet for regularFor.
	regularAfter, regularFor = time.Second, time.Hour
	// maxSpared bounds the time that one attack's set of regulars takes to compile.
	maxSpared = 1 << 15
)

func newRegulars() regulars {
	return regulars{lastSeen: map[visitor]time.Time{}, met: map[visitor]time.Time{}}
}

func visitorOf(s *sample) visitor { return visitor{s.source(), s.service().Prefix.Addr()} }

func (r *regulars) has(s *sample) bool {
	_, is := r.lastSeen[visitorOf(s)]
	return is
}

func (r *regulars) meet(s *sample) {
	v := visitorOf(s)
	if last, is := r.lastSeen[v]; is {
		if s.At.After(last) {
			r.lastSeen[v] = s.At
		}
		return
	}
	switch first := cmp.Or(r.metBefore[v], r.met[v]); {
	case first.IsZero():
		if r.met[v] = s.At; len(r.met) == maxMet {
			r.met, r.metBefore = map[visitor]time.Time{}, r.met
		}
	case s.At.Sub(first).Abs() >= regularAfter && len(r.lastSeen) < maxRegulars:
		r.lastSeen[v] = s.At
	}
}

// tidy makes room, if there is little, by forgetting those that have been quiet the longest.
func (r *regulars) tidy(now time.Time) {
	r.met, r.metBefore = map[visitor]time.Time{}, r.met
	for quiet := regularFor; quiet == regularFor || len(r.lastSeen) > maxRegulars*3/4 && quiet > regularAfter; quiet /= 2 {
		maps.DeleteFunc(r.lastSeen, func(_ visitor, last time.Time) bool { return now.Sub(last) > quiet })
	}
}

// of returns the latest regulars of some addresses.
func (r *regulars) of(destinations netip.Prefix) (sources []netip.Prefix) {
	var found []visitor
	for v := range r.lastSeen {
		if destinations.Contains(v.Destination) {
			found = append(found, v)
		}
	}
	if len(found) > maxSpared {
		slices.SortFunc(found, func(a, b visitor) int {
			return cmp.Or(r.lastSeen[b].Compare(r.lastSeen[a]), a.Source.Compare(b.Source))
		})
	}
	for _, v := range found[:min(len(found), maxSpared)] {
		sources = append(sources, v.Source)
	}
	slices.SortFunc(sources, netip.Prefix.Compare)
	return slices.Compact(sources)
}
