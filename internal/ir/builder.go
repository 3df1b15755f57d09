package ir

import "slices"

// A Builder writes a Func from top to bottom. Every jump to a label comes before the label is bound,
// so the graph is acyclic and phis can be placed at once. Code that nothing reaches is dropped as it is written.
type Builder struct {
	// Rare is given to the blocks that start while it is set.
	Rare bool
	// Stop, if set, is asked now and then whether to give up. From then on nothing is reachable, and the function is of no use.
	Stop func(*Func) bool

	stopped bool
	f       *Func
	current *Block   // nil where nothing reaches
	vars    []*Value // never changed in place: edges share it
	leaves  map[leaf]*Value
}

type leaf struct {
	op  Op
	imm uint32
}

// A Label is a place to jump to. The zero value is ready for use.
type Label struct {
	arrivals []arrival
	bound    bool
}

type arrival struct {
	from Edge
	vars []*Value
}

// A Var is a variable that can be set many times; the builder turns it into values and phis.
type Var int

// NewBuilder returns a builder that stands in the entry block.
func NewBuilder(data *Data) *Builder {
	b := &Builder{f: &Func{Data: data}, leaves: map[leaf]*Value{}}
	b.startBlock(nil)
	return b
}

// Finish returns the function, all of whose paths must have returned.
func (b *Builder) Finish() *Func { return b.f }

// Reachable reports whether any path leads to where the builder stands.
func (b *Builder) Reachable() bool { return b.current != nil }

// NewVar declares a variable. It is gone after a label that is also reached from before the declaration.
func (b *Builder) NewVar(initial *Value) Var {
	b.vars = append(slices.Clip(b.vars), initial)
	return Var(len(b.vars) - 1)
}

// Get returns the present value of a variable.
func (b *Builder) Get(v Var) *Value { return b.vars[v] }

// Set changes a variable.
func (b *Builder) Set(v Var, value *Value) {
	b.vars = slices.Clone(b.vars)
	b.vars[v] = value
}

// Vars is the values of all variables at some place.
type Vars struct{ values []*Value }

// Vars returns the present values.
func (b *Builder) Vars() Vars { return Vars{b.vars} }

// Restore goes back to values from a place that dominates this one.
func (b *Builder) Restore(vars Vars) { b.vars = vars.values }

// Bind starts the code of a label. The code before it falls into it.
func (b *Builder) Bind(l *Label) {
	b.Jump(l)
	l.bound = true
	const blocksPerQuestion = 1024
	if b.Stop != nil && !b.stopped && len(b.f.Blocks)%blocksPerQuestion == 0 {
		b.stopped = b.Stop(b.f)
	}
	if len(l.arrivals) == 0 || b.stopped {
		return
	}
	first := l.arrivals[0]
	if from := first.from.Block; len(l.arrivals) == 1 && from.Exit == Jump && from.ID == len(b.f.Blocks)-1 && from.Rare == b.Rare {
		b.current, b.vars, from.Succs = from, first.vars, nil
		return
	}
	b.startBlock(l.arrivals)
	b.vars = b.mergeVars(l.arrivals)
}

func (b *Builder) startBlock(arrivals []arrival) {
	block := &Block{ID: len(b.f.Blocks), Rare: b.Rare, Preds: make([]Edge, len(arrivals))}
	for i, a := range arrivals {
		block.Preds[i] = a.from
		a.from.Block.Succs[a.from.Index] = Edge{block, i}
	}
	block.joinDominatorTree()
	b.f.Blocks, b.current = append(b.f.Blocks, block), block
}

func (b *Builder) mergeVars(arrivals []arrival) []*Value {
	merged := arrivals[0].vars
	same := true
	for _, a := range arrivals[1:] {
		merged = merged[:min(len(merged), len(a.vars))]
		same = same && slices.Equal(merged, a.vars[:len(merged)])
	}
	if same {
		return merged
	}
	merged = slices.Clone(merged)
	for v := range merged {
		args := make([]*Value, len(arrivals))
		for i, a := range arrivals {
			args[i] = a.vars[v]
		}
		merged[v] = b.Phi(args)
	}
	return merged
}

