package limit

import (
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
)

// The maps, each an array of one value that user space can map. A program has only those that it needs.
const (
	BucketsMap = "baleen_buckets"
	BansMap    = "baleen_bans"
	// ClockMap holds the time in nanoseconds, in a program for test runs.
	ClockMap = "baleen_clock"
)

// mappable is BPF_F_MMAPABLE. It also starts the value on a page, and so each set on a cache line.
const mappable = 1 << 10

// The registers that outlast a helper.
const (
	regRow = asm.R6
	regNow = asm.R7
	regTag = asm.R8
	regSet = asm.R9
)

// The stack of a service.
const (
	addressAt = -addressSize
	familyAt  = addressAt - 8
	spareAt   = familyAt - 8
)

// A Generator provides the services to one eBPF program.
type Generator struct {
	// Secret keys the stores that the program starts with. The zero one is a Limiter's.
	Secret Secret
	// MapClock takes the time from ClockMap, and not from the kernel's monotonic clock.
	MapClock bool

	rows, rowOf bpfasm.Table
	tabled      bool
}

// A coder writes a service. Code that runs to its end answers no.
type coder struct {
	*bpfasm.Func
	yes, no  string
	storeMap string
	mapClock bool
}

// Provide adds the function of a service. All services must be of the same rules.
func (g *Generator) Provide(b *bpfasm.Builder, s Service) *bpfasm.Func {
	if !g.tabled {
		g.rows, g.rowOf, g.tabled = b.AddTable(bytesOf(s.Rules.rows)), b.AddTable(bytesOf(s.Rules.rowOf)), true
	}
	c := coder{Func: b.Global(s.String(), bpfasm.Context, bpfasm.Scalar, bpfasm.Scalar, bpfasm.Scalar, bpfasm.Scalar), mapClock: g.MapClock}
	c.yes, c.no, c.storeMap = c.NewLabel(), c.NewLabel(), BansMap
	words := bansSize
	if s.Op == Exceeds {
		c.storeMap, words = BucketsMap, bucketsSize
	}
	addArray(b, c.storeMap, newStore(words, g.Secret))
	if g.MapClock {
		addArray(b, ClockMap, []uint64{0})
	}

	c.Emit(
		asm.Mov.Reg32(asm.R2, asm.R2),
		asm.JGE.Imm(asm.R2, int32(len(s.Rules.rowOf)), c.no),
		asm.LSh.Imm(asm.R2, 2),
		g.rowOf.Address(asm.R0),
		asm.Add.Reg(asm.R0, asm.R2),
		asm.LoadMem(asm.R0, asm.R0, 0, asm.Word),
		asm.JGE.Imm(asm.R0, int32(len(s.Rules.rows)), c.no),
		asm.Mul.Imm(asm.R0, int32(unsafe.Sizeof(row{}))),
		g.rows.Address(regRow),
		asm.Add.Reg(regRow, asm.R0),
	)
	[...]func(){Exceeds: c.exceeds, Banned: c.banned, Impose: c.impose}[s.Op]()
	c.Bind(c.no)
	c.Emit(asm.Mov.Imm(asm.R0, 0), asm.Return())
	if s.Op != Impose { // the verifier refuses code that nothing reaches
		c.Bind(c.yes)
		c.Emit(asm.Mov.Imm(asm.R0, 1), asm.Return())
	}
	return c.Func
}

func addArray(b *bpfasm.Builder, name string, words []uint64) {
	b.AddMap(&ebpf.MapSpec{
		Name: name, Type: ebpf.Array, KeySize: 4, ValueSize: uint32(len(words) * wordSize), MaxEntries: 1, Flags: mappable,
		Contents: []ebpf.MapKV{{Key: uint32(0), Value: bytesOf(words)}},
	})
}

func bytesOf[T row | uint32 | uint64](items []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(&items[0])), len(items)*int(unsafe.Sizeof(items[0])))
}

// storeFrom points dst at a word of the store.
func (c coder) storeFrom(dst asm.Register, word int32) asm.Instruction {
	return asm.LoadMapValue(dst, 0, uint32(word*wordSize)).WithReference(c.storeMap)
}

// readClock sets regNow, in nanoseconds, and may change R0 to R5.
func (c coder) readClock() {
	if c.mapClock {
		c.Emit(asm.LoadMapValue(asm.R0, 0, 0).WithReference(ClockMap), asm.LoadMem(regNow, asm.R0, 0, asm.DWord))
	} else {
		c.Emit(asm.FnKtimeGetNs.Call(), asm.Mov.Reg(regNow, asm.R0))
	}
}

// atomically works on the time of the seat in regSet. It sets the constant itself, because package asm (v0.22) leaves
// that 0, which makes any operation an add.
func atomically(op asm.AtomicOp, src asm.Register) asm.Instruction {
	ins := op.Mem(regSet, src, asm.DWord, timeAt)
	ins.Constant = int64(op >> 8)
	return ins
}
