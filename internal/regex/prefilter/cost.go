package prefilter

import (
	"math"
	"slices"

	"github.com/baleen-xdp/baleen/internal/regex/nfa"
	"github.com/baleen-xdp/baleen/internal/regex/syntax"
)

// Rough costs in nanoseconds. They only rank the choices: every choice finds the same matches.
const (
	hitCost     = 42
	confirmCost = 40

	// These are for each byte of payload.
	filterCost     = 0.03 // setting up one more prefilter, spread over a short payload
	unfilteredCost = 1.7
	weakGuardCost  = 0.003
	// terminatorCost is the most for the last byte or two of an anchored pattern. However common, they end its search.
	terminatorCost = 0.5
)

// probeCosts go by the size of the gram.
var probeCosts = [...]float64{2: 0.42, 3: 0.52, 4: 0.75}

// maxGrams bounds the entries of one factor.
const maxGrams = 4096

var shapes = func() (all [27]Shape) {
	for i, stride := range [...]int{1, 2, 3, 4, 5, 6, 8, 12, MaxStride} {
		for j, gram := range [...]int{4, 3, 2} {
			all[3*i+j] = Shape{gram, stride}
		}
	}
	return all
}()

// prices holds a cost per byte of payload for each of shapes.
type prices [len(shapes)]float32

func (s Shape) cost() float64 {
	return filterCost + probeCosts[s.Gram]/float64(s.Stride)
}

// frequency guesses how often each byte occurs in traffic, which mixes text, binary fields and noise.
var frequency = func() (f [256]float64) {
	spread := func(bytes string, share float64) {
		for i := range len(bytes) {
			f[bytes[i]] += share / float64(len(bytes))
		}
	}
	for b := range f {
		f[b] = 0.2 / 256
	}
	spread("etaoinsr", 0.26)
	spread("lhdcump", 0.11)
	spread("fgwybvk", 0.05)
	spread("xjqz", 0.008)
	spread("ABCDEFGHIJKLMNOPQRSTUVWXYZ", 0.072)
	spread("0123456789", 0.08)
	spread(" \x00", 0.13)
	spread("./-:,=\"\r\n\x01\xff", 0.07)
	spread(";()_&<>", 0.02)
	return f
}()

// A model estimates what factors cost, for one database.
type model struct {
	// sharers counts the patterns that hold each three literal bytes.
	// What many patterns have in common is likely to be common in their traffic too.
	sharers map[trigram]int
	sets    map[syntax.ByteSet]setStats
}

type trigram [3]byte

type setStats struct {
	chance       float64
	size, folded float64
}

func trigramOf(sets []syntax.ByteSet) (t trigram, literal bool) {
	for i := range t {
		if i == len(sets) || !isLiteral(sets[i]) {
			return t, false
		}
		t[i] = sets[i].Min() &^ caseBit
	}
	return t, true
}

func newModel(patterns []Pattern) *model {
	m := &model{sharers: map[trigram]int{}, sets: map[syntax.ByteSet]setStats{}}
	seen := map[trigram]bool{}
	for _, pattern := range patterns {
		clear(seen)
		for p := range pattern.Graph.Bytes {
			if t, literal := trigramOf(pattern.Graph.Bytes[p:]); literal && !seen[t] {
				seen[t] = true
				m.sharers[t]++
			}
		}
	}
	return m
}

func (m *model) stats(set syntax.ByteSet) setStats {
	stats, known := m.sets[set]
	if !known {
		stats = setStats{size: float64(set.Len()), folded: float64(folded(set).Len())}
		for b := range set.All() {
			stats.chance += frequency[b]
		}
		m.sets[set] = stats
	}
	return stats
}

