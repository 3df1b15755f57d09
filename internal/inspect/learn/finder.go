package learn

import (
	"math"
	"slices"

	wire "github.com/baleen-xdp/baleen/internal/packet"
)

// A floodFinder finds one flood after another, against the same normal traffic.
type floodFinder struct {
	search
	normal     []*packet
	mustSpare  []*packet // normal ones that an earlier attempt harmed
	attackSize int
	grams      []*grams
	runs       []int
	baselines  map[service]*baseline
}

// A baseline is what normal traffic shows of one service.
type baseline struct {
	drifts    drifts
	allowlist *Allowlist
	// wrongLength is nil unless its messages state their length.
	wrongLength *test
}

func newFloodFinder(normal []*packet, attackSize int) *floodFinder {
	some := withinBudget(normal)
	f := &floodFinder{normal: normal, attackSize: attackSize, runs: longestRuns(subsample(some, 2000)), baselines: map[service]*baseline{}}
	for _, size := range gramSizes {
		f.grams = append(f.grams, countGrams(some, size))
	}
	return f
}

// addRules adds a rule for each flood to a result, the largest flood first.
func (f *floodFinder) addRules(result *Result, attack []*packet, lastTier tier) error {
	left := attack
	if malformed := filter(left, func(p *packet) bool { return p.Malformed() }); !result.JudgeMalformed && len(malformed) > 0 {
		left = filter(left, func(p *packet) bool { return !p.Malformed() })
		result.Notes = append(result.Notes, percent(len(malformed), len(attack))+" of the attack capture is malformed, and needs no rule to be dropped.")
	}
	add := func(rule *Rule, covers func(*packet) bool) {
		rule.caught, left = filter(left, covers), filter(left, func(p *packet) bool { return !covers(p) })
		rule.expected, result.Rules = share(len(rule.caught), len(attack)), append(result.Rules, rule)
	}
	if rule, covers := f.subdomainRule(left, 1); rule != nil {
		add(rule, covers)
	}
	for len(result.Rules) < maxRules {
		c, found, err := f.next(left, lastTier)
		if err != nil || !found {
			return err
		}
		add(c.rule(len(result.Rules)+1), c.covers)
	}
	return nil
}

func (f *floodFinder) baseline(s service) (*baseline, error) {
	if f.baselines[s] != nil {
		return f.baselines[s], nil
	}
	packets := filter(f.normal, func(p *packet) bool { return p.service == s && p.payload != nil })
	base := &baseline{drifts: findDrifts(packets)}
	f.baselines[s] = base
	if anyIsCut(packets) {
		return base, nil
	}
	base.wrongLength = wrongLengthTest(packets)
	var err error
	if s.protocol == wire.ProtoUDP {
		base.allowlist, err = learnAllowlist(s, packets, nil)
	}
	return base, err
}

// prepare sets up the search, with the tests that suit these packets.
func (f *floodFinder) prepare(attack []*packet) error {
	target := mainService(attack)
	base, err := f.baseline(target)
	if err != nil {
		return err
	}
	f.all = candidate{attack: attack, normal: subsample(f.normal, searchedNormal)}
	f.all.normal = slices.Concat(f.all.normal, slices.Repeat(f.mustSpare, f.allowedHarm()+2)) // repeated, so that one is too much harm
	f.fields, f.tests = append(headerFields(), payloadFields(&base.drifts)...), nil
	for _, g := range f.grams {
		f.tests = append(f.tests, literalTests(attack, g)...)
	}
	// The other tests may look at a payload's end.
	isWhole := !anyIsCut(attack) && !anyIsCut(f.all.normal)
	if isWhole {
		f.tests = slices.Concat(f.tests, []*test{endingTest(attack)}, templateTests(attack), motifTests(attack, f.normal),
			[]*test{alphabetTest(attack), poolTest(attack, f.grams[usualGrams], f.grams[longGrams])})
	}
	f.tests = slices.DeleteFunc(f.tests, func(t *test) bool { return t == nil || dependsOnDrift(t, attack, &base.drifts) })
	if isWhole {
		f.tests = slices.Concat(f.tests, runTests(attack, f.runs), fillTests(attack))
	}
	f.tests = append(f.tests, sourceTests(attack)...)
	if isWhole && base.wrongLength != nil {
		f.tests = append(f.tests, &test{text: base.wrongLength.text, tier: shape, holds: base.wrongLength.holds})
	}
	if list := base.allowlist; isWhole && list != nil {
		f.tests = append(f.tests, &test{text: list.refusal(), tier: shape,
			holds: func(p *packet) bool { return p.service == target && p.payload != nil && list.refuses(p) }})
	}
	for _, t := range f.tests {
		t.holds = memoized(t.holds)
	}
	return nil
}

