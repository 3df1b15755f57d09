package bpfasm

import (
	"fmt"
	"math"

	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
)

// A Param is the type of a function's parameter, as the verifier is told it.
type Param struct{ btf.Type }

var (
	// Context is the program's context, whatever the hook.
	Context = Param{}
	// Scalar is a number, of which the callee knows nothing.
	Scalar = Param{&btf.Int{Name: "u64", Size: 8}}

	resultType = &btf.Int{Name: "int", Size: 4, Encoding: btf.Signed}
	byteType   = &btf.Int{Name: "u8", Size: 1}
)

// Memory is a pointer to size initialized bytes on a stack or in a map. The callee must test it for null.
func Memory(size int) Param {
	bytes := &btf.Array{Index: resultType, Type: byteType, Nelems: uint32(size)}
	return Param{&btf.Pointer{Target: &btf.Struct{
		Name:    fmt.Sprintf("memory%d", size),
		Size:    uint32(size),
		Members: []btf.Member{{Name: "bytes", Type: bytes}},
	}}}
}

// A Func is a function under construction. Its jumps name labels from NewLabel.
type Func struct {
	name    string
	params  []Param
	linkage btf.FuncLinkage
	code    asm.Instructions
	size    int            // in 8-byte slots, the unit of jumps
	labels  map[string]int // to slots
	turns   map[string]int // by the label at the head of a loop
	named   int
}

// Name is the function's symbol.
func (f *Func) Name() string { return f.name }

// Size is the length of the code so far, in instruction slots.
func (f *Func) Size() int { return f.size }

// Emit appends code.
func (f *Func) Emit(code ...asm.Instruction) {
	for _, ins := range code {
		f.size += int(ins.Size() / asm.InstructionSize)
	}
	f.code = append(f.code, code...)
}

// NewLabel returns a label to jump to, before or after Bind gives it a place.
func (f *Func) NewLabel() string {
	f.named++
	return fmt.Sprint(".", f.named)
}

// Bind places a label at the next instruction. Several may share a place.
func (f *Func) Bind(label string) { f.labels[label] = f.size }

// BindLoop is Bind for the head of a loop, which code that enters the loop reaches at most so many times.
func (f *Func) BindLoop(head string, most int) {
	f.Bind(head)
	f.turns[head] = most
}

// Call returns the instruction that calls f.
func (f *Func) Call() asm.Instruction { return asm.Call.Label(f.name) }

// link resolves jumps itself, because package asm allows one label an instruction and
// silently truncates a distance that does not fit 16 bits.
func (f *Func) link(hook Hook) (asm.Instructions, error) {
	code := make(asm.Instructions, len(f.code))
	next := 0
	for i, ins := range f.code {
		next += int(ins.Size() / asm.InstructionSize)
		if label := ins.Reference(); label != "" && ins.OpCode.Class().IsJump() && !ins.IsFunctionCall() {
			target, bound := f.labels[label]
			if !bound {
				return nil, fmt.Errorf("%s: label %s has no place", f.name, label)
			}
			distance := target - next
			if distance < math.MinInt16 || distance > math.MaxInt16 {
				return nil, &LimitError{"instructions in one jump", max(distance, -distance), math.MaxInt16}
			}
			ins.Offset, ins.Metadata = int16(distance), asm.Metadata{}
		}
		code[i] = hook.adapt(ins)
	}
	prototype := &btf.FuncProto{Return: resultType}
	for i, param := range f.params {
		if param == Context {
			param.Type = hook.facts().context
		}
		prototype.Params = append(prototype.Params, btf.FuncParam{Name: fmt.Sprint("arg", i), Type: param.Type})
	}
	code[0] = btf.WithFuncMetadata(code[0].WithSymbol(f.name), &btf.Func{Name: f.name, Type: prototype, Linkage: f.linkage})
	return code, nil
}
