package verify

import "slices"

// A fact keeps its newest bounds and exclusions, and a span looks so deep into its term. This bounds the work for a branch.
const (
	maxBounds     = 6
	maxExclusions = 8
	maxSpanDepth  = 5
	spareNodes    = 48 // see combine
)

// A fact is what the paths to some place have shown of one term. Its slices are never changed in place.
type fact struct {
	term     *term
	span     span
	excluded []uint32
	bounds   []bound // from terms that have this one as their base
}

// A bound says that from + gap <= to, with no wrapping.
type bound struct {
	from, to *term
	gap      int64
}

// facts is a persistent trie by the keys of terms; nil is empty. Paths share what they learned before they parted,
// so a join costs only what they learned since, and no fact has to make room for those about other terms.
type facts struct {
	here  *fact
	below [fanOut]*facts
}

const fanOut = 4

func (f *facts) about(t *term) fact {
	for key := t.key; f != nil && key > 0; key = (key - 1) / fanOut {
		f = f.below[(key-1)%fanOut]
	}
	if f == nil || f.here == nil {
		return fact{term: t, span: t.always}
	}
	return *f.here
}

func (f *facts) with(key int, news *fact) *facts {
	var node facts
	if f != nil {
		node = *f
	}
	if key == 0 {
		node.here = news
	} else {
		node.below[(key-1)%fanOut] = node.below[(key-1)%fanOut].with((key-1)/fanOut, news)
	}
	return &node
}

// combine returns the facts that both makes of each pair that differs. Either of a pair may be nil, and so may the result.
// It looks at no more than spare nodes that only g has, so that a long list of edges into one block costs little.
func (f *facts) combine(g *facts, spare *int, both func(a, b *fact) *fact) *facts {
	if f == g {
		return f
	}
	var a, b facts
	if f != nil {
		a = *f
	} else if *spare--; *spare < 0 {
		return nil
	}
	if g != nil {
		b = *g
	}
	node := a
	if a.here != b.here {
		node.here = both(a.here, b.here)
	}
	for i := range node.below {
		node.below[i] = a.below[i].combine(b.below[i], spare, both)
	}
	switch node {
	case facts{}:
		return nil
	case a:
		return f
	case b:
		return g
	}
	return new(node)
}

func (f *facts) span(t *term) span { return f.spanWithin(t, maxSpanDepth) }

func (f *facts) spanWithin(t *term, depth int) span {
	s := f.about(t).span
	if t.op.IsArithmetic() && depth > 0 {
		// An empty span means that no packet comes here, so that any answer is right.
		if both := s.meet(apply(t.op, f.spanWithin(t.x, depth-1), f.spanWithin(t.y, depth-1))); !both.empty() {
			return both
		}
	}
	return s
}

func appendNewest[T any](list []T, item T, limit int) []T {
	return slices.Concat(list[max(0, len(list)+1-limit):], []T{item})
}
