package bpfasm

import (
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
)

func TestMeterFindsTheLongestPath(t *testing.T) {
	step := asm.Add.Imm(asm.R0, 1)
	maybe := asm.JEq.Imm(asm.R0, 0, "")
	lookup := func(in ebpf.MapType) func(*Emitter) {
		return func(e *Emitter) {
			e.Emit(e.Builder.AddMap(&ebpf.MapSpec{Name: "m", Type: in}), asm.FnMapLookupElem.Call())
		}
	}
	for name, c := range map[string]struct {
		write func(e *Emitter)
		want  int
	}{
		"a wide load is one": {func(e *Emitter) { e.Emit(asm.LoadImm(asm.R0, 1<<40, asm.DWord)) }, 1},
		"the longer branch": {func(e *Emitter) {
			e.Unless(maybe, func() { e.Emit(step, step, step, asm.Ja.Label(e.No)) })
			e.Emit(step)
		}, 5},
		"nested loops": {func(e *Emitter) {
			e.Loop(asm.R6, 10, func(string) { e.Loop(asm.R7, 5, func(string) { e.Emit(step) }) })
		}, 1 + 10*(1+5*3+2)},
		"a jump back that is no loop": {func(e *Emitter) {
			e.Loop(asm.R6, 10, func(string) {
				back := e.NewLabel()
				e.Emit(maybe.WithReference(e.OutOfLine(func() { e.Emit(step, asm.Ja.Label(back)) })))
				e.Bind(back)
			})
		}, 1 + 10*5},
		"a call":             {func(e *Emitter) { e.Emit(e.Builder.Function("callee").Finish().Call()) }, 3},
		"an array":           {lookup(ebpf.PerCPUArray), 22},
		"a trie":             {lookup(ebpf.LPMTrie), 202},
		"a copy of 16 bytes": {func(e *Emitter) { e.Emit(asm.Mov.Imm(asm.R4, 16), asm.FnXdpLoadBytes.Call()) }, 24},
		"a copy of up to the frame": {func(e *Emitter) {
			e.Unless(maybe, func() { e.Emit(asm.Mov.Imm(asm.R4, 16)) })
			e.Emit(asm.FnXdpLoadBytes.Call())
		}, 123},
	} {
		b := New()
		e := b.Function("f")
		c.write(e)
		const returning = 2
		if f := e.Finish(); b.NewMeter(800).Cost(f.All()) != c.want+returning {
			t.Errorf("%s: got %d, want %d", name, b.NewMeter(800).Cost(f.All()), c.want+returning)
		}
	}
}

func TestShapeTakesEachLoopOnce(t *testing.T) {
	b := New()
	e, callee := b.Function("f"), b.Function("callee").Finish()
	e.Loop(asm.R6, 10, func(string) { e.Loop(asm.R7, 5, func(string) { e.Emit(callee.Call()) }) })
	f := e.Finish()
	if got := b.NewMeter(0).Shape(f); got != (Shape{Once: 9, Turn: 6}) {
		t.Errorf("got %+v", got)
	}
}
