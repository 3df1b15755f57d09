package prefilter

import (
	"math"

	"github.com/baleen-xdp/baleen/internal/regex/nfa"
	"github.com/baleen-xdp/baleen/internal/regex/syntax"
)

// A Gate rules out most payloads for a whole list whose patterns hold long runs of classes, such as [0-9a-f]{32}.
// No short gram of those is rare, but several pairs in a row are. It reads a pair in every Stride. At whatever offset it
// begins, a match holds Depth such pairs in a row that fit one of the Chains.
type Gate struct {
	Stride, Depth int
	// Chains has two sets for each pair. There are at most GateBits pairs in all.
	Chains []Factor
}

// GateBits lets one byte tell which pairs of the chains a probe fits.
const GateBits = 8

const (
	minGateStride = 3
	// mostInGate bounds the positions of a list. The chains of a longer one would fit anything.
	mostInGate    = 512
	gateProbeCost = 0.55
	// gatedLength is the payload for which a gate is chosen, and clustering is how much likelier a pair is after one like it.
	gatedLength, clustering = 1000, 2
)

// NewGate returns nil unless a gate saves a good part of what the prefilters cost, with so many searches that read every byte.
func NewGate(patterns []Pattern, filters []*Filter, searches int) (best *Gate) {
	ungated, positions := unfilteredCost*float64(searches), 0
	for _, f := range filters {
		ungated += f.cost() + hitCost*float64(len(f.Entries))/MaxMarks/float64(f.Stride)
	}
	for _, pattern := range patterns {
		positions += len(pattern.Graph.Next)
	}
	if positions > mostInGate {
		return nil
	}
	m, lowest := &model{sets: map[syntax.ByteSet]setStats{}}, ungated*2/3
	for _, depth := range [...]int{2, 3, 4, GateBits} {
		for stride := minGateStride; depth*stride < maxFactor; stride++ {
			probing := filterCost + gateProbeCost/float64(stride)
			if probing >= lowest {
				continue
			}
			g := &Gate{Stride: stride, Depth: depth}
			if !g.cover(m, patterns) {
				break
			}
			alarms := 0.0
			for _, chain := range g.Chains {
				alarms += m.chance(chain) * math.Pow(clustering, float64(depth-1)) * gatedLength / float64(stride)
			}
			if cost := probing + min(alarms, 1)*ungated; cost < lowest {
				best, lowest = g, cost
			}
		}
	}
	return best
}

// cover adds the rarest factors of each pattern, and reports whether all have factors that are long enough.
func (g *Gate) cover(m *model, patterns []Pattern) bool {
	var factor Factor
	for _, pattern := range patterns {
		cut, total := pattern.Outline.Cut(nil, func(p nfa.Position) float64 {
			if factor = factorAt(pattern.Graph, p, factor[:0]); len(factor) <= g.Depth*g.Stride {
				return math.Inf(1)
			}
			return m.chance(factor[:g.Depth*g.Stride+1])
		})
		if math.IsInf(total, 1) {
			return false
		}
		for _, p := range cut {
			factor = factorAt(pattern.Graph, p, factor[:0])
			for offset := range g.Stride {
				var chain Factor
				for pair := range g.Depth {
					chain = append(chain, factor[offset+pair*g.Stride:][:2]...)
				}
				g.add(m, chain)
			}
		}
	}
	return true
}

// add joins the two chains that lose least by it, if there is no room for one more.
func (g *Gate) add(m *model, chain Factor) {
	if g.Chains = append(g.Chains, chain); len(g.Chains)*g.Depth <= GateBits {
		return
	}
	var joined Factor
	var first, second int
	least := math.Inf(1)
	for i, a := range g.Chains {
		for j, b := range g.Chains[:i] {
			both := make(Factor, len(a))
			for n := range both {
				both[n] = a[n].Union(b[n])
			}
			if loss := m.chance(both) - m.chance(a) - m.chance(b); loss < least {
				joined, first, second, least = both, j, i, loss
			}
		}
	}
	last := len(g.Chains) - 1
	g.Chains[first], g.Chains[second] = joined, g.Chains[last]
	g.Chains = g.Chains[:last]
}

func (m *model) chance(sets Factor) float64 {
	chance := 1.0
	for _, set := range sets {
		chance *= m.stats(set).chance
	}
	return chance
}
