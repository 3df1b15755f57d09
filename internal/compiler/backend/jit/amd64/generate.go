package amd64

import (
	"errors"
	"math"
	"slices"

	"github.com/baleen-xdp/baleen/internal/compiler/backend/byteorder"
	"github.com/baleen-xdp/baleen/internal/compiler/backend/jit/amd64/x86"
	"github.com/baleen-xdp/baleen/internal/compiler/backend/regalloc"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/ir/table"
)

// The arguments stay in the registers in which Go passes them. CX, DX and regSpare are scratch.
// SP, BP and R14 belong to Go, and are never written.
const (
	regPacket     = x86.AX
	regLength     = x86.BX
	regWireLength = x86.DI
	regFrame      = x86.SI
	regSpare      = x86.R15
	regResult     = x86.AX
)

// The registers that hold values.
var (
	volatile  = []int{int(x86.R8), int(x86.R9), int(x86.R10), int(x86.R11)}
	preserved = []int{int(x86.R12), int(x86.R13)}
)

// A frameHeader starts a machine's frame. The slots follow it, and then the tallies.
type frameHeader struct {
	// request is 0, or 1 more than the index of the request for which the code has left.
	request uint32
	// args holds a classifier's key, or a request's arguments and then its answer.
	args  [table.MaxKeyWords]uint32
	saved [2]uint32 // the preserved registers
}

// Offsets and sizes in the frame.
const (
	slotSize  = 4
	tallySize = 16
	requestAt = 0
	argsAt    = requestAt + slotSize
	savedAt   = argsAt + slotSize*table.MaxKeyWords
	slotsAt   = savedAt + slotSize*2
)

// redZone is how much of the stack below SP holds the slots of code without a frame. Go leaves several times that
// for a callee that does not check the stack, and handles signals on another.
const redZone = 128

// A request is a value that Go computes.
type request struct {
	op     ir.Op
	imm    uint32
	args   int
	resume x86.Label
}

// An object is generated code, which starts at its first byte.
type object struct {
	*x86.Image
	requests  []request
	framed    bool
	talliesAt int
}

type generator struct {
	x86.Assembler
	object
	f         *ir.Func
	homes     *regalloc.Allocation
	uses      []int // by value
	unswapped byteorder.Unswapped
	readable  []uint64 // by block
	data      map[dataKey]x86.Data

	firstBlock x86.Label
	returns    map[uint32]x86.Label
	outOfLine  []func()
	// settled is set among the final tests: it is what regSpare holds once one of them would have returned.
	settled *ir.Value
}

func generate(f *ir.Func) (*object, error) {
	g := &generator{
		f: f, uses: make([]int, f.NumValues), unswapped: byteorder.FindUnswapped(f), readable: findReadable(f),
		data: map[dataKey]x86.Data{}, returns: map[uint32]x86.Label{},
	}
	g.homes = regalloc.Allocate(f, regalloc.Machine{
		Volatile:  volatile,
		Clobbers:  clobbers,
		Preserved: func(*ir.Block) []int { return preserved },
		InMemory: func(life regalloc.Life) bool {
			g.uses[life.Value.ID] = life.Uses
			return false
		},
	})
	g.framed = g.homes.Slots*slotSize > redZone || slices.ContainsFunc(f.Blocks, func(b *ir.Block) bool {
		return slices.ContainsFunc(b.Values, needsFrame)
	})
	g.talliesAt = (slotsAt + g.homes.Slots*slotSize + tallySize - 1) &^ (tallySize - 1)
	g.blocks()
	if g.MaxSize()+int64(g.talliesAt)+int64(f.Counters)*tallySize > math.MaxInt32 {
		return nil, errors.New("native code and its tables would exceed 2 GiB")
	}
	o := g.object
	o.Image = g.Link()
	return &o, nil
}

// clobbers reports whether the code of a value is free to use the volatile registers.
func clobbers(v *ir.Value) bool {
	return v.Op == ir.InSet32 || v.Op == ir.InSet128 || v.Op == ir.Classify || v.Op == ir.Scan || v.Op == ir.Call
}

func needsFrame(v *ir.Value) bool { return v.Op.IsPinned() || v.Op == ir.Scan }

func inFrame(offset int) x86.Mem { return x86.Mem{Base: regFrame, Offset: int32(offset)} }

func (g *generator) at(home regalloc.Home) x86.Operand {
	switch {
	case home.Kind == regalloc.Register:
		return x86.Reg(home.Index)
	case g.framed:
		return inFrame(slotsAt + slotSize*home.Index)
	default:
		return x86.Mem{Base: x86.SP, Offset: int32(slotSize*home.Index - redZone)}
	}
}

// operand returns where a value is. A constant is put into scratch.
func (g *generator) operand(v *ir.Value, scratch x86.Reg) x86.Operand {
	switch v.Op {
	case ir.Const:
		g.Set(scratch, v.Imm)
		return scratch
	case ir.Length:
		return regLength
	case ir.WireLength:
		return regWireLength
	default:
		return g.at(g.homes.Home(v))
	}
}

// register returns a register that holds a value and whose upper half is 0, which is not so of the arguments.
func (g *generator) register(v *ir.Value, scratch x86.Reg) x86.Reg {
	if home := g.homes.Home(v); home.Kind == regalloc.Register {
		return x86.Reg(home.Index)
	}
	g.copyTo(scratch, v)
	return scratch
}

func (g *generator) copyTo(to x86.Operand, v *ir.Value) {
	if v.IsConst() {
		g.Set(to, v.Imm)
	} else {
		g.move(to, g.operand(v, x86.CX))
	}
}

// move goes through CX if both ends are in memory.
func (g *generator) move(to, from x86.Operand) {
	toReg, toIsReg := to.(x86.Reg)
	fromReg, fromIsReg := from.(x86.Reg)
	switch {
	case to == from:
	case toIsReg:
		g.Do(x86.W32, x86.Mov, toReg, from)
	case fromIsReg:
		g.Store(to, fromReg)
	default:
		g.move(x86.CX, from)
		g.move(to, x86.CX)
	}
}
