// Package bpfvm interprets the eBPF that Baleen generates for XDP, and counts what it executes.
// It panics on code that the kernel would refuse or that Baleen does not generate.
package bpfvm

import (
	"encoding/binary"
	"fmt"
	"math/bits"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
)

// A pointer has the number of a region above an offset in it. Each map is a region, after these.
const (
	_ = iota // null
	contextRegion
	packetRegion
	stackRegion
	socketRegion
	firstMapRegion

	regionShift = 32
	stackSize   = 512
	maxDepth    = 8
)

// A Machine runs one program. Its maps keep their content from frame to frame.
type Machine struct {
	code    []instruction // by slot
	regions [][]byte
	maps    map[uint64]*ebpf.MapSpec // by region
	named   map[string]uint64        // the regions of maps
	now     uint64
	cost    int
}

// An instruction has its references resolved: imm is the address of a map, or the slot of a function.
type instruction struct {
	class    asm.Class
	alu      asm.ALUOp
	jump     asm.JumpOp
	dst, src asm.Register
	fromReg  bool // for a swap: to big-endian
	isAtomic bool
	size     uint8
	offset   int16
	imm      uint64
}

// New loads a program.
func New(spec *ebpf.CollectionSpec) *Machine {
	m := &Machine{regions: make([][]byte, firstMapRegion), maps: map[uint64]*ebpf.MapSpec{}, named: map[string]uint64{}}
	m.regions[contextRegion], m.regions[stackRegion] = make([]byte, contextSize), make([]byte, maxDepth*stackSize)
	m.regions[socketRegion] = listener()
	for name, mapSpec := range spec.Maps {
		m.addMap(name, mapSpec)
	}
	code, functions := spec.Programs[bpfasm.ProgramName].Instructions, map[string]uint64{}
	for at := code.Iterate(); at.Next(); {
		functions[at.Ins.Symbol()] = uint64(at.Offset)
	}
	for _, ins := range code {
		op := ins.OpCode
		decoded := instruction{
			class: op.Class(), alu: op.ALUOp(), jump: op.JumpOp(), dst: ins.Dst, src: ins.Src, offset: ins.Offset,
			fromReg: op&asm.OpCode(asm.RegSource) != 0, isAtomic: op.Mode() == asm.AtomicMode,
			size: uint8(op.Size().Sizeof()), imm: uint64(int32(ins.Constant)),
		}
		switch {
		case ins.IsFunctionCall():
			decoded.imm = functions[ins.Reference()]
		case ins.IsLoadFromMap():
			decoded.imm = m.named[ins.Reference()]<<regionShift | uint64(ins.Constant)>>32
		case op.IsDWordLoad():
			decoded.imm = uint64(ins.Constant)
		}
		if m.code = append(m.code, decoded); op.IsDWordLoad() {
			m.code = append(m.code, instruction{})
		}
	}
	return m
}

// Run returns the program's result for a frame, and its cost: the instructions executed, with bpfasm.Charge for helpers.
func (m *Machine) Run(frame []byte) (result uint32, cost int) {
	m.regions[packetRegion], m.cost = append(m.regions[packetRegion][:0], frame...), 0
	result = uint32(m.call(0, 1, [16]uint64{asm.R1: contextRegion << regionShift}))
	return result, m.cost
}

func (m *Machine) call(slot, depth int, r [16]uint64) uint64 {
	r[asm.RFP] = stackRegion<<regionShift | uint64(depth*stackSize)
	for {
		ins := &m.code[slot]
		slot++
		m.cost++
		dst, operand := &r[ins.dst&15], ins.imm
		if ins.fromReg {
			operand = r[ins.src&15]
		}
		switch ins.class {
		case asm.ALU64Class:
			*dst = compute(ins, *dst, operand, 64)
		case asm.ALUClass:
			if ins.alu == asm.Swap {
				*dst = swap(ins, *dst)
			} else {
				*dst = uint64(uint32(compute(ins, uint64(uint32(*dst)), uint64(uint32(operand)), 32)))
			}
		case asm.LdClass:
			*dst = ins.imm
			slot++
		case asm.LdXClass:
			*dst = m.load(r[ins.src]+uint64(ins.offset), ins.size)
		case asm.StClass:
			m.store(*dst+uint64(ins.offset), ins.size, ins.imm)
		case asm.StXClass:
			if ins.isAtomic {
				m.atomic(ins, &r)
			} else {
				m.store(*dst+uint64(ins.offset), ins.size, r[ins.src])
			}
		case asm.Jump32Class: // in the upper halves, the numbers keep their signs
			if holds(ins.jump, *dst<<32, operand<<32) {
				slot += int(ins.offset)
			}
		case asm.JumpClass:
			switch {
			case ins.jump == asm.Exit:
				return r[asm.R0]
			case ins.jump == asm.Call && ins.src == asm.PseudoCall:
				r[asm.R0] = m.call(int(ins.imm), depth+1, r)
			case ins.jump == asm.Call:
				r[asm.R0] = m.helper(asm.BuiltinFunc(ins.imm), &r)
			case holds(ins.jump, *dst, operand):
				slot += int(ins.offset)
			}
		}
	}
}

