package bitstream

import (
	"math/bits"

	"github.com/baleen-xdp/baleen/internal/regex/syntax"
)

type compiler struct {
	ops    Program
	guards []int // the ops whose empty result ends the branch in hand
	free   Row
	failed bool
}

// Compile returns the program for the matches that end from minEnd to maxEnd. It returns nil for a regex that
// repeats a group without bound, which no fixed number of steps can follow, and for one that is too large.
func Compile(tree syntax.Node, minEnd, maxEnd int) Program {
	c := &compiler{free: Register + 1}
	ends := c.node(tree, Offsets, Register)
	if minEnd > 0 {
		ends = c.require(Xor, Register, ends, ends, c.upTo(minEnd-1))
	}
	if maxEnd < MaxLength {
		ends = c.require(Or, Register, None, ends, c.upTo(maxEnd))
	}
	if len(c.guards) == 0 || c.guards[len(c.guards)-1] != len(c.ops)-1 {
		c.require(Or, Register, None, ends, Offsets)
	}
	if c.failed {
		return nil
	}
	c.land(0, len(c.ops)+1)
	return c.ops
}

func (c *compiler) emit(kind Kind, to, a, b, third Row) Row {
	c.ops = append(c.ops, Op{Kind: kind, To: to, A: a, B: b, C: third})
	c.failed = c.failed || len(c.ops) > MaxOps
	return to
}

// require emits an op without whose result the branch in hand cannot match.
func (c *compiler) require(kind Kind, to, a, b, third Row) Row {
	c.guards = append(c.guards, len(c.ops))
	return c.emit(kind, to, a, b, third)
}

// land makes all guards but the first few skip to an op.
func (c *compiler) land(kept, target int) {
	for _, guard := range c.guards[kept:] {
		c.ops[guard].Skip = uint16(target - guard - 1)
	}
	c.guards = c.guards[:kept]
}

// register returns a row that is free until the node in hand is done.
func (c *compiler) register() Row {
	c.failed = c.failed || c.free >= Rows
	c.free++
	return c.free - 1
}

// node follows a regex from a row of offsets. It returns the row of its ends: to, or from if it is the same.
func (c *compiler) node(node syntax.Node, from, to Row) Row {
	if c.failed {
		return from
	}
	defer func(free Row) { c.free = free }(c.free)
	if set, single := oneByte(node); single {
		high, low := c.class(set)
		return c.require(Advance, to, from, high, low)
	}
	switch node := node.(type) {
	case syntax.Assertion:
		return c.require(Or, to, None, from, c.assertion(node))
	case syntax.Concat:
		for _, part := range node {
			from = c.node(part, from, to)
		}
		return from
	case syntax.Alternate:
		all, one, kept := c.emit(Or, c.register(), None, None, None), c.register(), len(c.guards)
		for _, branch := range node {
			c.emit(Or, all, all, c.node(branch, from, one), Offsets)
			c.land(kept, len(c.ops))
		}
		return c.require(Or, to, None, all, Offsets)
	}
	return c.repeat(*node.(*syntax.Repeat), from, to)
}

// oneByte returns what a regex matches, if that is always a single byte.
func oneByte(node syntax.Node) (set syntax.ByteSet, single bool) {
	switch node := node.(type) {
	case *syntax.Bytes:
		return node.Set, true
	case syntax.Concat:
		if len(node) == 1 {
			return oneByte(node[0])
		}
	case syntax.Alternate:
		for _, branch := range node {
			more, single := oneByte(branch)
			if !single {
				return set, false
			}
			set = set.Union(more)
		}
		return set, true
	}
	return set, false
}

func (c *compiler) repeat(r syntax.Repeat, from, to Row) Row {
	if from == Offsets { // more copies would only begin earlier
		r.Max = r.Min
	}
	if set, single := oneByte(r.Body); single && r.Max != 0 {
		return c.run(set, r.Min, r.Max, from, to)
	}
	c.failed = c.failed || r.Max == syntax.Unbounded
	for range r.Min {
		from = c.node(r.Body, from, to)
	}
	if r.Max == r.Min {
		return from
	}
	c.emit(Or, to, None, from, Offsets)
	further, kept := c.register(), len(c.guards)
	for i := r.Min; i < r.Max && !c.failed; i++ {
		from = c.node(r.Body, from, further)
		c.emit(Or, to, to, from, Offsets)
	}
	c.land(kept, len(c.ops))
	return to
}

