package testrun

import (
	"fmt"
	"os"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/kernel/bpfsys"
	"github.com/baleen-xdp/baleen/internal/packet"
	"github.com/baleen-xdp/baleen/internal/service"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// A Program is loaded in the kernel, and attached nowhere.
type Program struct {
	collection *ebpf.Collection
	outbound   *ebpf.Collection // nil if there are no such rules
	longest    int
	memories   map[string]bpfsys.Memory
}

// Load loads a program.
func Load(spec *ebpf.CollectionSpec) (*Program, error) {
	collection, err := bpfsys.Load(spec, nil)
	if err != nil {
		return nil, err
	}
	longest, err := firstBufferSize()
	if err != nil {
		collection.Close()
		return nil, fmt.Errorf("this kernel does not allow test runs of XDP programs: %w", err)
	}
	p := &Program{collection: collection, longest: longest, memories: map[string]bpfsys.Memory{}}
	for name, array := range collection.Maps {
		// Large tables are mappable only to align them. They are frozen, and belong to no service.
		if array.Flags()&bpfasm.Mappable == 0 || array.Flags()&unix.BPF_F_RDONLY_PROG != 0 {
			continue
		}
		memory, err := bpfsys.Mmap(array)
		if err != nil {
			p.Close()
			return nil, err
		}
		p.memories[name] = memory
	}
	return p, nil
}

// LoadOutbound adds a program for the frames that leave. It gets this one's counters and services' arrays, and so its clock.
func (p *Program) LoadOutbound(spec *ebpf.CollectionSpec) (err error) {
	shared := map[string]*ebpf.Map{}
	for name := range spec.Maps {
		if _, isArray := p.memories[name]; isArray || name == bpfasm.CountersMap {
			shared[name] = p.collection.Maps[name]
		}
	}
	p.outbound, err = bpfsys.Load(spec, shared)
	return err
}

// Observe runs the program of LoadOutbound, if there is one, on a frame that fits.
func (p *Program) Observe(frame []byte) (err error) {
	if p.outbound != nil {
		_, err = p.outbound.Programs[bpfasm.ProgramName].Run(&ebpf.RunOptions{Data: frame})
	}
	return err
}

// Words returns the memory of a service's array, which lasts until Close, or nil if the program has no such map.
func (p *Program) Words(name string) []uint64 { return p.memories[name].Words() }

// SetTime sets the clock of a program that was compiled to report, in nanoseconds.
func (p *Program) SetTime(nanoseconds uint64) {
	if clock := p.Words(service.ClockMap.Name()); clock != nil {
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
	defer func() { _ = probe.Close() }()
	size, err := probe.Run(&ebpf.RunOptions{Data: make([]byte, os.Getpagesize())})
	return int(size), err
}

// Fits reports whether the program would see the frame whole.
func (p *Program) Fits(frame []byte) bool {
	return packet.EtherSize <= len(frame) && len(frame) <= p.longest
}

// Run returns the program's result for a frame that fits.
func (p *Program) Run(frame []byte) (uint32, error) {
	return p.collection.Programs[bpfasm.ProgramName].Run(&ebpf.RunOptions{Data: frame})
}

// Tallies returns the program's counters.
func (p *Program) Tallies() ([]verdict.Tally, error) {
	return bpfsys.ReadTallies(p.collection.Maps[bpfasm.CountersMap])
}

// Close unloads the program.
func (p *Program) Close() {
	for _, m := range p.memories {
		m.Unmap()
	}
	p.collection.Close()
	if p.outbound != nil {
		p.outbound.Close()
	}
}
