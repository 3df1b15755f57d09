// Package x86 encodes the few instructions that the native back end needs, all of which every amd64 processor has.
package x86

import "encoding/binary"

// A Reg is a general register.
type Reg uint8

// The registers, in the order of their encoding.
const (
	AX Reg = iota
	CX
	DX
	BX
	SP
	BP
	SI
	DI
	R8
	R9
	R10
	R11
	R12
	R13
	R14
	R15
)

// A Mem is the address Base + Index*Scale + Offset. A Scale of 0 means no index.
type Mem struct {
	Base, Index Reg
	Scale       uint8
	Offset      int32
}

// An Operand is a Reg or a Mem.
type Operand interface{ operand() }

func (Reg) operand() {}
func (Mem) operand() {}

// A Width is the size of an operation. One of 32 bits clears the upper half of its register.
type Width uint8

// The widths, as bits of the REX prefix.
const (
	W32 Width = 0
	W64 Width = 8
)

// An Op has the form "register = register op operand".
type Op uint16

// The operations. The first six also take an immediate.
const (
	Add      Op = 0x03
	Or       Op = 0x0b
	And      Op = 0x23
	Sub      Op = 0x2b
	Xor      Op = 0x33
	Cmp      Op = 0x3b
	Sbb      Op = 0x1b
	Test     Op = 0x85
	Mov      Op = 0x8b
	Lea      Op = 0x8d
	Mul      Op = 0x0faf
	LoadByte Op = 0x0fb6 // only from a Mem
	LoadWord Op = 0x0fb7
)

// A Shift is a kind of shift.
type Shift uint8

// The shifts.
const (
	Left  Shift = 4
	Right Shift = 5
)

// A Cond is a state of the flags.
type Cond uint8

// The conditions, all unsigned.
const (
	AboveOrEqual Cond = 3
	Equal        Cond = 4
	NotEqual     Cond = 5
	BelowOrEqual Cond = 6
	Above        Cond = 7
)

// Not returns the opposite condition.
func (c Cond) Not() Cond { return c ^ 1 }

func fitsByte(n int32) bool { return n == int32(int8(n)) }

func (a *Assembler) bytes(b ...byte) { a.code = append(a.code, b...) }
func (a *Assembler) word(n uint32)   { a.code = binary.LittleEndian.AppendUint32(a.code, n) }

// opcode writes a prefix if the width or a register needs one.
func (a *Assembler) opcode(w Width, op Op, reg, index, base Reg) {
	if rex := byte(w) | byte(reg>>3<<2|index>>3<<1|base>>3); rex != 0 {
		a.bytes(0x40 | rex)
	}
	if op > 0xff {
		a.bytes(byte(op >> 8))
	}
	a.bytes(byte(op))
}

func fields(top byte, middle, low Reg) byte { return top<<6 | byte(middle&7<<3|low&7) }

// Do writes "reg = reg op operand".
func (a *Assembler) Do(w Width, op Op, reg Reg, operand Operand) {
	m, inMemory := operand.(Mem)
	if !inMemory {
		a.opcode(w, op, reg, 0, operand.(Reg))
		a.bytes(fields(3, reg, operand.(Reg)))
		return
	}
	if m.Scale == 0 {
		m.Index = SP // which stands for none
	}
	var mode byte
	switch {
	case !fitsByte(m.Offset):
		mode = 2
	case m.Offset != 0 || m.Base&7 == BP: // without an offset, BP stands for no base
		mode = 1
	}
	a.opcode(w, op, reg, m.Index, m.Base)
	if m.Scale != 0 || m.Base&7 == SP {
		a.bytes(fields(mode, reg, SP), fields([...]byte{2: 1, 4: 2, 8: 3}[m.Scale], m.Index, m.Base))
	} else {
		a.bytes(fields(mode, reg, m.Base))
	}
	switch mode {
	case 1:
		a.bytes(byte(m.Offset))
	case 2:
		a.word(uint32(m.Offset))
	}
}

// withImmediate writes an instruction whose opcode plus 2 is the same with a sign-extended byte.
func (a *Assembler) withImmediate(w Width, op Op, reg Reg, operand Operand, c uint32) {
	if fitsByte(int32(c)) {
		a.Do(w, op+2, reg, operand)
		a.bytes(byte(c))
		return
	}
	a.Do(w, op, reg, operand)
	a.word(c)
}

// DoConst writes "to = to op c", for Test or an operation that takes an immediate. W64 extends the sign of c.
func (a *Assembler) DoConst(w Width, op Op, to Operand, c uint32) {
	if op == Test {
		a.Do(w, 0xf7, 0, to)
		a.word(c)
		return
	}
	a.withImmediate(w, 0x81, Reg(op>>3), to, c)
}

// CheckByte writes Cmp or Test of a byte in memory.
func (a *Assembler) CheckByte(op Op, m Mem, c byte) {
	if op == Test {
		a.Do(W32, 0xf6, 0, m)
	} else {
		a.Do(W32, 0x80, Reg(op>>3), m)
	}
	a.bytes(c)
}

// MulConst writes "to = from * c".
func (a *Assembler) MulConst(to Reg, from Operand, c uint32) { a.withImmediate(W32, 0x69, to, from, c) }

// Store writes "to = from".
func (a *Assembler) Store(to Operand, from Reg) { a.Do(W32, 0x89, from, to) }

// AddTo writes "to += from", in 64 bits.
func (a *Assembler) AddTo(to Mem, from Reg) { a.Do(W64, 0x01, from, to) }

// Set writes "to = c", and leaves the flags alone.
func (a *Assembler) Set(to Operand, c uint32) {
	if reg, ok := to.(Reg); ok {
		a.opcode(W32, 0xb8+Op(reg&7), 0, 0, reg)
	} else {
		a.Do(W32, 0xc7, 0, to)
	}
	a.word(c)
}

// Set64 writes "to = c".
func (a *Assembler) Set64(to Reg, c uint64) {
	a.opcode(W64, 0xb8+Op(to&7), 0, 0, to)
	a.code = binary.LittleEndian.AppendUint64(a.code, c)
}

// MoveIf writes "to = from" under a condition.
func (a *Assembler) MoveIf(w Width, c Cond, to, from Reg) { a.Do(w, 0x0f40+Op(c), to, from) }

// Shift shifts by a count below the width.
func (a *Assembler) Shift(w Width, s Shift, reg Reg, count uint8) {
	a.Do(w, 0xc1, Reg(s), reg)
	a.bytes(count)
}

// ShiftByCX shifts by CX modulo the width.
func (a *Assembler) ShiftByCX(w Width, s Shift, reg Reg) { a.Do(w, 0xd3, Reg(s), reg) }

// Swap reverses the bytes of a register.
func (a *Assembler) Swap(w Width, reg Reg) { a.opcode(w, 0x0fc8+Op(reg&7), 0, 0, reg) }

// Divide divides DX:AX, and leaves the quotient in AX and the remainder in DX.
func (a *Assembler) Divide(by Reg) { a.Do(W32, 0xf7, 6, by) }

// Return returns to the caller.
func (a *Assembler) Return() { a.bytes(0xc3) }
