package stream

import (
	"cmp"
	"encoding/binary"
	"slices"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

const (
	xdpAborted, xdpPass = 0, 2
	// A test run spreads a longer frame over several buffers.
	oneBuffer = 3500
	// Costs takes so many turns, each through the whole stream and at least so many frames.
	rounds, fewestFrames = 9, 1 << 14
)

// A Program is a loaded XDP program, with the spec that it was loaded from.
type Program struct {
	*ebpf.Program
	Spec *ebpf.ProgramSpec
}

// Load loads a collection until the test ends, and returns one of its programs.
func Load(tb testing.TB, spec *ebpf.CollectionSpec, name string) Program {
	tb.Helper()
	collection, err := ebpf.NewCollection(spec)
	must(tb, err)
	tb.Cleanup(collection.Close)
	return Program{collection.Programs[name], spec.Programs[name]}
}

// A Stream holds frames in the kernel. A feeder writes the next one over a test run's packet, as a card would,
// and jumps to the program under test.
type Stream struct {
	// Frames are those given to New.
	Frames [][]byte

	tb                testing.TB
	shortest, longest []byte
	slots             *ebpf.Map // each has a frame, then its length
	empty             Timer
	owned             []interface{ Close() error }
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// New takes frames that each fit in one buffer, or else frames of one length.
func New(tb testing.TB, frames [][]byte) *Stream {
	tb.Helper()
	testbed.NeedRoot(tb)
	byLength := func(a, b []byte) int { return cmp.Compare(len(a), len(b)) }
	s := &Stream{Frames: frames, tb: tb, shortest: slices.MinFunc(frames, byLength), longest: slices.MaxFunc(frames, byLength)}
	tb.Cleanup(s.Close)
	if s.ragged() && len(s.longest) > oneBuffer {
		tb.Fatalf("frames of more than %d bytes must all have one length", oneBuffer)
	}
	slotSize := (len(s.longest) + 7) &^ 7
	if s.ragged() {
		slotSize += 8
	}
	s.slots = s.newMap(ebpf.MapSpec{Type: ebpf.Array, ValueSize: uint32(slotSize), MaxEntries: uint32(len(frames))})
	slot := make([]byte, slotSize)
	for i, frame := range frames {
		binary.NativeEndian.PutUint64(slot[slotSize-8:], uint64(len(frame)))
		copy(slot, frame)
		must(tb, s.slots.Put(uint32(i), slot))
	}
	spec := &ebpf.ProgramSpec{Type: ebpf.XDP, Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, xdpPass), asm.Return()}}
	if len(s.longest) > oneBuffer {
		spec.Flags = unix.BPF_F_XDP_HAS_FRAGS
	}
	s.empty = s.Timer(Program{s.newProgram(spec), spec})
	return s
}

// Close frees the kernel's memory before the test ends.
func (s *Stream) Close() {
	for _, object := range s.owned {
		_ = object.Close()
	}
	s.owned = nil
}

func (s *Stream) ragged() bool { return len(s.shortest) < len(s.longest) }

func (s *Stream) newMap(spec ebpf.MapSpec) *ebpf.Map {
	spec.KeySize = 4
	m, err := ebpf.NewMap(&spec)
	must(s.tb, err)
	s.owned = append(s.owned, m)
	return m
}

func (s *Stream) newProgram(spec *ebpf.ProgramSpec) *ebpf.Program {
	spec.License = "Dual MIT/GPL"
	program, err := ebpf.NewProgram(spec)
	must(s.tb, err)
	s.owned = append(s.owned, program)
	return program
}

// Empty times a program that does nothing, which gives the cost of the test run and the feeder.
func (s *Stream) Empty() Timer { return s.empty }

