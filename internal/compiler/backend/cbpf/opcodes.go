// Package cbpf reads, checks, writes and generates classic BPF: the filters of tcpdump and of Linux's sockets.
package cbpf

import (
	"golang.org/x/net/bpf"

	"github.com/baleen-xdp/baleen/internal/ir"
)

type instruction = bpf.RawInstruction

const scratchWords = 16

// An opcode is a class and, by class, a size and a mode or an operation and a source.
const (
	classMask   = 0x07
	classLoad   = 0x00
	classLoadX  = 0x01
	classStore  = 0x02
	classStoreX = 0x03
	classALU    = 0x04
	classJump   = 0x05
	classReturn = 0x06

	sizeMask = 0x18
	sizeWord = 0x00
	sizeHalf = 0x08
	sizeByte = 0x10

	modeMask     = 0xe0
	modeConstant = 0x00
	modeAbsolute = 0x20
	modeIndirect = 0x40
	modeScratch  = 0x60
	modeLength   = 0x80
	modeNibble   = 0xa0 // 4*([k]&0xf)

	fromX = 0x08

	opAdd    = classALU
	opSub    = classALU | 0x10
	opMul    = classALU | 0x20
	opDiv    = classALU | 0x30
	opOr     = classALU | 0x40
	opAnd    = classALU | 0x50
	opLsh    = classALU | 0x60
	opRsh    = classALU | 0x70
	opNeg    = classALU | 0x80
	opMod    = classALU | 0x90
	opXor    = classALU | 0xa0
	opJa     = classJump
	opJeq    = classJump | 0x10
	opJgt    = classJump | 0x20
	opJge    = classJump | 0x30
	opJset   = classJump | 0x40
	opRet    = classReturn
	opRetA   = classReturn | 0x10
	opTax    = 0x07
	opTxa    = 0x87
	opNibble = classLoadX | sizeByte | modeNibble
)

// A spelling is how tcpdump prints an opcode: a name, and a format for the operand.
type spelling struct{ name, operand string }

// spellings holds every valid opcode.
var spellings = func() map[uint16]spelling {
	all := map[uint16]spelling{
		classLoad | modeConstant: {"ld", "#0x%x"}, classLoad | modeScratch: {"ld", "M[%d]"}, classLoad | modeLength: {"ld", "#pktlen"},
		classLoadX | modeConstant: {"ldx", "#0x%x"}, classLoadX | modeScratch: {"ldx", "M[%d]"}, classLoadX | modeLength: {"ldx", "#pktlen"},
		opNibble: {"ldxb", "4*([%d]&0xf)"}, classStore: {"st", "M[%d]"}, classStoreX: {"stx", "M[%d]"},
		opNeg: {"neg", ""}, opJa: {"ja", "%d"}, opRet: {"ret", "#%d"}, opRetA: {"ret", ""}, opTax: {"tax", ""}, opTxa: {"txa", ""},
	}
	for size, name := range map[uint16]string{sizeWord: "ld", sizeHalf: "ldh", sizeByte: "ldb"} {
		all[size|modeAbsolute], all[size|modeIndirect] = spelling{name, "[%d]"}, spelling{name, "[x + %d]"}
	}
	for operand, names := range map[string]map[uint16]string{
		"#%d":   {opAdd: "add", opSub: "sub", opMul: "mul", opDiv: "div", opMod: "mod", opLsh: "lsh", opRsh: "rsh"},
		"#0x%x": {opAnd: "and", opOr: "or", opXor: "xor", opJeq: "jeq", opJgt: "jgt", opJge: "jge", opJset: "jset"},
	} {
		for op, name := range names {
			all[op], all[op|fromX] = spelling{name, operand}, spelling{name, "x"}
		}
	}
	return all
}()

var (
	opcodes = map[ir.Op]uint16{
		ir.Add: opAdd, ir.Sub: opSub, ir.Mul: opMul, ir.Div: opDiv, ir.Mod: opMod,
		ir.And: opAnd, ir.Or: opOr, ir.Xor: opXor, ir.Shl: opLsh, ir.Shr: opRsh,
	}
	loadSizes = map[ir.Op]uint16{ir.Load8: sizeByte, ir.Load16: sizeHalf, ir.Load32: sizeWord}
	jumps     = map[ir.Exit]uint16{ir.IfEqual: opJeq, ir.IfGreater: opJgt, ir.IfAnyBit: opJset}

	operations, loads, tests = inverse(opcodes), inverse(loadSizes), inverse(jumps)
)

func inverse[K, V comparable](m map[K]V) map[V]K {
	inverted := make(map[V]K, len(m))
	for k, v := range m {
		inverted[v] = k
	}
	return inverted
}

func class(in instruction) uint16 { return in.Op & classMask }

func isBranch(in instruction) bool { return class(in) == classJump && in.Op != opJa }

func readsScratch(in instruction) bool {
	return class(in) <= classLoadX && in.Op&modeMask == modeScratch
}

func writesScratch(in instruction) bool { return in.Op == classStore || in.Op == classStoreX }

func readsPacket(in instruction) bool {
	mode := in.Op & modeMask
	return class(in) <= classLoadX && (mode == modeAbsolute || mode == modeIndirect || mode == modeNibble)
}
