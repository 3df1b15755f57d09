package learn

import (
	"slices"

	wire "github.com/baleen-xdp/baleen/internal/packet"
)

// A hunter finds one flood after another, against the same normal traffic.
type hunter struct {
	search
	normal     []*packet
	spared     []*packet // normal ones that an earlier attempt harmed
	attackSize int
	grams      []*grams
	runs       []int
	studied    map[service]*study
}

// A study is what normal traffic shows of one service.
type study struct {
	drifts    drifts
	allowlist *Allowlist
	// wrongLength is nil unless its messages state their length.
	wrongLength *test
}

func newHunter(normal []*packet, attackSize int) *hunter {
	some := withinBudget(normal)
	h := &hunter{normal: normal, attackSize: attackSize, runs: longestRuns(thin(some, 2000)), studied: map[service]*study{}}
	for _, size := range gramSizes {
		h.grams = append(h.grams, countGrams(some, size))
	}
	return h
}

// hunt adds a rule for each flood to a result.
func (h *hunter) hunt(result *Result, attack []*packet, lastTier tier) error {
	left := attack
	if malformed := keep(left, func(p *packet) bool { return p.Malformed() }); !result.JudgeMalformed && len(malformed) > 0 {
		left = keep(left, func(p *packet) bool { return !p.Malformed() })
		result.Notes = append(result.Notes, percent(len(malformed), len(attack))+" of the attack capture is malformed, and needs no rule to be dropped.")
	}
	for len(result.Rules) < maxRules {
		c, found, err := h.next(left, lastTier)
		if err != nil || !found {
			return err
		}
		rule, before := c.rule(len(result.Rules)+1), len(left)
		left = keep(left, func(p *packet) bool { return !c.covers(p) })
		rule.expected, result.Rules = share(before-len(left), len(attack)), append(result.Rules, rule)
	}
	return nil
}

func (h *hunter) study(s service) (*study, error) {
	if h.studied[s] != nil {
		return h.studied[s], nil
	}
	packets := keep(h.normal, func(p *packet) bool { return p.service == s && p.payload != nil })
	st := &study{drifts: findDrifts(packets), wrongLength: wrongLengthTest(packets)}
	h.studied[s] = st
	var err error
	if s.protocol == wire.ProtoUDP {
		st.allowlist, err = learnAllowlist(s, packets, nil)
	}
	return st, err
}

// prepare sets up the search, with the tests that suit these packets.
func (h *hunter) prepare(attack []*packet) error {
	target, _ := commonest(attack, func(p *packet) service { return p.service })
	st, err := h.study(target)
	if err != nil {
		return err
	}
	h.all = candidate{attack: attack, normal: thin(h.normal, searchedNormal)}
	h.all.normal = slices.Concat(h.all.normal, slices.Repeat(h.spared, h.tolerated()+2)) // more often than a rule may cover
	h.fields, h.tests = append(headerFields(), payloadFields(&st.drifts)...), nil
	for _, g := range h.grams {
		h.tests = append(h.tests, literalTests(attack, g)...)
	}
	h.tests = slices.Concat(h.tests, []*test{endingTest(attack)}, templateTests(attack), motifTests(attack, h.normal),
		[]*test{alphabetTest(attack), poolTest(attack, h.grams[usualGrams], h.grams[longGrams])})
	h.tests = slices.DeleteFunc(h.tests, func(t *test) bool { return t == nil || leansOn(t, attack, &st.drifts) })
	h.tests = slices.Concat(h.tests, runTests(attack, h.runs), fillTests(attack), sourceTests(attack))
	if st.wrongLength != nil {
		h.tests = append(h.tests, &test{text: st.wrongLength.text, tier: shape, holds: st.wrongLength.holds})
	}
	if list := st.allowlist; list != nil {
		h.tests = append(h.tests, &test{text: list.refusal(), tier: shape,
			holds: func(p *packet) bool { return p.service == target && p.payload != nil && list.refuses(p) }})
	}
	for _, t := range h.tests {
		t.holds = remembered(t.holds)
	}
	return nil
}

// leansOn reports whether a test holds only because of bytes that drift in normal traffic: it would then describe the hour, or one player.
func leansOn(t *test, packets []*packet, d *drifts) bool {
	if *d == (drifts{}) {
		return false
	}
	holding := keep(thin(packets, 200), t.holds)
	still := keep(holding, func(p *packet) bool {
		changed := packet{payload: slices.Clone(p.payload)}
		for at := range min(len(p.payload), watched) {
			if d[at] != "" {
				changed.payload[at]++
			}
		}
		return t.holds(&changed)
	})
	return 2*len(still) < len(holding)
}

func remembered(holds func(*packet) bool) func(*packet) bool {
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
func (h *hunter) next(left []*packet, lastTier tier) (best candidate, found bool, err error) {
	if len(left) < leastCovered {
		return best, false, nil
	}
	if err := h.prepare(thin(left, searchedAttack)); err != nil {
		return best, false, err
	}
	for limit := content; limit <= lastTier && !found; limit++ {
		best = h.best(limit)
		if best.tests == nil {
			continue
		}
		best = h.harden(h.polish(h.focus(best)))
		// One of the first tier that covers a sliver is more likely a corner of a flood that a later tier covers whole.
		isSliver := limit < lastTier && 4*len(best.attack) < len(h.all.attack) && len(h.best(limit+1).attack) > 4*len(best.attack)
		found = !isSliver && len(best.normal) <= h.tolerated() && h.isFlood(best, keep(left, best.covers))
	}
	return best, found, nil
}

// focus keeps a rule to the one service that nearly all its packets are for. The others fit it by chance.
func (h *hunter) focus(c candidate) candidate {
	if target, count := commonest(c.attack, func(p *packet) service { return p.service }); share(count, len(c.attack)) > 0.9 {
		c.attack = keep(c.attack, func(p *packet) bool { return p.service == target })
	}
	return c
}

// isFlood tells a flood from a client or a protocol that merely was not there during the normal capture.
// A few senders whose packets are unlike normal ones only in what every new client changes must be most of the capture.
func (h *hunter) isFlood(c candidate, packets []*packet) bool {
	const manySources = 20
	least := 0.1
	switch {
	case countSources(packets) >= manySources:
		least = 0.005
	case slices.ContainsFunc(c.tests, func(t *test) bool { return t.tier == forgeable }):
		least = 0.6
	}
	return len(packets) >= leastCovered && share(len(packets), h.attackSize) >= least
}
