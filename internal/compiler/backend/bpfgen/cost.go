package bpfgen

import (
	"cmp"
	"slices"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/compiler/verify"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/packet"
)

// The bound on the cost of a packet is the longest path through the IR, where each block weighs as much as the longest path
// through its code. The code alone would not do, since it hides which piece follows which.

// CostFrame is the length of the longest frame that a Cost covers.
const CostFrame = 1514

// A Cost bounds the instructions that a program executes for a frame, with bpfasm.Charge for its helpers.
type Cost struct {
	Instructions int
	// Parts add up to Instructions. The largest comes first.
	Parts []Part
}

// A Part is the share of one kind of work in the costliest path.
type Part struct {
	Kind PartKind
	// List names the patterns of InPatterns.
	List         string
	Instructions int
}

// A PartKind is a kind of work.
type PartKind string

// The kinds.
const (
	InRules      PartKind = "rules" // with the dissector, the classifiers and the counters
	InSets       PartKind = "sets"
	InPatterns   PartKind = "patterns"
	InLimits     PartKind = "limits"  // with bans
	InSockets    PartKind = "sockets" // with SYN cookies
	InChallenges PartKind = "challenges"
	// Idle is the kind of a service that is taken not to be called.
	Idle PartKind = ""
)

// Bound generates a program, whose hook must be linear, and returns only its cost.
func Bound(safe verify.Safe, options Options, kindOf func(ir.Service) PartKind) (Cost, error) {
	g, err := generate(safe, options)
	if err != nil {
		return Cost{}, err
	}
	return g.cost(kindOf), nil
}

// A ledger notes where the generator has put the code of each thing.
type ledger struct {
	blocks   [][]entry                // by ID
	entering map[*piece][]bpfasm.Span // what runs between a block of another function and the first of a piece
	always   int                      // instructions of main that are neither, and may run for any packet
}

// An entry is the code of a value that is a Part of its own, or else what lies between such values.
type entry struct {
	bpfasm.Span
	value *ir.Value
}

func isPart(v *ir.Value) bool {
	return v.Op == ir.Scan || v.Op == ir.Call || v.Op == ir.InSet32 || v.Op == ir.InSet128
}

// note enters the code of a block since its last entry.
func (f *function) note(b *ir.Block, v *ir.Value) {
	f.ledger.blocks[b.ID] = append(f.ledger.blocks[b.ID], entry{f.Since(f.noted), v})
	f.noted = f.Size()
}

// exitSize is the most that leaving a piece adds to the code of a block: see writeExits and finish.
const exitSize = 4

func (g *generator) cost(kindOf func(ir.Service) PartKind) Cost {
	meter := g.object.NewMeter(CostFrame)
	scans, entering := map[uint32]int{}, map[*piece]int{}
	for p, spans := range g.ledger.entering {
		for _, span := range spans {
			entering[p] += meter.Own(span)
		}
	}
	price := func(e entry) Part {
		switch v := e.value; {
		case v == nil:
			return Part{InRules, "", meter.Cost(e.Span)}
		case v.Op == ir.Scan:
			if scans[v.Imm] == 0 {
				scans[v.Imm] = g.scanners.Cost(meter, int(v.Imm), CostFrame-packet.EtherSize-packet.IPv4Size)
			}
			return Part{InPatterns, g.f.DatabaseNames[v.Imm], meter.Own(e.Span) + scans[v.Imm]}
		case v.Op != ir.Call:
			return Part{InSets, "", meter.Cost(e.Span)}
		case kindOf(g.f.Services[v.Imm]) == Idle:
			return Part{InRules, "", 0}
		default:
			return Part{kindOf(g.f.Services[v.Imm]), "", meter.Cost(e.Span)}
		}
	}

	onward, next := make([]int, len(g.f.Blocks)), make([]*ir.Block, len(g.f.Blocks))
	for _, b := range slices.Backward(g.f.Blocks) {
		for _, succ := range b.Succs {
			rest := onward[succ.Block.ID]
			if !g.layout.direct(b, succ.Block) {
				rest += exitSize + entering[g.layout.of(succ.Block)]
			}
			if rest >= onward[b.ID] {
				onward[b.ID], next[b.ID] = rest, succ.Block
			}
		}
		for _, e := range g.ledger.blocks[b.ID] {
			onward[b.ID] += price(e).Instructions
		}
	}

	total := g.ledger.always + exitSize + onward[0]
	shares := map[Part]int{{Kind: InRules}: total}
	for b := g.f.Blocks[0]; b != nil; b = next[b.ID] {
		for _, e := range g.ledger.blocks[b.ID] {
			part := price(e)
			shares[Part{Kind: part.Kind, List: part.List}] += part.Instructions
			shares[Part{Kind: InRules}] -= part.Instructions
		}
	}
	return Cost{total, largestFirst(shares)}
}

func largestFirst(shares map[Part]int) (parts []Part) {
	for part, share := range shares {
		parts = append(parts, Part{part.Kind, part.List, share})
	}
	slices.SortFunc(parts, func(x, y Part) int {
		return cmp.Or(cmp.Compare(y.Instructions, x.Instructions), cmp.Compare(x.Kind, y.Kind), cmp.Compare(x.List, y.List))
	})
	return parts
}
