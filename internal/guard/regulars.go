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
	stays map[visitor]stay
	// met becomes metBefore when it is full, and at each tidy.
	met, metBefore map[visitor]time.Time
}

// A visitor is a source of packets for one address.
type visitor struct {
	Source      netip.Prefix `json:"source"`
	Destination netip.Addr   `json:"destination"`
}

type stay struct {
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
}

const (
	maxRegulars, maxMet = 1 << 17, 1 << 15
	// A source is a regular from regularAfter its first packet, until it has been quiet for regularFor.
	regularAfter, regularFor = time.Second, time.Hour
	// maxSpared bounds the time that one attack's set of regulars takes to compile.
	maxSpared = 1 << 15
)

func newRegulars() regulars {
	return regulars{stays: map[visitor]stay{}, met: map[visitor]time.Time{}}
}

func visitorOf(s *sample) visitor { return visitor{s.source(), s.service().Prefix.Addr()} }

func (r *regulars) has(s *sample) bool {
	_, is := r.stays[visitorOf(s)]
	return is
}

// cameBefore reports whether a sample is from a regular that was first seen before some time.
func (r *regulars) cameBefore(s *sample, t time.Time) bool {
	stay, is := r.stays[visitorOf(s)]
	return is && stay.First.Before(t)
}

func (r *regulars) meet(s *sample) {
	v := visitorOf(s)
	if old, is := r.stays[v]; is {
		if s.At.Sub(old.Last) > regularAfter {
			r.stays[v] = stay{old.First, s.At}
		}
		return
	}
	switch first := cmp.Or(r.metBefore[v], r.met[v]); {
	case first.IsZero():
		if r.met[v] = s.At; len(r.met) == maxMet {
			r.met, r.metBefore = map[visitor]time.Time{}, r.met
		}
	case s.At.Sub(first).Abs() >= regularAfter && len(r.stays) < maxRegulars:
		r.stays[v] = stay{first, s.At}
	}
}

// tidy makes room, if there is little, by forgetting those that have been quiet the longest.
func (r *regulars) tidy(now time.Time) {
	r.met, r.metBefore = map[visitor]time.Time{}, r.met
	for quiet := regularFor; quiet == regularFor || len(r.stays) > maxRegulars*3/4 && quiet > regularAfter; quiet /= 2 {
		maps.DeleteFunc(r.stays, func(_ visitor, s stay) bool { return now.Sub(s.Last) > quiet })
	}
}

// of returns the latest regulars of some addresses, of those that were first seen before some time.
func (r *regulars) of(destinations netip.Prefix, before time.Time) (sources []netip.Prefix) {
	var found []visitor
	for v, stay := range r.stays {
		if destinations.Contains(v.Destination) && stay.First.Before(before) {
			found = append(found, v)
		}
	}
	if len(found) > maxSpared {
		slices.SortFunc(found, func(a, b visitor) int {
			return cmp.Or(r.stays[b].Last.Compare(r.stays[a].Last), a.Source.Compare(b.Source))
		})
	}
	for _, v := range found[:min(len(found), maxSpared)] {
		sources = append(sources, v.Source)
	}
	slices.SortFunc(sources, netip.Prefix.Compare)
	return slices.Compact(sources)
}