// price returns, for each position, the cost of the false alarms that its factor would raise.
func (m *model) price(pattern Pattern) []prices {
	g := pattern.Graph
	all, weak := make([]prices, g.Accept()), weaklyGuarded(g)
	var factor, previous Factor
	rowEnd := nfa.Start // up to here, each position from p-1 on leads only to the next, which reads the same
	for p := nfa.Start + 1; p < g.Accept(); p++ {
		for rowEnd = max(rowEnd, p-1); continuesRow(g, rowEnd); {
			rowEnd++
		}
		if rowEnd-p >= maxFactor && weak[p] == weak[p-1] {
			all[p] = all[p-1]
			continue
		}
		factor, previous = pattern.factorAt(p, previous[:0]), factor
		if slices.Equal(factor, previous) && weak[p] == weak[p-1] { // as all through a large repeat
			all[p] = all[p-1]
			continue
		}
		extra := 0.0
		if weak[p] {
			extra = weakGuardCost
		}
		all[p] = m.priceFactor(factor, extra)
		if pattern.Head != nil && len(factor) == 2 && factor[1].Len() <= 3 {
			all[p].capAt(terminatorCost)
		}
	}
	for p := range all {
		if pattern.Head != nil && pattern.Head[p] {
			all[p] = m.priceFactor(nil, 0)
		}
	}
	return all
}

func (p *prices) capAt(most float32) {
	for i, price := range p {
		if !math.IsInf(float64(price), 1) {
			p[i] = min(price, most)
		}
	}
}

func continuesRow(g *nfa.Graph, p nfa.Position) bool {
	return p != nfa.Start && p+1 < g.Accept() && len(g.Next[p]) == 1 && g.Next[p][0].To == p+1 && g.Bytes[p] == g.Bytes[p+1]
}

func (m *model) priceFactor(factor Factor, extra float64) (price prices) {
	const sharedChance = 2e-6 // that a gram occurs at a given place, for each other pattern that holds it
	var stats [maxFactor]setStats
	var shared [maxFactor]float64
	whole := 1.0
	for i, set := range factor {
		if i > 0 && set == factor[i-1] {
			stats[i] = stats[i-1]
		} else {
			stats[i] = m.stats(set)
		}
		whole *= stats[i].chance
		if t, literal := trigramOf(factor[i:]); literal {
			shared[i] = sharedChance * float64(max(m.sharers[t]-1, 0))
		}
	}
	// By the size of the gram: sums over the grams that start before offset done.
	var sums [5]struct {
		done        int
		hits, grams float64
	}
	for i, shape := range shapes {
		price[i] = float32(math.Inf(1))
		if shape.Span() > len(factor) {
			continue
		}
		sum := &sums[shape.Gram]
		for ; sum.done < shape.Stride; sum.done++ {
			chance, grams := shape.odds(stats[sum.done:])
			common := shared[sum.done]
			if shape.Gram == 4 {
				common = min(common, shared[sum.done+1])
			}
			if n := sum.done; n == 0 || !slices.Equal(factor[n-1:][:shape.Gram], factor[n:][:shape.Gram]) { // in a run, one hit serves all
				sum.hits += chance + common
			}
			sum.grams += grams
		}
		if sum.grams <= maxGrams {
			price[i] = float32(extra + confirmCost*whole + hitCost*sum.hits/float64(shape.Stride))
		}
	}
	return price
}

// odds returns the chance that a probe hits the gram at the start of sets, and how many entries it takes.
func (s Shape) odds(sets []setStats) (chance, grams float64) {
	chance, grams = 1, 1
	for _, set := range sets[:s.Gram] {
		if chance *= set.chance; s.Hashed() {
			grams *= set.folded
		} else {
			grams *= set.size
		}
	}
	// Bytes of real text are far from independent, and the longer the gram the more that tells.
	chance = min(chance*float64(s.Gram-1), 1)
	if !s.Hashed() && min(sets[0].size, sets[1].size) > 8 { // classes come in runs, and a screen tells little about them
		chance = min(16*chance, 1)
	}
	if s.Hashed() {
		chance += grams / (1 << maxMarkBits)
	}
	return chance, grams
}