// dependsOnDrift reports whether a test holds only because of bytes that drift in normal traffic.
// Such a test would describe the time of day or one client, and not the flood.
func dependsOnDrift(t *test, packets []*packet, d *drifts) bool {
	if *d == (drifts{}) {
		return false
	}
	holding := filter(subsample(packets, 200), t.holds)
	still := filter(holding, func(p *packet) bool {
		changed := packet{payload: slices.Clone(p.payload)}
		for at := range min(len(p.payload), studiedBytes) {
			if d[at] != "" {
				changed.payload[at]++
			}
		}
		return t.holds(&changed)
	})
	return 2*len(still) < len(holding)
}

func memoized(holds func(*packet) bool) func(*packet) bool {
	known := map[*packet]bool{}
	return func(p *packet) bool {
		result, is := known[p]
		if !is {
			result = holds(p)
			known[p] = result
		}
		return result
	}
}

// next returns the rule for the largest flood among the packets.
func (f *floodFinder) next(left []*packet, lastTier tier) (best candidate, found bool, err error) {
	if len(left) < minCovered {
		return best, false, nil
	}
	if err := f.prepare(subsample(left, searchedAttack)); err != nil {
		return best, false, err
	}
	for limit := content; limit <= lastTier && !found; limit++ {
		best = f.best(limit)
		if best.tests == nil {
			continue
		}
		best = f.tighten(f.simplify(f.narrowToService(best)))
		// A rule that covers few packets may catch only part of a flood that a later tier catches whole.
		isPartial := limit < lastTier && 4*len(best.attack) < len(f.all.attack) && len(f.best(limit+1).attack) > 4*len(best.attack)
		found = !isPartial && len(best.normal) <= f.allowedHarm() && f.isFlood(best, filter(left, best.covers)) && !f.isGapBetweenClients(best)
	}
	return best, found, nil
}

// narrowToService keeps a rule to the one service that nearly all its packets are for. The others fit it by chance.
func (f *floodFinder) narrowToService(c candidate) candidate {
	if target, count := mostCommon(c.attack, func(p *packet) service { return p.service }); share(count, len(c.attack)) > 0.9 {
		c.attack = filter(c.attack, target.gets)
	}
	return c
}

// isGapBetweenClients reports whether a rule's forgeable tests may only have found values that the few normal sources
// happen to lack. A source keeps its TTL and the like, so each is one observation, however many packets it sent.
func (f *floodFinder) isGapBetweenClients(c candidate) bool {
	others := slices.DeleteFunc(slices.Clone(c.tests), func(t *test) bool { return t.tier == forgeable })
	if len(others) == len(c.tests) {
		return false
	}
	target := mainService(c.attack)
	alike := f.apply(others, []*test{protocolField.test(target.protocol, target.protocol), portField.test(target.port, target.port)})
	covered := share(countSources(filter(alike.attack, c.covers)), countSources(alike.attack))
	// If the flood's values were spread as those of real clients are, each source would miss the rule with the chance 1 - covered.
	return covered < 0.9 && -math.Log1p(-covered)*float64(countSources(alike.normal)) < natsPerTest*float64(len(c.tests)-len(others))
}

// isFlood tells a flood from a client or a protocol that merely was not there during the normal capture.
// The fewer its sources, and the more its rule relies on forgeable fields, the larger its share of the capture must be.
func (f *floodFinder) isFlood(c candidate, packets []*packet) bool {
	const manySources = 20
	least := 0.1
	switch {
	case countSources(packets) >= manySources:
		least = 0.005
	case slices.ContainsFunc(c.tests, func(t *test) bool { return t.tier == forgeable }):
		least = 0.6
	}
	return len(packets) >= minCovered && share(len(packets), f.attackSize) >= least
}
