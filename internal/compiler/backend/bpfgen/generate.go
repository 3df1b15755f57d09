// Package bpfgen turns IR into an XDP program that the verifier of Linux 6.1 accepts.
package bpfgen

import (
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/cpu"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/compiler/backend/bpfgen/scanner"
	"github.com/baleen-xdp/baleen/internal/compiler/backend/byteorder"
	"github.com/baleen-xdp/baleen/internal/compiler/backend/regalloc"
	"github.com/baleen-xdp/baleen/internal/compiler/verify"
	"github.com/baleen-xdp/baleen/internal/ir"
)

// Options adapts a program to its use.
type Options struct {
	Hook bpfasm.Hook
	// ResultMask, unless it is 0, selects the bits of the function's result that are an XDP action, which the
	// program returns as its hook spells it.
	ResultMask uint32
	// CountMatches adds bpfasm.MatchesMap.
	CountMatches bool
	// CPUs is as in bpfasm.Builder.
	CPUs int
	// Service adds the function that provides a service, as service.Target.Provide does.
	Service func(*bpfasm.Builder, ir.Service) *bpfasm.Func
}

// The registers' jobs. R0 and R1 are scratch, R7 and R8 bound the packet, and R2 to R4 and R6 hold values.
const (
	regPointer = asm.R5 // the packet at a variable offset
	regFrame   = asm.R9 // in an outlined piece; in main it holds values
)

// Every function's stack. Below this, main has the frame: the slots of all values that live in memory, one for the result,
// and the key for a classifier.
const (
	contextAt    = bpfasm.ContextAt
	counterKeyAt = -12
	lengthAt     = -16
	ownStack     = 16

	slotSize = 4
	wordSize = 8
	// maxFrameSize leaves room for an outlined piece, and more than half of the 512 bytes for the scanner.
	maxFrameSize = 176
)

// MaxRuleInstructions leaves the verifier, which stops after a million steps, room to pass twice over the rules.
const MaxRuleInstructions = 450_000

type generator struct {
	// In a leaf, which calls nothing, R3 and R4 bound the packet instead. It then needs no stack, and seldom saves a register.
	leaf          bool
	data, dataEnd asm.Register

	f           *ir.Func
	options     Options
	object      *bpfasm.Builder
	layout      *layout
	homes       *regalloc.Allocation
	scanners    *scanner.Set
	sets        []bpfasm.Table
	tables      []bpfasm.Table
	classifiers *classifiers
	services    []*bpfasm.Func
	counters    bpfasm.Tallies
	countFlat   *bpfasm.Func // nil unless the counters are a plain array
	checked     []checked    // by block, on entry
	unswapped   byteorder.Unswapped
	size        int
	ledger      ledger
}

// Generate returns the program, under bpfasm.ProgramName, and its maps.
func Generate(safe verify.Safe, options Options) (*ebpf.CollectionSpec, error) {
	g, err := generate(safe, options)
	if err != nil {
		return nil, err
	}
	return g.object.Build()
}

func generate(safe verify.Safe, options Options) (*generator, error) {
	f := safe.Func()
	g := &generator{f: f, options: options, object: bpfasm.New(), layout: cut(f, options.Hook.Linear()), checked: make([]checked, len(f.Blocks))}
	g.ledger = ledger{blocks: make([][]entry, len(f.Blocks)), entering: map[*piece][]bpfasm.Span{}}
	g.object.Hook, g.object.CPUs, g.data, g.dataEnd = options.Hook, options.CPUs, asm.R7, asm.R8
	if g.leaf = g.callsNothing(); g.leaf {
		g.data, g.dataEnd = asm.R3, asm.R4
	}
	g.homes, g.unswapped = regalloc.Allocate(f, g.machine()), byteorder.FindUnswapped(f)
	if cpu.IsBigEndian { // no load is swapped, so no constant must be
		g.unswapped = byteorder.Unswapped{}
	}
	g.classifiers = newClassifiers(g.object, f.Classifiers)
	if maxSlots := 2*g.maxFrameWords() - 1; g.homes.Slots > maxSlots {
		return nil, &bpfasm.LimitError{What: "values on the stack at once", Need: g.homes.Slots, Limit: maxSlots}
	}
	newScanners := scanner.New
	if options.CountMatches {
		newScanners = scanner.NewCounting
	}
	var err error
	if g.scanners, err = newScanners(g.object, f.Databases); err != nil {
		return nil, err
	}
	for _, set := range f.Sets {
		g.sets = append(g.sets, g.object.AddTable(setBytes(set)))
	}
	for _, words := range f.Tables {
		g.tables = append(g.tables, g.object.AddTable(wordBytes(words)))
	}
	for _, service := range f.Services {
		g.services = append(g.services, options.Service(g.object, service))
	}
	if f.Counters > 0 {
		g.counters = g.object.AddTallies(bpfasm.CountersMap, f.Counters)
	}
	if g.counters.Flat() {
		g.countFlat = g.flatCounting()
	}
	g.main()
	if g.size > MaxRuleInstructions {
		return nil, &bpfasm.LimitError{What: "instructions for its rules", Need: g.size, Limit: MaxRuleInstructions}
	}
	return g, nil
}

func (g *generator) machine() regalloc.Machine {
	inMain, outlined := []int{int(asm.R6), int(regFrame)}, []int{int(asm.R6)}
	var volatile []int // none where any load may call a helper
	if g.leaf {
		volatile, inMain = []int{int(asm.R2)}, append(inMain, int(asm.R7), int(asm.R8))
	} else if g.linear() {
		volatile = []int{int(asm.R2), int(asm.R3), int(asm.R4)}
	}
	return regalloc.Machine{
		Volatile: volatile,
		Clobbers: clobbers,
		Preserved: func(b *ir.Block) []int {
			if g.layout.of(b).outlined {
				return outlined
			}
			return inMain
		},
		InMemory: g.layout.inMemory,
	}
}

func (g *generator) callsNothing() bool {
	return g.linear() && len(g.layout.pieces) == 1 && g.options.ResultMask == 0 &&
		!slices.ContainsFunc(g.f.Blocks, func(b *ir.Block) bool { return slices.ContainsFunc(b.Values, clobbers) })
}

// clobbers reports whether the code of a value is free to use R0 to R5.
func clobbers(v *ir.Value) bool {
	return v.Op.IsPinned() || v.Op == ir.Scan || v.Op == ir.InSet32 || v.Op == ir.InSet128
}

func (g *generator) frameSize() int {
	return min(g.homes.Slots+1, g.maxFrameWords())*wordSize + g.keySize()
}

// keySize is the room at the end of the frame for a classifier's key, and for copies from a packet's later buffers.
func (g *generator) keySize() int {
	size := g.classifiers.keySize
	if !g.linear() {
		size = maxKeySize
	}
	return (size + wordSize - 1) / wordSize * wordSize
}

func (g *generator) maxFrameWords() int { return (maxFrameSize - g.keySize()) / wordSize }

func (g *generator) resultSlot() regalloc.Home {
	return regalloc.Home{Kind: regalloc.Slot, Index: g.homes.Slots}
}
