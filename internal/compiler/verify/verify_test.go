package verify_test

import (
	"math"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/compiler/backend/interp"
	"github.com/baleen-xdp/baleen/internal/compiler/lower"
	"github.com/baleen-xdp/baleen/internal/compiler/opt"
	"github.com/baleen-xdp/baleen/internal/compiler/verify"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/dev/testbed/gen"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/ir/irtest"
	"github.com/baleen-xdp/baleen/internal/ir/table"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/regex"
)

// A sketch writes a function that has made sure of four bytes.
type sketch struct {
	*ir.Builder
	short *ir.Label
}

func (s sketch) atMost(x, y *ir.Value)                { s.Branch(ir.IfGreater, x, y, s.short, nil) }
func (s sketch) plus(x *ir.Value, c uint32) *ir.Value { return s.WithConst(ir.Add, x, c) }
func (s sketch) byteAt(at uint32) *ir.Value           { return s.Value(ir.Load8, at, s.Const(0)) }

// either returns a phi of what two arms return.
func (s sketch) either(yes, no func() *ir.Value) *ir.Value {
	var other, done ir.Label
	v := s.NewVar(s.Const(0))
	s.Branch(ir.IfEqual, s.byteAt(3), s.Const(1), nil, &other)
	s.Set(v, yes())
	s.Jump(&done)
	s.Bind(&other)
	s.Set(v, no())
	s.Bind(&done)
	return s.Get(v)
}

func build(body func(sketch)) *ir.Func {
	s := sketch{ir.NewBuilder(&ir.Data{
		Counters: 256, Tables: [][]uint32{{1, 255}, {1, 256}}, Databases: []*regex.Database{{}},
		Sets:        []*table.Prefixes{table.NewPrefixes([]netip.Prefix{netip.MustParsePrefix("2001:db8::/32")})},
		Classifiers: []*table.Classifier{{Words: 3, Tail: 2}},
	}), new(ir.Label)}
	s.atMost(s.Const(4), s.Length())
	body(s)
	s.Return(s.Const(1))
	s.Bind(s.short)
	s.Return(s.Const(0))
	return s.Finish()
}

