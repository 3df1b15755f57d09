package x86

import (
	"testing"

	"golang.org/x/arch/x86/x86asm"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

func decode(t *testing.T, write func(*Assembler)) x86asm.Inst {
	t.Helper()
	var a Assembler
	write(&a)
	image := a.Link()
	inst, err := x86asm.Decode(image.Bytes, 64)
	if err != nil || inst.Len != image.CodeSize {
		t.Fatalf("%x decodes as %v (%v)", image.Bytes[:image.CodeSize], inst, err)
	}
	return inst
}

func TestEveryAddress(t *testing.T) {
	rng := testbed.Rand(t)
	for n := range 16 * 16 * 5 {
		m := Mem{Reg(n % 16), Reg(n / 16 % 16), []uint8{0, 1, 2, 4, 8}[n/256], []int32{0, 127, 128, -128, -129}[rng.IntN(5)]}
		if m.Index == SP {
			continue
		}
		reg := Reg(rng.IntN(16))
		inst := decode(t, func(a *Assembler) { a.Do(W64, Mov, reg, m) })
		got := inst.Args[1].(x86asm.Mem)
		index := x86asm.RAX + x86asm.Reg(m.Index)
		if m.Scale == 0 {
			index, got.Scale = 0, 0
		}
		if inst.Args[0] != x86asm.RAX+x86asm.Reg(reg) || got.Base != x86asm.RAX+x86asm.Reg(m.Base) ||
			got.Index != index || got.Scale != m.Scale || int32(got.Disp) != m.Offset {
			t.Fatalf("a load of register %d from %+v decodes as %v", reg, m, inst)
		}
	}
}

func TestInstructions(t *testing.T) {
	m := Mem{Base: SI, Offset: 4}
	for want, write := range map[string]func(*Assembler){
		"sbb ecx, r9d":                  func(a *Assembler) { a.Do(W32, Sbb, CX, R9) },
		"movzx r8d, word ptr [rsi+0x4]": func(a *Assembler) { a.Do(W32, LoadWord, R8, m) },
		"cmp r12d, 0x7f":                func(a *Assembler) { a.DoConst(W32, Cmp, R12, 0x7f) },
		"and edx, 0x80":                 func(a *Assembler) { a.DoConst(W32, And, DX, 0x80) },
		"test edx, 0x1":                 func(a *Assembler) { a.DoConst(W32, Test, DX, 1) },
		"cmp byte ptr [rsi+0x4], 0x6":   func(a *Assembler) { a.CheckByte(Cmp, m, 6) },
		"test byte ptr [rsi+0x4], 0x6":  func(a *Assembler) { a.CheckByte(Test, m, 6) },
		"imul r8d, ebx, 0x100":          func(a *Assembler) { a.MulConst(R8, BX, 0x100) },
		"mov dword ptr [rsi+0x4], r13d": func(a *Assembler) { a.Store(m, R13) },
		"add qword ptr [rsi+0x4], rbx":  func(a *Assembler) { a.AddTo(m, BX) },
		"mov r15d, 0x5":                 func(a *Assembler) { a.Set(R15, 5) },
		"mov dword ptr [rsi+0x4], 0x5":  func(a *Assembler) { a.Set(m, 5) },
		"mov r9, 0x10000000000":         func(a *Assembler) { a.Set64(R9, 1<<40) },
		"cmovz r10, r9":                 func(a *Assembler) { a.MoveIf(W64, NotEqual.Not(), R10, R9) },
		"shr r9, 0x20":                  func(a *Assembler) { a.Shift(W64, Right, R9, 32) },
		"shl edx, cl":                   func(a *Assembler) { a.ShiftByCX(W32, Left, DX) },
		"bswap r11d":                    func(a *Assembler) { a.Swap(W32, R11) },
		"div r8d":                       func(a *Assembler) { a.Divide(R8) },
		"lea r8, ptr [rip+0xff9]":       func(a *Assembler) { a.Address(R8, AddData(a, []uint32{1})) },
		"ret":                           (*Assembler).Return,
	} {
		if got := x86asm.IntelSyntax(decode(t, write), 0, nil); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestJumpsReachTheirLabels(t *testing.T) {
	const count = 5000
	rng := testbed.Rand(t)
	var a Assembler
	first, targets := a.NewLabels(count), make([]Label, count)
	for i := range targets {
		targets[i] = first + Label(min(max(i+rng.IntN(80)-40, 0), count-1))
		if a.Bind(first + Label(i)); i%2 == 0 {
			a.Jump(targets[i])
		} else {
			a.JumpIf(Above, targets[i])
		}
		for range rng.IntN(4) {
			a.Return()
		}
	}
	image := a.Link()
	for i, target := range targets {
		at := image.Offset(first + Label(i))
		inst, err := x86asm.Decode(image.Bytes[at:], 64)
		if err != nil {
			t.Fatal(err)
		}
		distance := int32(inst.Args[0].(x86asm.Rel))
		if at+int32(inst.Len)+distance != image.Offset(target) || inst.Len > shortJump && max(distance, -distance) < 100 {
			t.Fatalf("jump %d at %d is %v in %d bytes, for a label at %d", i, at, inst, inst.Len, image.Offset(target))
		}
	}
}