// run follows from least to most bytes of a set, in a number of ops that grows with their logarithms.
func (c *compiler) run(set syntax.ByteSet, least, most int, from, to Row) Row {
	const fewSteps = 6
	high, low := c.class(set)
	spare := c.register()
	if least <= fewSteps {
		for range least {
			from = c.require(Advance, to, from, high, low)
		}
	} else {
		for left := min(least, MaxLength+1); left > 0; left -= 63 {
			from = c.require(Shift, to, None, from, Row(min(left, 63)))
		}
		afterOther := c.emit(Shift, spare, None, c.emit(Xor, spare, Offsets, high, low), 1)
		from = c.require(Xor, to, from, from, c.smear(afterOther, least-1, spare))
	}
	switch {
	case most == least:
		return from
	case most == least+1:
		return c.emit(Or, to, from, c.emit(Advance, spare, from, high, low), Offsets)
	case most == syntax.Unbounded || most >= MaxLength:
		return c.emit(Star, to, from, high, low)
	}
	// If a run leads to an offset from any of the row, then one does from the nearest.
	near := c.smear(from, most-least, spare)
	if set == syntax.AnyByte {
		return c.emit(Or, to, None, near, Offsets)
	}
	return c.emit(Or, to, None, c.emit(Star, to, from, high, low), near)
}

// smear adds to a row whatever lies up to distance after it.
func (c *compiler) smear(from Row, distance int, to Row) Row {
	for done, distance := 0, min(distance, MaxLength); done < distance; {
		step := min(done+1, distance-done, 63)
		from, done = c.emit(Shift, to, from, from, Row(step)), done+step
	}
	return from
}

func (c *compiler) upTo(offset int) Row {
	first := c.assertion(syntax.TextStart)
	return c.smear(first, offset, first)
}

// assertion returns a new register with the offsets at which one holds.
func (c *compiler) assertion(a syntax.Assertion) Row {
	const newlineHigh, newlineLow = High + '\n'>>4, Low + '\n'&15
	row := c.register()
	switch a {
	case syntax.TextStart:
		c.emit(Xor, row, Offsets, c.emit(Advance, row, Bytes, Bytes, Bytes), Offsets)
	case syntax.TextEnd:
		c.emit(Xor, row, Offsets, Bytes, Bytes)
	case syntax.LastLineEnd:
		c.emit(Or, row, c.assertion(syntax.TextEnd), c.emit(Or, row, None, newlineHigh, newlineLow), LastByte)
	case syntax.LineStart:
		c.emit(Or, row, c.assertion(syntax.TextStart), c.emit(Advance, row, Bytes, newlineHigh, newlineLow), Bytes)
	case syntax.LineEnd:
		c.emit(Or, row, c.assertion(syntax.TextEnd), newlineHigh, newlineLow)
	case syntax.WordBoundary, syntax.NotWordBoundary:
		high, low := c.class(syntax.Word)
		c.emit(Xor, row, c.emit(Advance, row, Bytes, high, low), high, low)
		if a == syntax.NotWordBoundary {
			c.emit(Xor, row, Offsets, row, Offsets)
		}
	}
	return row
}

// A term is the offsets that are in both of its rows.
type term struct{ high, low Row }

// class returns two rows that have in common the offsets whose byte is in a set.
func (c *compiler) class(set syntax.ByteSet) (high, low Row) {
	sum, terms := None, termsOf(set)
	if others := termsOf(set.Complement()); len(others) < len(terms) {
		sum, terms = Bytes, others
	}
	switch {
	case len(terms) == 0:
		return sum, sum
	case len(terms) == 1 && sum == None:
		return terms[0].high, terms[0].low
	}
	row := c.register()
	for _, t := range terms {
		sum = c.emit(Xor, row, sum, t.high, t.low)
	}
	return row, row
}

// termsOf returns terms whose exclusive or is the set.
func termsOf(set syntax.ByteSet) (terms []term) {
	var lows [16]uint16 // by high nibble
	for i := range lows {
		lows[i] = uint16(set[i/4] >> (i % 4 * 16))
	}
	for n := range Row(2) {
		if lows[4+n] == lows[6+n] {
			terms = appendTerms(terms, Letters+n, lows[4+n])
			lows[4+n], lows[6+n] = 0, 0
		}
	}
	for n, low := range lows {
		terms = appendTerms(terms, High+Row(n), low)
	}
	return terms
}

// appendTerms spells a set of low nibbles by its members, or by the places at which it changes.
func appendTerms(terms []term, high Row, lows uint16) []term {
	edges := lows ^ lows>>1
	if bits.OnesCount16(lows) <= bits.OnesCount16(edges) {
		for ; lows != 0; lows &= lows - 1 {
			terms = append(terms, term{high, Low + Row(bits.TrailingZeros16(lows))})
		}
		return terms
	}
	for ; edges != 0; edges &= edges - 1 {
		low := Through + Row(bits.TrailingZeros16(edges))
		switch low {
		case Through:
			low = Low
		case Through + 15:
			low = Bytes
		}
		terms = append(terms, term{high, low})
	}
	return terms
}
