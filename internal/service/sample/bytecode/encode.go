package bytecode

import (
	"slices"

	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/regex"
)

var (
	arithmetic = map[ir.Op]op{
		ir.And: and, ir.Add: add, ir.Shl: shiftLeft, ir.Shr: shiftRight, ir.Sub: subtract,
		ir.Or: or, ir.Xor: xor, ir.Mul: multiply, ir.Div: divide, ir.Mod: modulo,
	}
	tests = map[ir.Exit]test{ir.IfEqual: equal, ir.IfGreater: greater, ir.IfAnyBit: anyBit}
)

type operand struct {
	register register
	plus     uint32
}

type encoder struct {
	*Program
	f        *ir.Func
	operands map[*ir.Value]operand
	// crowded marks the blocks for whose values there are no registers left.
	crowded []bool
	starts  []address // by block
	// automata gives the first cell of each that there was room for.
	automata map[uint32]uint32
	size     int
}

// Encode translates a function that returns 0 for a packet that does not match. The function should have no tables:
// the program accepts a packet that comes to one, as it does wherever it has no room for the rest.
func Encode(f *ir.Func) *Program {
	e := &encoder{
		Program: new(Program), f: f, operands: map[*ir.Value]operand{}, automata: map[uint32]uint32{},
		crowded: make([]bool, len(f.Blocks)), starts: make([]address, len(f.Blocks)),
	}
	e.addAutomata(f.Databases)
	e.assignRegisters()
	for _, b := range slices.Backward(f.Blocks) { // so that every target is known
		e.starts[b.ID] = e.block(b)
	}
	e.entry = e.starts[0]
	return e.Program
}

func (e *encoder) addAutomata(databases []*regex.Database) {
	cells := e.cells[:0]
	for i, db := range databases {
		table := db.Automaton()
		if table == nil || len(cells)+len(table.ClassOf)+len(table.Rows) > maxCells {
			return
		}
		e.automata[uint32(i)] = uint32(len(cells))
		for _, class := range table.ClassOf {
			cells = append(cells, uint16(class))
		}
		for _, state := range table.Rows {
			cells = append(cells, uint16(state))
		}
	}
}

// isOffset reports whether a value is only another plus a constant, which an operand can say with no instruction.
func isOffset(v *ir.Value) bool { return v.Op == ir.Add && v.Args[1].IsConst() }

// assignRegisters gives a block the registers after those of all that come before it, so no two values on a path share one.
func (e *encoder) assignRegisters() {
	ends := make([]int, len(e.f.Blocks))
	for _, b := range e.f.Blocks {
		free := int(firstFree)
		for _, pred := range b.Preds {
			free = max(free, ends[pred.Block.ID])
		}
		for _, v := range slices.Concat(b.Phis, b.Values) {
			if isOffset(v) {
				base := e.operand(v.Args[0])
				e.operands[v] = operand{base.register, base.plus + v.Args[1].Imm}
			} else {
				e.operands[v] = operand{register: register(free)}
				free++
			}
		}
		ends[b.ID], e.crowded[b.ID] = free, free > maxRegisters
	}
}

func (e *encoder) operand(v *ir.Value) operand {
	switch v.Op {
	case ir.Const:
		return operand{zero, v.Imm}
	case ir.Length:
		return operand{register: length}
	case ir.WireLength:
		return operand{register: wireLength}
	default:
		return e.operands[v]
	}
}

// emit leaves out an instruction whose result cannot matter.
func (e *encoder) emit(in instruction, yes, no address) address {
	switch {
	case yes == no && yes >= maxInstructions:
		return yes
	case e.size == maxInstructions:
		return accept
	}
	in.yes, in.no = yes, no
	e.code[e.size] = in
	e.size++
	return address(e.size - 1)
}

func (e *encoder) move(to register, v *ir.Value) instruction {
	x := e.operand(v)
	return instruction{op: move, to: to, x: x.register, xPlus: x.plus}
}

// compute reports whether there is an instruction for a value.
func (e *encoder) compute(v *ir.Value) (in instruction, known bool) {
	in = e.move(e.operands[v].register, v.Args[0])
	if size := v.Op.LoadSize(); size > 0 {
		in.op, in.xPlus, in.yPlus = load, in.xPlus+v.Imm, size
		return in, true
	}
	if v.Op == ir.Scan {
		in.op = scan
		in.automaton, known = e.automata[v.Imm]
	} else {
		in.op, known = arithmetic[v.Op]
	}
	if known {
		y := e.operand(v.Args[1])
		in.y, in.yPlus = y.register, y.plus
	}
	return in, known
}

func (e *encoder) block(b *ir.Block) address {
	if e.crowded[b.ID] {
		return accept
	}
	var body []instruction
	var last *ir.Value
	for _, v := range b.Values {
		if isOffset(v) {
			continue
		}
		in, known := e.compute(v)
		if !known {
			return accept
		}
		body, last = append(body, in), v
	}
	// branch makes the test a part of the last instruction if that computes what is tested.
	branch := func(t test, z operand, yes, no address) address {
		in := e.move(discard, b.X)
		if last == b.X {
			in, body = body[len(body)-1], body[:len(body)-1]
		}
		in.test, in.z, in.zPlus = t, z.register, z.plus
		return e.emit(in, yes, no)
	}
	var next address
	switch {
	case b.Exit.IsBranch():
		next = branch(tests[b.Exit], e.operand(b.Y), e.edge(b.Succs[0]), e.edge(b.Succs[1]))
	case b.Exit == ir.Jump:
		next = e.edge(b.Succs[0])
	case b.X.Is(0):
		next = reject
	case b.X.IsConst():
		next = accept
	default:
		next = branch(equal, operand{}, reject, accept)
	}
	for _, in := range slices.Backward(body) {
		next = e.emit(in, next, next)
	}
	return next
}

// edge sets the phis at its end, in any order, since their registers are new on this path.
func (e *encoder) edge(to ir.Edge) address {
	next := e.starts[to.Block.ID]
	for _, phi := range to.Block.Phis {
		next = e.emit(e.move(e.operands[phi].register, phi.Args[to.Index]), next, next)
	}
	return next
}