// Each function is safe if off is 0, and only just.
func TestRefusesWhatIsOffByOne(t *testing.T) {
	const past, zero, index = "past the packet", "divide by zero", "its index"
	for name, c := range map[string]struct {
		reason string
		body   func(s sketch, off uint32)
	}{
		"fixed load": {past, func(s sketch, off uint32) { s.Value(ir.Load16, 2+off, s.Const(0)) }},
		"variable load": {past, func(s sketch, off uint32) {
			s.atMost(s.plus(s.byteAt(0), 10), s.Length())
			s.Value(ir.Load32, 6+off, s.byteAt(0))
		}},
		"guard wraps": {past, func(s sketch, off uint32) {
			x := s.Value(ir.Load32, 0, s.Const(0))
			s.atMost(x, s.Const(math.MaxUint32-8+off))
			s.atMost(s.plus(x, 8), s.Length())
			s.Value(ir.Load8, 7, x)
		}},
		"from the end": {past, func(s sketch, off uint32) { s.Value(ir.Load8, 0, s.WithConst(ir.Sub, s.Length(), 4+off)) }},
		"wire length": {past, func(s sketch, off uint32) {
			s.atMost(s.Const(9), []*ir.Value{s.Length(), s.WireLength()}[off])
			s.byteAt(8)
		}},
		"one arm of a phi": {past, func(s sketch, off uint32) {
			arm := func(at, size uint32) func() *ir.Value {
				return func() *ir.Value { s.atMost(s.plus(s.byteAt(at), size), s.Length()); return s.byteAt(at) }
			}
			end := s.either(arm(0, 9), arm(1, 9-off))
			s.atMost(s.byteAt(2), end)
			s.Value(ir.Load8, 8, s.byteAt(2))
		}},
		"a phi that did not run": {past, func(s sketch, off uint32) {
			var skip ir.Label
			x := s.byteAt(0)
			if off == 1 {
				s.Branch(ir.IfEqual, x, s.Const(0), &skip, nil)
			}
			s.atMost(s.Const(300), s.Length())
			s.atMost(x, s.either(s.Length, func() *ir.Value { return s.Const(200) }))
			s.Bind(&skip)
			s.Value(ir.Load8, 10, x)
		}},
		"address": {past, func(s sketch, off uint32) { s.atMost(s.Const(20), s.Length()); s.Value(ir.InSet128, 0, s.Const(4+off)) }},
		"key's tail": {past, func(s sketch, off uint32) {
			s.atMost(s.Const(9), s.Length())
			s.Value(ir.Classify, 0, s.Const(0), s.Const(1+off))
		}},
		"scan's end":   {past, func(s sketch, off uint32) { s.Value(ir.Scan, 0, s.Const(0), s.Const(4+off)) }},
		"scan's start": {"start after", func(s sketch, off uint32) { s.Value(ir.Scan, 0, s.Const(4+off), s.Length()) }},
		"divisor": {zero, func(s sketch, off uint32) {
			s.Branch(ir.IfEqual, s.byteAt(0), s.Const(7), s.short, nil)
			s.Value(ir.Mod, 0, s.Length(), s.WithConst(ir.Sub, s.byteAt(0), 7+off))
		}},
		"a different reason on each path": {zero, func(s sketch, off uint32) {
			s.either(
				func() *ir.Value { s.atMost(s.byteAt(0), s.Const(20)); return s.Const(0) },
				func() *ir.Value { s.atMost(s.Const(32-off), s.byteAt(0)); return s.Const(0) })
			s.Value(ir.Div, 0, s.Length(), s.WithConst(ir.Xor, s.byteAt(0), 31))
		}},
		"a path that a later test rules out": {past, func(s sketch, off uint32) {
			s.either(
				func() *ir.Value { s.atMost(s.Length(), s.Const(9+off)); return s.Const(0) },
				func() *ir.Value { s.atMost(s.Const(100), s.Length()); return s.Const(0) })
			s.atMost(s.Const(10), s.Length())
			s.byteAt(99)
		}},
		"bits in common with another number": {past, func(s sketch, off uint32) {
			s.Branch(ir.IfAnyBit, s.WithConst(ir.Or, s.byteAt(0), 128), s.WithConst(ir.Xor, s.Length(), 255), s.short, nil)
			s.byteAt(127 + off)
		}},
		"a quotient as divisor": {zero, func(s sketch, off uint32) {
			s.Branch(ir.IfEqual, s.byteAt(0), s.Const(7), s.short, nil)
			s.Value(ir.Mod, 0, s.Length(), s.Value(ir.Div, 0, s.Const(255-off), s.WithConst(ir.Xor, s.byteAt(0), 7)))
		}},
		"a mask that changes nothing": {zero, func(s sketch, off uint32) {
			s.atMost(s.Length(), s.Const(255+off))
			s.Value(ir.Div, 0, s.byteAt(0), s.WithConst(ir.And, s.Length(), 255))
		}},
		"table": {index, func(s sketch, off uint32) { s.Value(ir.Table, 0, s.WithConst(ir.Mod, s.byteAt(0), 2+off)) }},
		"counter": {index, func(s sketch, off uint32) {
			s.Value(ir.Count, 0, s.Value(ir.Table, off, s.WithConst(ir.And, s.byteAt(0), 1)))
		}},
		"no such table": {"#2 is nothing", func(s sketch, off uint32) { s.Value(ir.Table, 1+off, s.Const(0)) }},
		"set's family": {"#0 is nothing", func(s sketch, off uint32) {
			s.atMost(s.Const(16), s.Length())
			s.Value(ir.InSet128-ir.Op(off), 0, s.Const(0))
		}},
	} {
		if _, err := verify.Func(build(func(s sketch) { c.body(s, 0) })); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		if _, err := verify.Func(build(func(s sketch) { c.body(s, 1) })); err == nil || !strings.Contains(err.Error(), c.reason) {
			t.Errorf("%s, off by one: got %v, want %q", name, err, c.reason)
		}
	}
}

func TestRefusesBrokenForms(t *testing.T) {
	// b1 chooses between b2 and b3, which meet in b4.
	for reason, damage := range map[string]func(b []*ir.Block){
		"jumps back":                func(b []*ir.Block) { b[2].Succs[0].Block = b[1] },
		"jumps out":                 func(b []*ir.Block) { b[2].Succs[0].Block = &ir.Block{ID: 4} },
		"does not list the edge":    func(b []*ir.Block) { b[2].Succs[0].Index = 1 },
		"needs 1 edges and has 0":   func(b []*ir.Block) { b[4].Exit = ir.Jump },
		"unknown exit":              func(b []*ir.Block) { b[1].Exit = 9 },
		"another number":            func(b []*ir.Block) { b[2], b[3] = b[3], b[2] },
		"one operand for each":      func(b []*ir.Block) { b[4].Phis[0].Args = b[4].Phis[0].Args[:1] },
		"(phi): operand 0 is not":   func(b []*ir.Block) { slices.Reverse(b[4].Phis[0].Args) },
		"(add): operand 0 is not":   func(b []*ir.Block) { slices.Reverse(b[2].Values) },
		"its exit uses":             func(b []*ir.Block) { b[4].X = b[2].Values[0] },
		"cannot hold":               func(b []*ir.Block) { b[2].Values[1].Op = 99 },
		"needs 1 operands and has":  func(b []*ir.Block) { b[2].Values[1].Op = ir.Load8 },
		"number is taken or out of": func(b []*ir.Block) { b[3].Values[0].ID = b[2].Values[0].ID },
	} {
		f := build(func(s sketch) {
			s.either(func() *ir.Value { return s.plus(s.byteAt(0), 1) }, func() *ir.Value { return s.byteAt(1) })
		})
		damage(f.Blocks)
		if _, err := verify.Func(f); err == nil || !strings.Contains(err.Error(), reason) {
			t.Errorf("got %v, want %q", err, reason)
		}
	}
}

