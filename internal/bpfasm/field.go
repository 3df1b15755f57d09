package bpfasm

import (
	"unsafe"

	"github.com/cilium/ebpf/asm"
)

// A Field is a number at a fixed offset from some pointer: in a record, in the context, or on the stack.
type Field struct {
	At   int16
	Size asm.Size
}

var accessSizes = map[uintptr]asm.Size{1: asm.Byte, 2: asm.Half, 4: asm.Word, 8: asm.DWord}

// FieldOf locates a member of a Go struct, so that Go and eBPF share one declaration of a layout.
// Of a member that is no number, only the offset is valid.
func FieldOf[R, F any](record *R, member *F) Field {
	return Field{int16(uintptr(unsafe.Pointer(member)) - uintptr(unsafe.Pointer(record))), accessSizes[unsafe.Sizeof(*member)]}
}

// Plus is the field of the same size that lies so many bytes further on.
func (f Field) Plus(bytes int16) Field { return Field{f.At + bytes, f.Size} }

// Load returns the instruction that reads the field of the record at base.
func (f Field) Load(dst, base asm.Register) asm.Instruction {
	return asm.LoadMem(dst, base, f.At, f.Size)
}

// Store returns the instruction that writes a register to the field.
func (f Field) Store(base, src asm.Register) asm.Instruction {
	return asm.StoreMem(base, f.At, src, f.Size)
}

// Set returns the instruction that writes a constant to the field.
func (f Field) Set(base asm.Register, value int32) asm.Instruction {
	// asm.StoreImm refuses double words, which the kernel takes.
	return asm.Instruction{OpCode: asm.StoreImmOp(f.Size), Dst: base, Offset: f.At, Constant: int64(value)}
}

// Atomic returns the instruction that applies an atomic operation to the field.
func (f Field) Atomic(op asm.AtomicOp, base, src asm.Register) asm.Instruction {
	ins := op.Mem(base, src, f.Size, f.At)
	ins.Constant = int64(op >> 8) // package asm (v0.22) leaves this 0, which makes any operation an add
	return ins
}

// Fields of struct __sk_buff, which is the context at TC.
var (
	SKBLength     = Field{0, asm.Word}
	SKBTagPresent = Field{20, asm.Word}
	SKBTag        = Field{24, asm.Word}
	SKBTagType    = Field{28, asm.Word} // big-endian
	SKBIfindex    = Field{40, asm.Word}
)

// BytesOf returns the memory of records, which must hold no pointers, for a table or a map.
func BytesOf[T any](records []T) []byte {
	var record T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(records))), len(records)*int(unsafe.Sizeof(record)))
}
