package opt

import (
	"encoding/binary"
	"math/bits"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/ir/table"
)

// maxBitmapBits is enough for any list of ports.
const maxBitmapBits = 1 << 16

// encapsulateTables is lookup table encapsulation. It replaces a chain of tests against constants by
// whichever search costs least: linear, binary, a bitmap, a perfect hash or a trie.
func encapsulateTables(f *ir.Func, options Options) (*ir.Func, bool) {
	data := *f.Data
	data.Tables, data.Sets = slices.Clip(data.Tables), slices.Clip(data.Sets)
	withData := *f
	withData.Data = &data
	e := &encapsulator{rewriter: newRewriter(&withData), classic: options.Classic || options.NoTables, leftAlone: map[*ir.Block]bool{}}
	return e.run(e), false
}

type encapsulator struct {
	*rewriter
	stayOnEdges
	classic   bool
	leftAlone map[*ir.Block]bool // the tails of chains that are best as they are
}

// A search finds where one value leads. It jumps to one of places, or to miss.
type search struct {
	*encapsulator
	x      *term
	spans  []span
	places []ir.Label
	miss   *ir.Label
}

func (e *encapsulator) replaceExit(b *ir.Block) bool {
	if e.leftAlone[b] {
		return false
	}
	chain := e.chainAt(b)
	searches, edges := e.searchesFor(chain)
	linear, best := 0, 0
	for _, t := range chain {
		linear += t.blocks()
	}
	for _, s := range searches {
		best += s.cheapest().cost
	}
	if best >= linear {
		for i := 1; i < len(chain); i++ {
			e.leftAlone[chain[i-1].miss.Block] = true
		}
		return false
	}
	for _, s := range searches {
		if e.Reachable() {
			s.cheapest().write()
		}
		e.Bind(s.miss)
	}
	if e.Reachable() {
		e.jump(chain[len(chain)-1].miss)
	}
	for i, edge := range edges {
		if e.Bind(&searches[0].places[i]); e.Reachable() {
			e.jump(edge)
		}
	}
	return true
}

// searchesFor returns a search for each value, in the order in which the chain first tests them, and the edge of each place.
func (e *encapsulator) searchesFor(chain []rangeTest) (searches []*search, edges []ir.Edge) {
	byValue, lastPlace := map[*term]*search{}, map[*ir.Block]int{}
	for _, t := range chain {
		place, known := lastPlace[t.hit.Block]
		if !known || !e.sameWay(edges[place], t.hit) {
			place, edges = len(edges), append(edges, t.hit)
			lastPlace[t.hit.Block] = place
		}
		if byValue[t.x] == nil {
			byValue[t.x] = &search{encapsulator: e, x: t.x, miss: new(ir.Label)}
			searches = append(searches, byValue[t.x])
		}
		byValue[t.x].spans = append(byValue[t.x].spans, span{t.Range, place})
	}
	places := make([]ir.Label, len(edges))
	for _, s := range searches {
		s.spans, s.places = disjoint(s.spans), places
	}
	return searches, edges
}

// A method's cost is in tests that nearly always go the same way, as those of a linear search do.
type method struct {
	cost  int
	write func()
}

func (s *search) cheapest() method {
	// A test that halves a list is often mispredicted. Classic BPF is judged by its instructions alone.
	halving := 3
	if s.classic {
		halving = 1
	}
	linear, singles := 0, true
	for _, sp := range s.spans {
		if linear++; sp.Low != sp.High && sp.Low > 0 && sp.High < s.x.number.High {
			linear++
		}
		singles = singles && sp.Low == sp.High
	}
	best := method{linear, func() { s.linear(s.spans, s.bounds()) }}
	consider := func(applies bool, cost int, write func()) {
		if applies && cost < best.cost {
			best = method{cost, write}
		}
	}
	tables, onePlace := !s.classic, len(s.places) == 1
	consider(true, halving*log2(len(s.spans))+2, func() { s.binary(s.spans, s.bounds()) })
	consider(tables && onePlace && s.spans[len(s.spans)-1].High-s.spans[0].Low < maxBitmapBits, 4, s.bitmap)
	consider(tables && singles && len(s.spans) > 1, 4+halving*log2(len(s.places)), s.hash)
	consider(tables && onePlace && len(s.spans) > 1, 12, s.trie)
	return best
}

func log2(n int) int { return bits.Len(uint(n - 1)) }

func (s *search) bounds() table.Range { return table.Range{Low: s.x.number.Low, High: s.x.number.High} }

func (s *search) test(exit ir.Exit, x *term, c uint32, yes, no *ir.Label) {
	if s.Reachable() {
		s.Branch(exit, s.compute(x), s.Const(c), yes, no)
	}
}

