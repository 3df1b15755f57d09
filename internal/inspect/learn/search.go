package learn

import (
	"math"
	"slices"
)

const (
	maxTests = 5
	// minCovered is the fewest packets that a rule must cover. Among the many tests tried, some fit fewer by chance.
	minCovered = 25
	// natsPerTest is the logarithm of the number of tests that could be tried, about a million.
	natsPerTest = 14
)

// A candidate is a conjunction of tests, and the packets of each capture that pass them all.
type candidate struct {
	tests          []*test
	attack, normal []*packet
}

func (c candidate) with(t *test) candidate {
	return candidate{append(slices.Clip(c.tests), t), filter(c.attack, t.holds), filter(c.normal, t.holds)}
}

// A search grows one rule.
type search struct {
	fields []*field
	tests  []*test // that are not of fields
	all    candidate
	counts [2][1 << 16]int32 // of the values of one field, in the attack and in normal traffic
}

// allowedHarm is how many normal packets may pass a rule that is taken to be right.
func (s *search) allowedHarm() int { return int(float64(len(s.all.normal)) * maxHarm / 4) }

// grow adds the test that gains most until no normal packet is left, and reports whether it got there.
func (s *search) grow(c candidate, limit tier) (candidate, bool) {
	for len(c.normal) > s.allowedHarm() {
		best := s.bestTests(c, limit, 1)
		if len(c.tests) == maxTests || len(best) == 0 {
			return c, false
		}
		c = c.with(best[0])
	}
	return c, len(c.tests) > 0
}

// best tries a few first tests, since the one that gains most at once may lead nowhere.
func (s *search) best(limit tier) (best candidate) {
	const starts = 3
	for _, first := range s.bestTests(s.all, limit, starts) {
		if c, pure := s.grow(s.all.with(first), limit); pure && s.isSignificant(c) && len(c.attack) > len(best.attack) {
			best = c
		}
	}
	return best
}

// isSignificant reports whether a rule is statistically significant. The p-value is the chance that all its packets would be
// from the attack if both captures were alike. It is corrected for the number of rules of this length that could be tried.
func (s *search) isSignificant(c candidate) bool {
	attack, normal := float64(len(s.all.attack)), float64(len(s.all.normal))
	return float64(len(c.attack))*math.Log((attack+normal)/attack) >= natsPerTest*float64(len(c.tests)+1)
}

// A ranking keeps the few tests that gain most.
type ranking struct {
	candidate
	limit tier
	size  int
	best  []ranked
}

type ranked struct {
	gain float64
	test *test
}

// offer takes how many packets of each capture pass a test. The gain is that of the FOIL rule learner: the attack's packets
// that pass, times the rise in their log odds.
func (r *ranking) offer(attack, normal int, t tier, build func() *test) {
	if t > r.limit || attack < minCovered || normal == len(r.normal) {
		return
	}
	odds := func(attack, normal int) float64 { return math.Log(float64(attack) / (float64(normal) + 0.5)) }
	gain := float64(attack) * (odds(attack, normal) - odds(len(r.attack), len(r.normal))) * (1 - 0.1*float64(t))
	at, _ := slices.BinarySearchFunc(r.best, gain, func(other ranked, gain float64) int {
		if other.gain >= gain {
			return -1
		}
		return 1
	})
	if gain > 0 && at < r.size {
		r.best = slices.Insert(r.best, at, ranked{gain, build()})
		r.best = r.best[:min(len(r.best), r.size)]
	}
}

func (s *search) bestTests(c candidate, limit tier, count int) (tests []*test) {
	r := &ranking{candidate: c, limit: limit, size: count}
	for _, f := range s.fields {
		if f.tier <= limit {
			s.offerField(r, f)
		}
	}
	for _, t := range s.tests {
		if t.tier <= limit {
			with := c.with(t)
			r.offer(len(with.attack), len(with.normal), t.tier, func() *test { return t })
		}
	}
	for _, best := range r.best {
		tests = append(tests, best.test)
	}
	return tests
}

func (s *search) offerField(r *ranking, f *field) {
	attack, normal := &s.counts[0], &s.counts[1]
	var values []int
	for side, packets := range [][]*packet{r.attack, r.normal} {
		for _, p := range packets {
			if v := f.read(p); v != missing {
				if attack[v]+normal[v] == 0 {
					values = append(values, v)
				}
				s.counts[side][v]++
			}
		}
		if len(values) == 0 {
			return
		}
	}
	for _, v := range values {
		r.offer(int(attack[v]), int(normal[v]), f.tier, func() *test { return f.test(v, v) })
	}
	if f.ordered && r.limit >= shape {
		slices.Sort(values)
		s.offerRanges(r, f, values)
	}
	for _, v := range values {
		attack[v], normal[v] = 0, 0
	}
}

// offerRanges offers the range in which the attack most outweighs normal traffic, for a few weights of harm.
func (s *search) offerRanges(r *ranking, f *field, values []int) {
	for _, weight := range []float64{1, 30} {
		harm := weight * float64(len(r.attack)) / float64(len(r.normal))
		type stretch struct {
			low, high, attack, normal int
			sum                       float64
		}
		var best, open stretch
		for _, v := range values {
			if open.sum <= 0 {
				open = stretch{low: v}
			}
			attack, normal := int(s.counts[0][v]), int(s.counts[1][v])
			open = stretch{open.low, v, open.attack + attack, open.normal + normal, open.sum + float64(attack) - harm*float64(normal)}
			if open.sum > best.sum {
				best = open
			}
		}
		if best.low < best.high {
			r.offer(best.attack, best.normal, max(f.tier, shape), func() *test { return f.test(best.low, best.high) })
		}
	}
}