func compute(ins *instruction, x, y, width uint64) uint64 {
	switch ins.alu {
	case asm.Mov:
		return y
	case asm.Add:
		return x + y
	case asm.Sub:
		return x - y
	case asm.Mul:
		return x * y
	case asm.Div:
		if y == 0 {
			return 0
		}
		return x / y
	case asm.Mod:
		if y == 0 {
			return x
		}
		return x % y
	case asm.And:
		return x & y
	case asm.Or:
		return x | y
	case asm.Xor:
		return x ^ y
	case asm.Neg:
		return -x
	case asm.LSh:
		return x << (y & (width - 1))
	case asm.RSh:
		return x >> (y & (width - 1))
	case asm.ArSh:
		return uint64(int64(x<<(64-width)) >> (64 - width + y&(width-1)))
	}
	panic(fmt.Sprint("bpfvm: no operation ", ins.alu))
}

func swap(ins *instruction, x uint64) uint64 {
	if unused := 64 - ins.imm; !ins.fromReg {
		return x << unused >> unused
	}
	return bits.ReverseBytes64(x) >> (64 - ins.imm)
}

func holds(op asm.JumpOp, x, y uint64) bool {
	switch op {
	case asm.Ja:
		return true
	case asm.JEq:
		return x == y
	case asm.JNE:
		return x != y
	case asm.JSet:
		return x&y != 0
	case asm.JGT:
		return x > y
	case asm.JGE:
		return x >= y
	case asm.JLT:
		return x < y
	case asm.JLE:
		return x <= y
	case asm.JSGT:
		return int64(x) > int64(y)
	case asm.JSGE:
		return int64(x) >= int64(y)
	case asm.JSLT:
		return int64(x) < int64(y)
	case asm.JSLE:
		return int64(x) <= int64(y)
	}
	panic(fmt.Sprint("bpfvm: no jump ", op))
}

// from returns the memory from an address to the end of its region.
func (m *Machine) from(address uint64) []byte {
	return m.regions[address>>regionShift][uint32(address):]
}

// The start of struct xdp_md, whose first two words read as pointers.
const (
	contextData    = contextRegion << regionShift
	contextDataEnd = contextData + 4
	contextSize    = 24
)

func (m *Machine) load(address uint64, size uint8) uint64 {
	switch bytes := m.from(address); {
	case address == contextData:
		return packetRegion << regionShift
	case address == contextDataEnd:
		return packetRegion<<regionShift | uint64(len(m.regions[packetRegion]))
	case size == 1:
		return uint64(bytes[0])
	case size == 2:
		return uint64(binary.LittleEndian.Uint16(bytes))
	case size == 4:
		return uint64(binary.LittleEndian.Uint32(bytes))
	default:
		return binary.LittleEndian.Uint64(bytes)
	}
}

func (m *Machine) store(address uint64, size uint8, value uint64) {
	var bytes [8]byte
	binary.LittleEndian.PutUint64(bytes[:], value)
	_ = m.from(address)[size-1]
	copy(m.from(address), bytes[:size])
}

func (m *Machine) atomic(ins *instruction, r *[16]uint64) {
	address := r[ins.dst] + uint64(ins.offset)
	old := m.load(address, ins.size)
	switch op := asm.AtomicOp(ins.imm << 8); op {
	case asm.AddAtomic:
		m.store(address, ins.size, old+r[ins.src])
	case asm.FetchAdd:
		m.store(address, ins.size, old+r[ins.src])
		r[ins.src] = old
	case asm.CmpXchg:
		if old == r[asm.R0] {
			m.store(address, ins.size, r[ins.src])
		}
		r[asm.R0] = old
	default:
		panic(fmt.Sprint("bpfvm: no atomic operation ", op))
	}
}
