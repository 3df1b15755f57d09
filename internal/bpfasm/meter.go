package bpfasm

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
)

// A Meter bounds how many instructions finished code can execute, with the Charge for each helper.
// The bound is the longest path, whether or not some packet takes it.
type Meter struct {
	builder *Builder
	frame   int
	funcs   map[string]*Func // by symbol
	named   map[string]*Func
	shapes  map[*Func]Shape
	flows   map[*Func]*flow
	wholes  map[*Func]int
}

// NewMeter returns a meter for frames of up to so many bytes.
func (b *Builder) NewMeter(frame int) *Meter {
	m := &Meter{
		builder: b, frame: frame, funcs: map[string]*Func{}, named: map[string]*Func{},
		flows: map[*Func]*flow{}, wholes: map[*Func]int{}, shapes: map[*Func]Shape{},
	}
	for _, f := range b.funcs {
		m.funcs[f.name], m.named[strings.TrimRight(f.name, "_0123456789")] = f, f
	}
	return m
}

// A Span is code of one function, between two of its sizes. It is entered at its start, and left by any jump out of it.
type Span struct {
	Func     *Func
	From, To int
}

// All is the span of the code so far.
func (f *Func) All() Span { return f.Since(0) }

// Since is the span of the code that was added after the function had the given size.
func (f *Func) Since(size int) Span { return Span{f, size, f.size} }

// Cost bounds one run of a span, with the functions that it calls.
func (m *Meter) Cost(s Span) int { return m.longest(s, m.whole, m.laterTurns(s.Func)) }

// Own is Cost without the functions that the span calls.
func (m *Meter) Own(s Span) int { return m.longest(s, free, m.laterTurns(s.Func)) }

func free(*Func) int { return 0 }

// A Shape is for a caller who knows more about a function's loops and calls than its code says. Without its callees,
// a run costs at most Once, and Turn for each jump back to the head of a loop.
type Shape struct{ Once, Turn int }

// Shape measures a function.
func (m *Meter) Shape(f *Func) Shape {
	shape, known := m.shapes[f]
	if !known {
		shape.Once = m.longest(f.All(), free, func(_, turn int) int {
			shape.Turn = max(shape.Turn, turn)
			return 0
		})
		m.shapes[f] = shape
	}
	return shape
}

// Callee returns the function that an instruction calls.
func (m *Meter) Callee(call asm.Instruction) *Func { return m.funcs[call.Reference()] }

// Named returns the last function that was added under a name.
func (m *Meter) Named(name string) *Func { return m.named[name] }

// laterTurns returns what gives the cost of all turns of a loop but one.
func (m *Meter) laterTurns(f *Func) func(head, turn int) int {
	return func(head, turn int) int {
		most := m.flowOf(f).turns[head]
		if most == 0 {
			panic(fmt.Sprintf("bpfasm: the loop at %d in %s has no BindLoop", head, f.name))
		}
		return (most - 1) * turn
	}
}

func (m *Meter) whole(f *Func) int {
	if m.wholes[f] == 0 {
		m.wholes[f] = m.Cost(f.All())
	}
	return m.wholes[f]
}

// A flow is what a function's labels say, by slot.
type flow struct {
	index  []int32 // of the instruction
	joined []bool  // a label is here
	turns  map[int]int
}

func (m *Meter) flowOf(f *Func) *flow {
	if known := m.flows[f]; known != nil {
		return known
	}
	w := &flow{joined: make([]bool, f.size+1), turns: map[int]int{}}
	for i, ins := range f.code {
		for range ins.Size() / asm.InstructionSize {
			w.index = append(w.index, int32(i))
		}
	}
	for _, slot := range f.labels {
		w.joined[slot] = true
	}
	for head, most := range f.turns { // loops that share a head are nested
		w.turns[f.labels[head]] = max(w.turns[f.labels[head]], 1) * max(most, 1)
	}
	m.flows[f] = w
	return w
}

