package dataplane

import (
	"fmt"
	"os"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/service/limit"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

const ethernetHeader = 14

// A Trial runs a program in the kernel on frames from user space. It attaches and pins nothing.
type Trial struct {
	collection *ebpf.Collection
	longest    int
	memories   map[string]memory
}

// NewTrial loads a program.
func NewTrial(spec *ebpf.CollectionSpec) (*Trial, error) {
	collection, err := load(spec, nil)
	if err != nil {
		return nil, err
	}
	longest, err := firstBufferSize()
	if err != nil {
		collection.Close()
		return nil, fmt.Errorf("this kernel does not allow test runs of XDP programs: %w", err)
	}
	t := &Trial{collection, longest, map[string]memory{}}
	for _, name := range []string{limit.BucketsMap, limit.BansMap, limit.ClockMap} {
		if array := collection.Maps[name]; array != nil {
			if t.memories[name], err = mapMemory(array); err != nil {
				t.Close()
				return nil, err
			}
		}
	}
	return t, nil
}

// Words returns the memory of one of package limit's maps, which lasts until Close, or nil if the program has no such map.
func (t *Trial) Words(name string) []uint64 { return t.memories[name].words() }

// SetTime sets the clock of a program that was compiled to report, in nanoseconds.
func (t *Trial) SetTime(nanoseconds uint64) {
	if clock := t.Words(limit.ClockMap); clock != nil {
		clock[0] = nanoseconds
	}
}

// firstBufferSize asks how much of a long frame a test run shows directly, which depends on how the kernel was built.
func firstBufferSize() (int, error) {
	const data, dataEnd = 0, 4 // in struct xdp_md
	probe, err := ebpf.NewProgram(&ebpf.ProgramSpec{Type: ebpf.XDP, Instructions: asm.Instructions{
		asm.LoadMem(asm.R0, asm.R1, dataEnd, asm.Word),
		asm.LoadMem(asm.R1, asm.R1, data, asm.Word),
		asm.Sub.Reg(asm.R0, asm.R1),
		asm.Return(),
	}})
	if err != nil {
		return 0, err
	}
	defer release(probe)
	size, err := probe.Run(&ebpf.RunOptions{Data: make([]byte, os.Getpagesize())})
	return int(size), err
}

// Fits reports whether the program would see the frame whole.
func (t *Trial) Fits(frame []byte) bool {
	return ethernetHeader <= len(frame) && len(frame) <= t.longest
}

// Run returns the program's result for a frame that fits.
func (t *Trial) Run(frame []byte) (uint32, error) {
	return t.collection.Programs[bpfasm.ProgramName].Run(&ebpf.RunOptions{Data: frame})
}

// Tallies returns the program's counters.
func (t *Trial) Tallies() ([]verdict.Tally, error) {
	return readTallies(t.collection.Maps[compiler.CountersMap])
}

// Close unloads the program.
func (t *Trial) Close() {
	for _, m := range t.memories {
		m.unmap()
	}
	t.collection.Close()
}
