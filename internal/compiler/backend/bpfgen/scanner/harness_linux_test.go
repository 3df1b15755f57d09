package scanner

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/regex"
)

// After the room for a UDP packet's headers, a test frame has three numbers:
// the database, and where the payload starts and ends.
const (
	udpHeaders = 42
	headerSize = udpHeaders + 12
)

// What a harness returns.
const (
	xdpAborted = iota // no such database
	xdpDrop           // a match
	xdpPass
)

// A harness is a program that returns a scanner's answer. It uses all the stack and call frames that callers may.
type harness struct {
	t       testing.TB
	program *ebpf.Program
	matches *ebpf.Map
}

func load(t testing.TB, tuning allowance, dbs ...*regex.Database) *harness {
	t.Helper()
	return loadWithFlags(t, unix.BPF_F_XDP_HAS_FRAGS, tuning, dbs...)
}

func loadWithFlags(t testing.TB, flags uint32, tuning allowance, dbs ...*regex.Database) *harness {
	t.Helper()
	testbed.NeedRoot(t)
	b := bpfasm.New()
	if flags != 0 {
		b.Hook = bpfasm.XDPFrags
	}
	set, err := newSet(b, dbs, tuning, true)
	if err != nil {
		t.Fatal(err)
	}
	const perGroup = 100
	main := b.Main()
	main.Emit(asm.Mov.Reg(ctx, r1), asm.StoreImm(stack, -96, 0, asm.Word))
	for first := 0; first < len(dbs); first += perGroup {
		group, next := dispatch(b, set, first, min(first+perGroup, len(dbs))), main.NewLabel()
		main.Emit(asm.Mov.Reg(r1, ctx), group.Call(), asm.JEq.Imm(r0, xdpAborted, next), asm.Return())
		main.Bind(next)
	}
	main.Emit(asm.Return())
	spec, err := b.Build()
	if err != nil {
		t.Fatal(err)
	}
	spec.Programs[bpfasm.ProgramName].Flags = flags
	collection, err := ebpf.NewCollectionWithOptions(spec, ebpf.CollectionOptions{Programs: ebpf.ProgramOptions{LogLevel: ebpf.LogLevelStats}})
	if refusal, refused := errors.AsType[*ebpf.VerifierError](err); refused {
		t.Fatalf("%-20v", refusal)
	} else if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(collection.Close)
	return &harness{t, collection.Programs[bpfasm.ProgramName], collection.Maps[bpfasm.MatchesMap]}
}

// dispatch returns xdpAborted unless the frame's database is in its range.
func dispatch(b *bpfasm.Builder, set *Set, first, end int) *bpfasm.Func {
	f := b.Global("group", bpfasm.Context)
	other := f.NewLabel()
	f.Emit(
		asm.StoreImm(stack, -128, 0, asm.Word), asm.StoreMem(stack, bpfasm.ContextAt, r1, asm.DWord),
		asm.Mov.Imm(asm.R6, 0), asm.Mov.Imm(asm.R7, 0), asm.Mov.Imm(asm.R8, 0), asm.Mov.Imm(asm.R9, 0),
		bpfasm.LoadData(r4, r1), bpfasm.LoadDataEnd(r5, r1), asm.Mov.Reg(r0, r4), asm.Add.Imm(r0, headerSize), asm.JGT.Reg(r0, r5, other),
		asm.LoadMem(r0, r4, udpHeaders, asm.Word), asm.LoadMem(r2, r4, udpHeaders+4, asm.Word), asm.LoadMem(r3, r4, udpHeaders+8, asm.Word),
	)
	for db := first; db < end; db++ {
		next := f.NewLabel()
		f.Emit(asm.JNE.Imm(r0, int32(db), next))
		if db%2 == 0 {
			set.Call(f, db)
		} else {
			set.Inline(f, db, -bpfasm.ContextAt)
		}
		f.Emit(asm.Mov.Reg(r1, r0), asm.Mov.Imm(r0, xdpPass), asm.Sub.Reg(r0, r1), asm.Return())
		f.Bind(next)
	}
	f.Bind(other)
	f.Emit(asm.Mov.Imm(r0, xdpAborted), asm.Return())
	return f
}

// frame puts a payload between bytes that a scan must not see.
func frame(db int, before, payload, after []byte) []byte {
	start := headerSize + len(before)
	header := bytes.Repeat([]byte{'x'}, headerSize)
	for i, number := range []int{db, start, start + len(payload)} {
		binary.LittleEndian.PutUint32(header[udpHeaders+4*i:], uint32(number))
	}
	return slices.Concat(header, before, payload, after)
}

func (h *harness) match(frame []byte) bool {
	h.t.Helper()
	result, err := h.program.Run(&ebpf.RunOptions{Data: frame})
	if err != nil || result != xdpDrop && result != xdpPass {
		h.t.Fatalf("result %d, error %v", result, err)
	}
	return result == xdpDrop
}