// linear tests ascending spans in turn, for a value that is known to be within bounds.
func (s *search) linear(spans []span, bounds table.Range) {
	for _, sp := range spans {
		place := &s.places[sp.place]
		if sp.Low == sp.High && sp.Range != bounds {
			s.test(ir.IfEqual, s.x, sp.Low, place, nil)
			continue
		}
		if sp.Low > bounds.Low {
			s.test(ir.IfGreater, s.x, sp.Low-1, nil, s.miss)
		}
		if sp.High >= bounds.High {
			s.Jump(place)
			return
		}
		s.test(ir.IfGreater, s.x, sp.High, nil, place)
		bounds.Low = sp.High + 1
	}
	s.Jump(s.miss)
}

func (s *search) binary(spans []span, bounds table.Range) {
	if len(spans) <= 2 {
		s.linear(spans, bounds)
		return
	}
	var upper ir.Label
	half := len(spans) / 2
	pivot := spans[half-1].High
	s.test(ir.IfGreater, s.x, pivot, &upper, nil)
	s.binary(spans[:half], table.Range{Low: bounds.Low, High: min(pivot, bounds.High)})
	s.Bind(&upper)
	s.binary(spans[half:], table.Range{Low: max(pivot+1, bounds.Low), High: bounds.High})
}

func (s *search) lookUp(words []uint32, index *term) *term {
	s.old.Tables = append(s.old.Tables, words)
	return s.intern(shape{op: ir.Table, imm: uint32(len(s.old.Tables) - 1), x: index})
}

func (s *search) bitmap() {
	low, high := s.spans[0].Low, s.spans[len(s.spans)-1].High
	if s.x.number.High < maxBitmapBits && high-low >= 32 { // a bit for every value saves a test
		low, high = 0, s.x.number.High
	}
	words := make([]uint32, (high-low)/32+1)
	for _, sp := range s.spans {
		for bit := sp.Low - low; bit <= high-low && bit <= sp.High-low; bit++ {
			words[bit/32] |= 1 << (bit % 32)
		}
	}
	bit := s.withConst(ir.Sub, s.x, low)
	if bit.number.High > high-low {
		s.test(ir.IfGreater, bit, high-low, s.miss, nil)
	}
	word := s.constant(words[0])
	if len(words) > 1 {
		word = s.lookUp(words, s.withConst(ir.Shr, bit, 5))
	}
	s.test(ir.IfAnyBit, s.simplify(shape{op: ir.Shr, x: word, y: s.withConst(ir.And, bit, 31)}), 1, &s.places[0], s.miss)
}

func (s *search) hash() {
	keys := make([]uint32, len(s.spans))
	for i, sp := range s.spans {
		keys[i] = sp.Low
	}
	h := table.NewHash(keys)
	scatter := func(by table.Scatter) *term {
		return s.withConst(ir.Shr, s.withConst(ir.Mul, s.x, by.Factor), by.Shift)
	}
	slot := scatter(h.Slot)
	if h.Nudges != nil {
		nudged := s.simplify(shape{op: ir.Xor, x: slot, y: s.lookUp(h.Nudges, scatter(h.Bucket))})
		slot = s.withConst(ir.And, nudged, uint32(len(h.Keys)-1)) // changes nothing, but shows the bound
	}
	s.Branch(ir.IfEqual, s.compute(s.lookUp(h.Keys, slot)), s.compute(s.x), nil, s.miss)
	if len(s.places) == 1 {
		s.Jump(&s.places[0])
		return
	}
	placeOf, places := make([]uint32, len(h.Keys)), make([]span, len(s.places))
	for _, sp := range s.spans {
		placeOf[h.SlotOf(sp.Low)] = uint32(sp.place)
	}
	for i := range places {
		places[i] = span{table.Range{Low: uint32(i), High: uint32(i)}, i}
	}
	dispatch := *s
	dispatch.x = s.lookUp(placeOf, slot)
	dispatch.binary(places, table.Range{High: uint32(len(places) - 1)})
}

func (s *search) trie() {
	address := func(n uint32) netip.Addr { return netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, n))) }
	var prefixes []netip.Prefix
	for _, sp := range s.spans {
		prefixes = netipx.IPRangeFrom(address(sp.Low), address(sp.High)).AppendPrefixes(prefixes)
	}
	s.old.Sets = append(s.old.Sets, table.NewPrefixes(prefixes))
	s.test(ir.IfEqual, s.intern(shape{op: ir.InSet32, imm: uint32(len(s.old.Sets) - 1), x: s.x}), 0, s.miss, &s.places[0])
}
