package learn

import (
	"cmp"
	"math"
	"slices"
	"strings"
)

const (
	// wantedBits is how unlikely a normal packet should be to have a signature's bytes. A sample of thousands
	// cannot show a harm of one in a million, so a signature takes more bytes than the sample calls for.
	wantedBits = 48
	// enoughBits is when the bytes alone can stand in for the tests that found them.
	enoughBits   = 24
	maxSignature = 24
	// allButStrays allows for the odd normal packet among those that a rule covers.
	allButStrays = 0.997
)

// simplify rewrites a rule in terms of what its packets have in common, and drops the tests that it then does not need.
func (s *search) simplify(c candidate) candidate {
	var kept []*test
	for _, f := range []*field{protocolField, portField} {
		if value, count := mostCommon(c.attack, f.read); value != missing && share(count, len(c.attack)) >= allButStrays {
			kept = append(kept, f.test(value, value))
		}
	}
	bytes, bits := s.signature(c)
	if bytes != nil {
		kept = append(kept, bytes)
	}
	if flags, count := mostCommon(c.attack, flagsField.read); flags != missing && bytes == nil && share(count, len(c.attack)) >= allButStrays {
		kept = append(kept, flagsField.test(flags, flags))
		c.tests = slices.DeleteFunc(slices.Clone(c.tests), func(t *test) bool { return t.field == flagsField })
	}
	others := slices.DeleteFunc(slices.Clone(c.tests), func(t *test) bool {
		return t.isByte() || t.field == protocolField || t.field == portField || bytes.implies(t)
	})
	slices.SortStableFunc(others, func(a, b *test) int { return cmp.Compare(a.tier, b.tier) })
	for i := len(others) - 1; i >= 0; i-- {
		// The port alone may be enough for the sample, but a literal is what tells the flood from the port's other traffic.
		isEvidence := others[i].tier == content && bits < enoughBits && !slices.ContainsFunc(others[:i], func(t *test) bool { return t.tier == content })
		if without := slices.Delete(slices.Clone(others), i, i+1); !isEvidence && len(s.apply(kept, without).normal) <= len(c.normal) {
			others = without
		}
	}
	if bits < enoughBits && len(others) == 0 {
		if i := slices.IndexFunc(s.tests, func(t *test) bool {
			return t.tier == content && !bytes.implies(t) && share(len(filter(c.attack, t.holds)), len(c.attack)) >= allButStrays
		}); i >= 0 {
			others = append(others, s.tests[i])
		}
	}
	return s.apply(kept, others)
}

// implies reports whether a signature, which may be nil, already holds the literal or the template of another test.
func (t *test) implies(other *test) bool {
	if t == nil || other.tier != content || other.field != nil {
		return false
	}
	for _, filler := range []byte{0, 0xff} {
		payload := slices.Repeat([]byte{filler}, len(t.row)+1)
		for at, b := range t.row {
			if b != unknown {
				payload[at] = byte(b)
			}
		}
		if !other.holds(&packet{payload: payload}) {
			return false
		}
	}
	return true
}

func (s *search) apply(lists ...[]*test) candidate {
	c := s.all
	for _, t := range slices.Concat(lists...) {
		c = c.with(t)
	}
	return c
}

// signature returns a test for bytes that the candidate's packets all have at fixed offsets, or nil, and its information in bits.
func (s *search) signature(c candidate) (*test, float64) {
	type steadyByte struct {
		at, value int
		bits      float64
		needed    bool
	}
	var steady []steadyByte
	some, normal, moving := subsample(c.attack, 1500), subsample(s.all.normal, 1500), findDrifts(c.attack)
	for _, f := range s.fields {
		needed := slices.ContainsFunc(c.tests, func(t *test) bool { return t.field == f && t.isByte() })
		if !f.whole || moving[f.offset] == counter && !needed {
			continue
		}
		if value, count := mostCommon(some, f.read); value != missing && share(count, len(some)) >= allButStrays {
			usual := len(filter(normal, f.test(value, value).holds))
			steady = append(steady, steadyByte{f.offset, value, min(8, math.Log2(float64(len(normal)+1)/(float64(usual)+0.5))), needed})
		}
	}
	// The signature runs from the start until it is worth enough, and then to the end of the run of bytes that it is in.
	var row []int
	bits := 0.0
	for i, b := range steady {
		neededLater := slices.ContainsFunc(steady[i:], func(later steadyByte) bool { return later.needed })
		full := i >= maxSignature && bits >= enoughBits && (b.at > len(row) || i >= 2*maxSignature) || bits >= wantedBits && b.at > len(row)
		if full && !neededLater {
			break
		}
		if !full || b.needed {
			row, bits = append(append(row, slices.Repeat([]int{unknown}, b.at-len(row))...), b.value), bits+b.bits
		}
	}
	if row == nil {
		return nil, 0
	}
	flags := ""
	if slices.Contains(row, unknown) {
		flags = "s"
	}
	return &test{text: payloadMatches("^"+join(rowAtoms(row)), flags), chance: math.Exp2(-bits), row: row, holds: func(p *packet) bool {
		return hasRowAt(p.payload, 0, row)
	}}, bits
}

// match writes the rule's expression.
func (c candidate) match() string {
	var terms []string
	for i, t := range c.tests {
		if t.field == portField && i > 0 && c.tests[i-1].field == protocolField {
			terms[len(terms)-1] += " " + t.text
		} else {
			terms = append(terms, t.text)
		}
	}
	return strings.Join(terms, " and ")
}

// tighten adds a length or ranges of bytes to a rule whose tests each hold for some normal packets. It goes on until
// a normal packet is unlikely to pass them all, since a small sample may lack such a packet by chance.
func (s *search) tighten(c candidate) candidate {
	const smallChance, leastGain, mostAdded = 1e-5, 4, 3
	normalShare := func(t *test) float64 { return share(len(filter(s.all.normal, t.holds)), len(s.all.normal)) }
	chance := 1.0
	for _, t := range c.tests {
		chance *= max(t.chance, normalShare(t))
	}
	added := 0
	for _, f := range s.fields {
		if !f.whole && f != lengthField || chance <= smallChance || added == mostAdded || slices.ContainsFunc(c.tests, func(t *test) bool { return t.field == f }) {
			continue
		}
		values := make([]int, len(c.attack))
		for i, p := range c.attack {
			values[i] = f.read(p)
		}
		slices.Sort(values)
		strays := int(float64(len(values)) * (1 - allButStrays) / 2)
		low, high := values[strays], values[len(values)-1-strays]
		// A range is trusted only if the packets are many beside its values.
		if t := f.test(low, high); low != missing && (low < high || f == lengthField) && len(values) >= 20*(high-low) && normalShare(t)*leastGain <= 1 {
			c, chance, added = c.with(t), chance*normalShare(t), added+1
		}
	}
	return c
}
