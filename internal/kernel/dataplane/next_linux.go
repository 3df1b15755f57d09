package dataplane

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/kernel/bpfsys"
)

// A successor is the XDP program that gets the packets that pass. The kernel lets a program call it only if the two
// agree on frags and on the attach type.
type successor struct {
	// Path is where it was pinned when it was chosen.
	Path  string `json:"path"`
	Frags bool   `json:"frags"`
	// Untyped is set if it was loaded with no expected attach type.
	Untyped bool `json:"untyped"`

	program *ebpf.Program
	id      ebpf.ProgramID
}

// A variant is one of the forms in which a filter is loaded.
type variant struct {
	kind bpfasm.Hook
	next ebpf.ProgramID
}

func (n *successor) path() string {
	if n == nil {
		return ""
	}
	return n.Path
}

func (n *successor) isUntyped() bool { return n != nil && n.Untyped }

// chooseSuccessor opens the program that a placement names, or else the one that the links hand on to. It is nil for none.
func (p *pins) chooseSuccessor(path string, links []*pinnedLink) (*successor, error) {
	switch path {
	case NoNext:
		return nil, nil
	case "":
		return p.keptSuccessor(links)
	default:
		return openSuccessor(path)
	}
}

// keptSuccessor takes the program from the running filter, so it does not matter what has become of its pin.
func (p *pins) keptSuccessor(links []*pinnedLink) (*successor, error) {
	for _, l := range links {
		g, next := p.successorOf(l)
		if next == nil {
			continue
		}
		array, err := ebpf.LoadPinnedMap(g.pin(nextName), nil)
		if err == nil {
			defer release(array)
			err = array.Lookup(uint32(0), &next.id)
		}
		if err == nil {
			next.program, err = ebpf.NewProgramFromID(next.id)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot keep %s as the next program (%w): give --next again, or --next %s", next.Path, err, NoNext)
		}
		return next, nil
	}
	return nil, nil
}

// successorOf returns nil for a link that has none. So it does if the link's pins are lost, which an apply must be able to mend.
func (p *pins) successorOf(l *pinnedLink) (generation, *successor) {
	g, err := p.generationOf(*l)
	if err != nil {
		return "", nil
	}
	a, _ := g.about()
	return g, a.Next
}

func openSuccessor(path string) (*successor, error) {
	program, err := ebpf.LoadPinnedProgram(path, nil)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("--next: nothing is pinned at %s", path)
	} else if err != nil {
		return nil, fmt.Errorf("--next: %s is not a program pinned in a BPF file system: %w", path, err)
	}
	next := &successor{Path: filepath.Clean(path), program: program}
	if err := next.probe(); err != nil {
		release(program)
		return nil, fmt.Errorf("--next: %s: %w", path, err)
	}
	return next, nil
}

// probe finds out what the kernel does not tell, by loading callers until it accepts one.
func (n *successor) probe() error {
	if kind := n.program.Type(); kind != ebpf.XDP {
		return fmt.Errorf("its type is %s, and only an XDP program can follow", kind)
	}
	info, err := n.program.Info()
	if err != nil {
		return err
	}
	n.id, _ = info.ID()
	array, err := ebpf.NewMap(bpfasm.NextMapSpec())
	if err != nil {
		return err
	}
	defer release(array)
	if err := array.Put(uint32(0), n.program); err != nil {
		return fmt.Errorf("the kernel allows no tail call to it, as for a program that is offloaded or bound to a device: %w", err)
	}
	for _, n.Untyped = range []bool{false, true} {
		for _, n.Frags = range []bool{false, true} {
			spec := &ebpf.ProgramSpec{Type: ebpf.XDP, Instructions: asm.Instructions{
				asm.LoadMapPtr(asm.R2, array.FD()), asm.Mov.Imm(asm.R0, 0), asm.Return(),
			}}
			n.match(spec)
			var caller *ebpf.Program
			if caller, err = ebpf.NewProgramWithOptions(spec, ebpf.ProgramOptions{LogDisabled: true}); err == nil {
				release(caller)
				return nil
			}
		}
	}
	return fmt.Errorf("it cannot follow a program on an interface, as when it was loaded for a devmap or a cpumap: %w", err)
}

func (n *successor) match(caller *ebpf.ProgramSpec) {
	caller.AttachType = ebpf.AttachXDP
	if n.Untyped {
		caller.AttachType = ebpf.AttachNone
	}
	if n.Frags {
		caller.Flags |= unix.BPF_F_XDP_HAS_FRAGS
	}
}

// variant says how a filter of some kind must be loaded to call the successor, which may be nil.
func (n *successor) variant(iface string, kind bpfasm.Hook) (variant, error) {
	switch {
	case n == nil:
		return variant{kind: kind}, nil
	case kind == bpfasm.TC:
		return variant{}, fmt.Errorf("%s: a filter at TC cannot hand packets to the XDP program %s: use an XDP hook, or --next %s", iface, n.Path, NoNext)
	case n.Frags:
		return variant{bpfasm.XDPFrags, n.id}, nil
	case kind == bpfasm.XDPFrags:
		return variant{}, fmt.Errorf("%s has jumbo frames, and the next program, %s, was loaded without support for frags: "+
			"build it as xdp.frags, lower the MTU, or use --hook %s", iface, n.Path, Generic)
	default:
		return variant{kind, n.id}, nil
	}
}

// load loads a filter that hands on to the successor, which may be nil.
func (n *successor) load(spec *ebpf.CollectionSpec, lasting lastingMaps) (*ebpf.Collection, error) {
	if n == nil {
		return bpfsys.Load(spec, lasting)
	}
	spec = spec.Copy()
	if err := bpfasm.HandOn(spec); err != nil {
		return nil, err
	}
	n.match(spec.Programs[bpfasm.ProgramName])
	loaded, err := bpfsys.Load(spec, lasting)
	if err != nil {
		return nil, err
	}
	if err := loaded.Maps[bpfasm.NextMap].Put(uint32(0), n.program); err != nil {
		loaded.Close()
		return nil, fmt.Errorf("the kernel refuses %s as the next program: %w", n.Path, err)
	}
	return loaded, nil
}

// changesAttachType reports what keeps the kernel from updating a link.
func (s *switchover) changesAttachType(t target, l *pinnedLink) bool {
	_, old := s.pins.successorOf(l)
	return old.isUntyped() != t.next.isUntyped()
}
