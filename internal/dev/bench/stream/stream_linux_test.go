package stream

import (
	"os"
	"runtime"
	"slices"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

// adder adds up the lengths of its frames, and their last bytes.
func adder(s *Stream, flags uint32) (Program, *ebpf.Map) {
	sums := s.newMap(ebpf.MapSpec{Type: ebpf.Array, ValueSize: 16, MaxEntries: 1})
	spec := &ebpf.ProgramSpec{Type: ebpf.XDP, AttachType: ebpf.AttachXDP, Flags: flags, Instructions: asm.Instructions{
		asm.Mov.Reg(asm.R6, asm.R1), asm.LoadMapValue(asm.R7, sums.FD(), 0),
		asm.FnXdpGetBuffLen.Call(), asm.StoreXAdd(asm.R7, asm.R0, asm.DWord),
		asm.Mov.Reg(asm.R1, asm.R6), asm.Mov.Reg(asm.R2, asm.R0), asm.Add.Imm(asm.R2, -1),
		asm.Mov.Reg(asm.R3, asm.RFP), asm.Add.Imm(asm.R3, -1), asm.Mov.Imm(asm.R4, 1),
		asm.FnXdpLoadBytes.Call(),
		asm.LoadMem(asm.R0, asm.RFP, -1, asm.Byte), asm.Add.Imm(asm.R7, 8), asm.StoreXAdd(asm.R7, asm.R0, asm.DWord),
		asm.Mov.Imm(asm.R0, xdpPass), asm.Return(),
	}}
	return Program{s.newProgram(spec), spec}, sums
}

func TestProgramSeesEachFrameInTurn(t *testing.T) {
	for flags, cases := range map[uint32][][]int{0: {{64, 64, 64}, {61, 1500, 14}}, unix.BPF_F_XDP_HAS_FRAGS: {{9000, 9000, 9000}}} {
		for _, lengths := range cases {
			var frames [][]byte
			for i, length := range lengths {
				frames = append(frames, append(make([]byte, length-1), 1<<(2*i)))
			}
			s := New(t, frames)
			program, sums := adder(s, flags)
			timer := s.Timer(program)
			Race(2, 2, s.Empty(), Together(t, Cores(t), timer))
			// A signal makes a test run start over, and the stream then goes further.
			fed := int(timer.Fed())
			if fed < 4 {
				t.Errorf("counted %d frames, want at least 4", fed)
			}
			var got, want [2]uint64
			for i := range fed {
				frame := frames[i%len(frames)]
				want[0] += uint64(len(frame))
				want[1] += uint64(frame[len(frame)-1])
			}
			must(t, sums.Lookup(uint32(0), &got))
			if got != want {
				t.Errorf("%d frames of %v bytes add up to %v, want %v", fed, lengths, got, want)
			}
		}
	}
}

func TestRaceKeepsTheFastestTurn(t *testing.T) {
	times := []float64{5, 9, 3, 10, 4, 8}
	timer := Timer{Run: func(int) (next float64) {
		next, times = times[0], times[1:]
		return next
	}}
	costs := Race(3, 1, timer, timer)
	if got := []float64{costs[0].Nanoseconds, costs[1].Nanoseconds}; !slices.Equal(got, []float64{3, 8}) {
		t.Errorf("got %v, want 3 and 8", got)
	}
}

// The kernel counts page faults itself, so this works without the processor's counters.
func TestCounterCounts(t *testing.T) {
	const pages = 100
	testbed.NeedRoot(t)
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	memory, err := unix.Mmap(-1, 0, pages*os.Getpagesize(), unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	must(t, err)
	stop := startCounter(0, unix.PERF_TYPE_SOFTWARE, unix.PERF_COUNT_SW_PAGE_FAULTS)
	clear(memory)
	if faults := stop(); faults < pages {
		t.Errorf("counted %v faults on %d new pages", faults, pages)
	}
	must(t, unix.Munmap(memory))
}