// Timer times whole test runs of a program. Each timer has its own place in the stream, so several can run at once.
func (s *Stream) Timer(p Program) Timer {
	s.tb.Helper()
	if len(s.longest) > oneBuffer && p.Spec.Flags&unix.BPF_F_XDP_HAS_FRAGS == 0 {
		s.tb.Fatal("a program without frags would see only the start of each frame")
	}
	target := s.newMap(ebpf.MapSpec{Type: ebpf.ProgramArray, ValueSize: 4, MaxEntries: 1})
	cursor := s.newMap(ebpf.MapSpec{Type: ebpf.Array, ValueSize: 16, MaxEntries: 1}) // the next slot, and the frames so far
	// A tail call needs the same flags and attach type on both sides.
	feeder := s.newProgram(&ebpf.ProgramSpec{Type: ebpf.XDP, AttachType: p.Spec.AttachType, Flags: p.Spec.Flags, Instructions: s.feed(cursor, target)})
	must(s.tb, target.Put(uint32(0), p.Program))
	fed := func() uint64 {
		var words [2]uint64
		must(s.tb, cursor.Lookup(uint32(0), &words))
		return words[1]
	}
	return Timer{Fed: fed, Run: func(frames int) float64 {
		action, each, err := feeder.Benchmark(s.longest, frames, nil)
		if err != nil || action == xdpAborted {
			s.tb.Errorf("the test run ended with action %d and error %v", action, err)
		}
		return float64(each)
	}}
}

// feed is this program:
//
//	slot := slots[cursor]; cursor = (cursor + 1) % len(slots); fed++
//	if the lengths vary { resize the packet to slot.length }
//	copy(packet, slot.frame)
//	goto target
func (s *Stream) feed(cursor, target *ebpf.Map) asm.Instructions {
	const packet, slot, length = asm.R6, asm.R7, asm.R8
	code := asm.Instructions{
		asm.Mov.Reg(packet, asm.R1),
		asm.LoadMapValue(asm.R1, cursor.FD(), 0),
		asm.LoadMem(asm.R0, asm.R1, 8, asm.DWord), asm.Add.Imm(asm.R0, 1), asm.StoreMem(asm.R1, 8, asm.R0, asm.DWord),
		asm.LoadMem(asm.R0, asm.R1, 0, asm.Word),
		asm.StoreMem(asm.RFP, -4, asm.R0, asm.Word),
		asm.Add.Imm(asm.R0, 1),
		asm.JLT.Imm(asm.R0, int32(len(s.Frames)), "advance"),
		asm.Mov.Imm(asm.R0, 0),
		asm.StoreMem(asm.R1, 0, asm.R0, asm.Word).WithSymbol("advance"),
		asm.LoadMapPtr(asm.R1, s.slots.FD()),
		asm.Mov.Reg(asm.R2, asm.RFP), asm.Add.Imm(asm.R2, -4),
		asm.FnMapLookupElem.Call(),
		asm.JEq.Imm(asm.R0, 0, "abort"),
		asm.Mov.Reg(slot, asm.R0),
		asm.Mov.Imm(length, int32(len(s.longest))),
	}
	if s.ragged() {
		code = append(code,
			asm.LoadMem(length, slot, int16(s.slots.ValueSize()-8), asm.DWord),
			asm.JLT.Imm(length, 1, "abort"), asm.JGT.Imm(length, int32(len(s.longest)), "abort"),
			asm.Mov.Reg(asm.R1, packet), asm.FnXdpGetBuffLen.Call(),
			asm.Mov.Reg(asm.R1, packet), asm.Mov.Reg(asm.R2, length), asm.Sub.Reg(asm.R2, asm.R0),
			asm.FnXdpAdjustTail.Call(),
			asm.JNE.Imm(asm.R0, 0, "abort"),
		)
	}
	return append(code,
		asm.Mov.Reg(asm.R1, packet), asm.Mov.Imm(asm.R2, 0), asm.Mov.Reg(asm.R3, slot), asm.Mov.Reg(asm.R4, length),
		asm.FnXdpStoreBytes.Call(),
		asm.JNE.Imm(asm.R0, 0, "abort"),
		asm.Mov.Reg(asm.R1, packet), asm.LoadMapPtr(asm.R2, target.FD()), asm.Mov.Imm(asm.R3, 0),
		asm.FnTailCall.Call(),
		asm.Mov.Imm(asm.R0, xdpAborted).WithSymbol("abort"),
		asm.Return(),
	)
}

// Race races timers through the whole stream.
func (s *Stream) Race(timers ...Timer) []Cost {
	return Race(rounds, max(len(s.Frames), fewestFrames), timers...)
}

// Costs races programs, and returns what each costs beyond an empty one.
func (s *Stream) Costs(programs ...Program) []Cost {
	timers := []Timer{s.empty}
	for _, p := range programs {
		timers = append(timers, s.Timer(p))
	}
	costs := s.Race(timers...)
	for i := range programs {
		costs[1+i] = costs[1+i].Minus(costs[0])
	}
	return costs[1:]
}
