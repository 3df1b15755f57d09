package opt

import (
	"math/bits"
	"math/rand/v2"

	"github.com/baleen-xdp/baleen/internal/ir"
)

const sampleCount = 256

// A sampleSet has a bit for each of some imagined packets.
type sampleSet [sampleCount / 64]uint64

func (s sampleSet) count() (n int) {
	for _, word := range s {
		n += bits.OnesCount64(word)
	}
	return n
}

// split returns those that are in other, and the rest.
func (s sampleSet) split(other sampleSet) (in, out sampleSet) {
	for i := range s {
		in[i], out[i] = s[i]&other[i], s[i]&^other[i]
	}
	return in, out
}

func allSamples() (s sampleSet) {
	for i := range s {
		s[i] = ^s[i]
	}
	return s
}

// samples imagines packets, to guess how often tests hold, alone and together. A field mostly has one of its usual
// values if it has any. Otherwise it is random, and now and then what the filter looks for.
type samples struct {
	rng    *rand.Rand
	usual  map[ir.Field][]uint32
	sought map[*term][]maskedValue
	values map[*term]*[sampleCount]uint32
	holds  map[predicate]sampleSet
}

type maskedValue struct{ mask, value uint32 }

func newSamples(decisions []*decision, usual map[ir.Field][]uint32) *samples {
	s := &samples{
		rng:   rand.New(rand.NewPCG(0, 0)), // the same filter always gives the same code
		usual: usual, sought: map[*term][]maskedValue{}, values: map[*term]*[sampleCount]uint32{}, holds: map[predicate]sampleSet{},
	}
	seen := map[predicate]bool{}
	for _, d := range decisions {
		if d.test == ir.IfEqual && d.y.isConst() && !seen[d.predicate] {
			field, mask := d.x, ^uint32(0)
			if field.withConst(ir.And) {
				field, mask = field.x, field.y.imm
			}
			seen[d.predicate], s.sought[field] = true, append(s.sought[field], maskedValue{mask, d.y.imm})
		}
	}
	return s
}

// where returns the samples of which a predicate holds.
func (s *samples) where(p predicate) sampleSet {
	set, known := s.holds[p]
	if !known {
		x, y := s.of(p.x), s.of(p.y)
		for i := range x {
			if p.test.Holds(x[i], y[i]) {
				set[i/64] |= 1 << (i % 64)
			}
		}
		s.holds[p] = set
	}
	return set
}

func (s *samples) of(t *term) *[sampleCount]uint32 {
	if s.values[t] != nil {
		return s.values[t]
	}
	values := new([sampleCount]uint32)
	s.values[t] = values
	if t.op.IsArithmetic() {
		x, y := s.of(t.x), s.of(t.y)
		for i := range values {
			values[i] = t.op.Eval(x[i], y[i])
		}
		return values
	}
	for i := range values {
		values[i] = s.draw(t)
	}
	return values
}

func (s *samples) draw(t *term) uint32 {
	const shortestFrame, longestFrame = 60, 1514
	switch {
	case t.isConst():
		return t.imm
	case t.op.LoadSize() == 0:
		return shortestFrame + s.rng.Uint32N(longestFrame-shortestFrame)>>s.rng.IntN(6)
	}
	if usual := s.usual[ir.Field{Load: t.op, Offset: t.imm}]; len(usual) > 0 && t.x.isConst() && s.rng.IntN(8) > 0 {
		return usual[s.rng.IntN(len(usual))]
	}
	value := s.rng.Uint32() & t.number.High
	if s.rng.IntN(2) == 0 { // small numbers are common
		value >>= s.rng.Uint32N(8 * t.op.LoadSize())
	}
	sought := s.sought[t]
	if pick := s.rng.IntN(len(sought) + 6); pick < len(sought) {
		value = (value&^sought[pick].mask | sought[pick].value) & t.number.High
	}
	return value
}
