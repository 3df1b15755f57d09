// Package interp runs IR as it stands. It is the reference against which every other engine is tested.
package interp

import (
	"encoding/binary"

	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/ir/table"
	"github.com/baleen-xdp/baleen/internal/regex"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// A Machine runs one function, on one goroutine at a time.
type Machine struct {
	// Tallies holds the function's counters.
	Tallies []verdict.Tally
	// Host must be set if the function has services.
	Host ir.Host

	f        *ir.Func
	values   []uint32 // by ID
	matchers []*regex.Matcher

	length, wireLength uint32
	args               [table.MaxKeyWords]uint32
}

// New returns a machine whose counters are 0.
func New(f *ir.Func) *Machine {
	m := &Machine{f: f, values: make([]uint32, f.NumValues), Tallies: make([]verdict.Tally, f.Counters)}
	for _, db := range f.Databases {
		m.matchers = append(m.matchers, db.NewMatcher())
	}
	return m
}

// Run returns the function's result for a packet. It allocates nothing.
func (m *Machine) Run(packet []byte, wireLength uint32) uint32 {
	m.length, m.wireLength = uint32(len(packet)), wireLength
	for b := m.f.Blocks[0]; ; {
		for _, v := range b.Values {
			m.values[v.ID] = m.compute(v, packet)
		}
		if b.Exit == ir.Return {
			return m.read(b.X)
		}
		edge := b.Succs[0]
		if b.Exit != ir.Jump && !b.Exit.Holds(m.read(b.X), m.read(b.Y)) {
			edge = b.Succs[1]
		}
		b = edge.Block
		// With no loops, no phi reads another of its block, so they can be set one by one.
		for _, phi := range b.Phis {
			m.values[phi.ID] = m.read(phi.Args[edge.Index])
		}
	}
}

func (m *Machine) read(v *ir.Value) uint32 {
	switch v.Op {
	case ir.Const:
		return v.Imm
	case ir.Length:
		return m.length
	case ir.WireLength:
		return m.wireLength
	default:
		return m.values[v.ID]
	}
}

func (m *Machine) compute(v *ir.Value, packet []byte) uint32 {
	if v.Op == ir.Classify || v.Op == ir.Call {
		args := m.args[:len(v.Args)]
		for i, arg := range v.Args {
			args[i] = m.read(arg)
		}
		if v.Op == ir.Call {
			return m.Host(m.f.Services[v.Imm], args, packet)
		}
		return m.f.Classifiers[v.Imm].First(args, packet)
	}
	x := m.read(v.Args[0])
	switch v.Op {
	case ir.Load8:
		return uint32(packet[x+v.Imm])
	case ir.Load16:
		return uint32(binary.BigEndian.Uint16(packet[x+v.Imm:]))
	case ir.Load32:
		return binary.BigEndian.Uint32(packet[x+v.Imm:])
	case ir.Flag:
		return 0
	case ir.Table:
		return m.f.Tables[v.Imm][x]
	case ir.InSet32:
		return number(m.f.Sets[v.Imm].Contains32(x))
	case ir.InSet128:
		return number(m.f.Sets[v.Imm].Contains128(packet[x:]))
	case ir.Scan:
		return number(m.matchers[v.Imm].Match(packet[x:m.read(v.Args[1]):m.length]))
	case ir.Count:
		m.Tallies[x].Add(verdict.Tally{Packets: 1, Bytes: uint64(m.length)})
		return 0
	default:
		return v.Op.Eval(x, m.read(v.Args[1]))
	}
}

func number(truth bool) uint32 {
	if truth {
		return 1
	}
	return 0
}
