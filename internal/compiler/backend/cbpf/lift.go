package cbpf

import (
	"math"

	"golang.org/x/net/bpf"

	"github.com/baleen-xdp/baleen/internal/ir"
)

// Lift checks a classic program and returns it as IR, with the meaning that libpcap gives it:
// a load past the captured bytes or a division by zero returns 0, and a shift by 32 or more gives 0.
func Lift(program []bpf.RawInstruction) (*ir.Func, error) {
	if err := check(program); err != nil {
		return nil, err
	}
	l := lifter{Builder: ir.NewBuilder(&ir.Data{})}
	l.a, l.x = l.NewVar(l.Const(0)), l.NewVar(l.Const(0))
	for i := range l.scratch {
		l.scratch[i] = l.NewVar(l.Const(0))
	}
	labels := make([]ir.Label, len(program))
	for at, in := range program {
		if l.Bind(&labels[at]); l.Reachable() {
			l.lift(in, labels[at+1:])
		}
	}
	return l.Finish(), nil
}

type lifter struct {
	*ir.Builder
	a, x    ir.Var
	scratch [scratchWords]ir.Var
}

func (l *lifter) lift(in instruction, following []ir.Label) {
	a, operand := l.Get(l.a), l.Get(l.x)
	if in.Op&fromX == 0 {
		operand = l.Const(in.K)
	}
	switch op := in.Op &^ fromX; {
	case class(in) == classLoad:
		l.Set(l.a, l.load(in))
	case class(in) == classLoadX:
		l.Set(l.x, l.load(in))
	case op == classStore:
		l.Set(l.scratch[in.K], a)
	case op == classStoreX:
		l.Set(l.scratch[in.K], l.Get(l.x))
	case op == opTax:
		l.Set(l.x, a)
	case op == opTxa:
		l.Set(l.a, l.Get(l.x))
	case op == opRet:
		l.Return(operand)
	case op == opRetA:
		l.Return(a)
	case op == opJa:
		l.Jump(&following[in.K])
	case op == opJge:
		l.Branch(ir.IfGreater, operand, a, &following[in.Jf], &following[in.Jt])
	case isBranch(in):
		l.Branch(tests[op], a, operand, &following[in.Jt], &following[in.Jf])
	case op == opNeg:
		l.Set(l.a, l.Value(ir.Sub, 0, l.Const(0), a))
	default:
		if op == opDiv || op == opMod {
			l.rejectIf(ir.IfEqual, operand, l.Const(0))
		}
		l.Set(l.a, l.Value(operations[op], 0, a, operand))
	}
}

func (l *lifter) rejectIf(test ir.Exit, x, y *ir.Value) {
	var passed ir.Label
	l.Branch(test, x, y, nil, &passed)
	l.Return(l.Const(0))
	l.Bind(&passed)
}

func (l *lifter) load(in instruction) *ir.Value {
	switch op := loads[in.Op&sizeMask]; in.Op & modeMask {
	case modeConstant:
		return l.Const(in.K)
	case modeScratch:
		return l.Get(l.scratch[in.K])
	case modeLength:
		return l.WireLength()
	case modeAbsolute:
		return l.read(op, l.Const(0), in.K)
	case modeIndirect:
		return l.read(op, l.Get(l.x), in.K)
	default:
		return l.WithConst(ir.Shl, l.WithConst(ir.And, l.read(op, l.Const(0), in.K), 0xf), 2)
	}
}

func (l *lifter) read(op ir.Op, base *ir.Value, offset uint32) *ir.Value {
	reach := offset + op.LoadSize() // check has refused the offsets at which this would wrap
	l.rejectIf(ir.IfGreater, base, l.Const(math.MaxUint32-reach))
	l.rejectIf(ir.IfGreater, l.WithConst(ir.Add, base, reach), l.Length())
	return l.Value(op, offset, base)
}