// mutate makes one small change, and returns the way to undo it.
func mutate(rng *rand.Rand, f *ir.Func) (undo func()) {
	anyBlock := func() *ir.Block { return f.Blocks[rng.IntN(len(f.Blocks))] }
	b := anyBlock()
	values := slices.Concat(b.Phis, b.Values)
	other := func(old *ir.Value) *ir.Value {
		if near := slices.Concat(values, anyBlock().Values); !old.IsConst() && len(near) > 0 {
			return near[rng.IntN(len(near))]
		}
		f.NumValues++
		return &ir.Value{ID: f.NumValues - 1, Op: ir.Const, Imm: old.Imm + []uint32{1, 4, 1 << 31, math.MaxUint32, math.MaxUint32 - 3}[rng.IntN(5)]}
	}
	if len(values) > 0 && rng.IntN(2) == 0 {
		v := values[rng.IntN(len(values))]
		old := *v
		switch v.Args = slices.Clone(v.Args); rng.IntN(4) {
		case 0:
			v.Imm += 1 << rng.IntN(4)
		case 1:
			v.Op += ir.Op(rng.IntN(3) - 1)
		default:
			if len(v.Args) > 0 {
				arg := &v.Args[rng.IntN(len(v.Args))]
				*arg = other(*arg)
			}
		}
		return func() { *v = old }
	}
	old := *b
	switch kind := rng.IntN(5); {
	case !b.Exit.IsBranch():
	case kind == 0:
		b.X, b.Y = b.Y, b.X
	case kind == 1:
		b.Exit = ir.IfEqual + ir.Exit(rng.IntN(3))
	case kind == 2:
		b.X = other(b.X)
	default:
		b.Y = other(b.Y)
	}
	return func() { *b = old }
}

// runMutants runs each mutant that is accepted: an unsafe one makes the interpreter panic.
func runMutants(rng *rand.Rand, f *ir.Func, count int, packet func(*rand.Rand) []byte) (refused int) {
	packets := make([][]byte, 300)
	for i := range packets {
		if packets[i] = packet(rng); i%2 == 0 {
			packets[i] = packets[i][:rng.IntN(len(packets[i])+1)]
		}
	}
	for range count {
		undo := mutate(rng, f)
		if _, err := verify.Func(f); err != nil {
			refused++
		} else {
			machine := interp.New(f)
			machine.Host = func(ir.Service, []uint32, []byte) uint32 { return rng.Uint32N(2) }
			for _, p := range packets {
				machine.Run(slices.Clip(p), uint32(len(p)+len(p)%3))
			}
		}
		undo()
	}
	return refused
}

func TestAcceptedMutantsAreSafe(t *testing.T) {
	rng := testbed.Rand(t)
	refused := 0
	for range 300 {
		f := irtest.Func(rng, 1+rng.IntN(8))
		refused += runMutants(rng, f, 20, irtest.Packet) + runMutants(rng, opt.Optimize(f, opt.Options{}), 10, irtest.Packet)
	}
	p, err := policy.Parse(t.Context(), "policy.yaml", []byte(gen.Policy(rng, 30)), policy.Options{})
	if err != nil {
		t.Fatal(err)
	}
	f, _, err := lower.Policy(t.Context(), p)
	if err != nil {
		t.Fatal(err)
	}
	if inPolicy := runMutants(rng, opt.Optimize(f, opt.Options{}), 150, gen.Frame); refused == 0 || inPolicy == 0 {
		t.Errorf("only %d and %d mutants are refused", refused, inPolicy)
	}
}

func FuzzMutants(f *testing.F) {
	f.Add(uint64(1), uint8(5), []byte("a packet of a few bytes"))
	f.Fuzz(func(_ *testing.T, seed uint64, branches uint8, packet []byte) {
		rng := rand.New(rand.NewPCG(seed, 0))
		code := irtest.Func(rng, int(branches%16))
		if seed%2 == 0 {
			code = opt.Optimize(code, opt.Options{})
		}
		runMutants(rng, code, 20, func(rng *rand.Rand) []byte { return [][]byte{packet, irtest.Packet(rng)}[rng.IntN(2)] })
	})
}