// Phi merges one value for each edge into the present block.
func (b *Builder) Phi(args []*Value) *Value {
	if !slices.ContainsFunc(args, func(arg *Value) bool { return arg != args[0] }) {
		return args[0]
	}
	for _, phi := range b.current.Phis {
		if slices.Equal(phi.Args, args) {
			return phi
		}
	}
	phi := b.newValue(Phi, 0, args)
	phi.Block, b.current.Phis = b.current, append(b.current.Phis, phi)
	return phi
}

func (b *Builder) leave(exit Exit, x, y *Value, to ...*Label) {
	block := b.current
	if block == nil {
		return
	}
	block.Exit, block.X, block.Y, block.Succs = exit, x, y, make([]Edge, len(to))
	for i, l := range to {
		if l.bound {
			panic("ir: jump to a label that is already bound")
		}
		l.arrivals = append(l.arrivals, arrival{Edge{block, i}, b.vars})
	}
	b.current = nil
}

// Return ends the function with a result.
func (b *Builder) Return(result *Value) { b.leave(Return, result, nil) }

// Jump goes to a label.
func (b *Builder) Jump(to *Label) { b.leave(Jump, nil, nil, to) }

// Branch goes to yes if the test holds of x and y, and else to no. A nil label is the code that follows.
func (b *Builder) Branch(test Exit, x, y *Value, yes, no *Label) {
	var next Label
	if yes == nil {
		yes = &next
	}
	if no == nil {
		no = &next
	}
	if x.IsConst() && !y.IsConst() {
		x, y = y, x
		if test == IfGreater { // c > x is not x > c-1
			if y.Is(0) {
				yes = no
			}
			y, yes, no = b.Const(y.Imm-1), no, yes
		}
	}
	switch {
	case yes == no, x.IsConst() && test.Holds(x.Imm, y.Imm):
		b.Jump(yes)
	case x.IsConst(), test == IfAnyBit && y.Is(0):
		b.Jump(no)
	default:
		b.leave(test, x, y, yes, no)
	}
	b.Bind(&next)
}

func (b *Builder) newValue(op Op, imm uint32, args []*Value) *Value {
	b.f.NumValues++
	return &Value{ID: b.f.NumValues - 1, Op: op, Imm: imm, Args: args}
}

func (b *Builder) leaf(op Op, imm uint32) *Value {
	v := b.leaves[leaf{op, imm}]
	if v == nil {
		v = b.newValue(op, imm, nil)
		b.leaves[leaf{op, imm}] = v
	}
	return v
}

// Const returns a constant.
func (b *Builder) Const(c uint32) *Value { return b.leaf(Const, c) }

// Length returns the number of bytes that can be read.
func (b *Builder) Length() *Value { return b.leaf(Length, 0) }

// WireLength returns the number of bytes that the packet had on the wire.
func (b *Builder) WireLength() *Value { return b.leaf(WireLength, 0) }

// Value appends an operation. Arithmetic on constants is done at once, so that lowering can ask whether an offset is fixed.
func (b *Builder) Value(op Op, imm uint32, args ...*Value) *Value {
	switch {
	case op == Const || op == Length || op == WireLength:
		return b.leaf(op, imm)
	case b.current == nil:
		return b.Const(0)
	case op.IsArithmetic() && args[0].IsConst() && args[1].IsConst() && (args[1].Imm != 0 || op != Div && op != Mod):
		return b.Const(op.Eval(args[0].Imm, args[1].Imm))
	case op.LoadSize() > 0 && args[0].IsConst():
		imm, args = imm+args[0].Imm, []*Value{b.Const(0)}
	}
	v := b.newValue(op, imm, args)
	v.Block, b.current.Values = b.current, append(b.current.Values, v)
	return v
}

// WithConst appends arithmetic whose right operand is a constant.
func (b *Builder) WithConst(op Op, x *Value, c uint32) *Value { return b.Value(op, 0, x, b.Const(c)) }

// Current is the block being written.
func (b *Builder) Current() *Block { return b.current }