// successors returns the slots to which the instruction at a slot leads, inside the span. The rest are -1.
func (w *flow) successors(s Span, slot int) [2]int {
	ins := &s.Func.code[w.index[slot]]
	next := [2]int{slot + int(ins.Size()/asm.InstructionSize), -1}
	switch op := ins.OpCode.JumpOp(); op {
	case asm.InvalidJumpOp, asm.Call:
	case asm.Exit:
		next[0] = -1
	case asm.Ja:
		next[0] = s.Func.labels[ins.Reference()]
	default:
		next[1] = s.Func.labels[ins.Reference()]
	}
	for i, to := range next {
		if to < s.From || to >= s.To {
			next[i] = -1
		}
	}
	return next
}

// postorder lists the slots that the span reaches. Each comes after those that it leads to, but for the heads of its loops.
func (w *flow) postorder(s Span) (order []int) {
	seen := make([]bool, s.To-s.From)
	seen[0] = true
	for path := []int{s.From}; len(path) > 0; {
		slot := path[len(path)-1]
		next := w.successors(s, slot)
		if i := slices.IndexFunc(next[:], func(to int) bool { return to >= 0 && !seen[to-s.From] }); i >= 0 {
			seen[next[i]-s.From], path = true, append(path, next[i])
		} else {
			order, path = append(order, slot), path[:len(path)-1]
		}
	}
	return order
}

// longest finds the longest path that takes no jump back to the head of a loop. To such a head it adds the weight of the later turns.
func (m *Meter) longest(s Span, callee func(*Func) int, later func(head, turn int) int) int {
	if s.From == s.To {
		return 0
	}
	w := m.flowOf(s.Func)
	order := w.postorder(s)
	rank := make([]int, s.To-s.From)
	for i, slot := range order {
		rank[slot-s.From] = i
	}
	// These are by rank, so an edge that does not go down closes a loop.
	weights, onward, isHead := make([]int, len(order)), make([]int, len(order)), make([]bool, len(order))
	edges := func(from int, visit func(to int)) {
		for _, slot := range w.successors(s, order[from]) {
			if slot >= 0 {
				visit(rank[slot-s.From])
			}
		}
	}
	for i, slot := range order {
		weights[i] = m.weight(s.Func, slot, callee)
		edges(i, func(to int) { isHead[to] = isHead[to] || to >= i })
		if isHead[i] {
			weights[i] += later(slot, longestTurn(weights[:i+1], edges))
		}
		edges(i, func(to int) { onward[i] = max(onward[i], onward[to]) })
		onward[i] += weights[i]
	}
	return onward[len(order)-1]
}

// longestTurn returns the longest path from the last of some nodes back to itself.
func longestTurn(weights []int, edges func(from int, visit func(to int))) int {
	head := len(weights) - 1
	toHead := make([]int, len(weights)) // 0 if there is no way
	for i, weight := range weights {
		edges(i, func(to int) {
			if to == head {
				toHead[i] = max(toHead[i], weight)
			} else if to < i && toHead[to] > 0 {
				toHead[i] = max(toHead[i], weight+toHead[to])
			}
		})
	}
	return toHead[head]
}

func (m *Meter) weight(f *Func, slot int, callee func(*Func) int) int {
	ins := &f.code[m.flowOf(f).index[slot]]
	if ins.IsFunctionCall() {
		return 1 + callee(m.Callee(*ins))
	}
	if !ins.IsBuiltinCall() {
		return 1
	}
	in, copied := ebpf.UnspecifiedMap, m.frame
	if spec := m.builder.maps[m.lastWrite(f, slot, asm.R1).Reference()]; spec != nil {
		in = spec.Type
	}
	if count := m.lastWrite(f, slot, asm.R4); count.OpCode == asm.Mov.Op(asm.ImmSource) {
		copied = int(count.Constant)
	}
	return 1 + Charge(asm.BuiltinFunc(ins.Constant), in, copied)
}

// lastWrite returns the instruction that gives a register its value at a slot, or the zero instruction if several may.
func (m *Meter) lastWrite(f *Func, slot int, r asm.Register) asm.Instruction {
	for w := m.flowOf(f); slot > 0 && !w.joined[slot]; slot-- {
		ins := f.code[w.index[slot-1]]
		if class := ins.OpCode.Class(); ins.Dst == r && (class.IsALU() || class.IsLoad()) {
			return ins
		}
	}
	return asm.Instruction{}
}
