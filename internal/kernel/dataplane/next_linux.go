package dataplane

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/cilium/ebpf"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/kernel/bpfsys"
	"github.com/baleen-xdp/baleen/internal/service/ahead"
)

// A successor is the XDP program that gets the packets that pass. The kernel lets a program call it only if the two
// agree on frags and on the attach type.
type successor struct {
	// Path is where it was pinned when it was chosen.
	Path string `json:"path"`
	shape

	program *ebpf.Program
	id      ebpf.ProgramID
}

func (n *successor) path() string {
	if n == nil {
		return ""
	}
	return n.Path
}

func (n *successor) isUntyped() bool { return n != nil && n.Untyped }

// chooseSuccessor opens the program that a placement names, or else the one that the links hand on to. It is nil for none.
func (p *pins) chooseSuccessor(path string, posts []post) (*successor, error) {
	switch path {
	case NoNext:
		return nil, nil
	case "":
		return p.keptSuccessor(posts)
	default:
		return openSuccessor(path)
	}
}

// keptSuccessor takes the program from the running filter, so it does not matter what has become of its pin.
func (p *pins) keptSuccessor(posts []post) (*successor, error) {
	for _, post := range posts {
		g, next := p.successorOf(post.pinnedLink)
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
	a, _ := g.summary()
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
	n.id = idOf(n.program)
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
			var caller *ebpf.Program
			if caller, err = n.caller(array); err == nil {
				release(caller)
				return nil
			}
		}
	}
	return fmt.Errorf("it cannot follow a program on an interface, as when it was loaded for a devmap or a cpumap: %w", err)
}

// kindFor says as which kind a filter must be loaded to call the successor, which may be nil.
func (n *successor) kindFor(iface string, kind bpfasm.Hook) (bpfasm.Hook, error) {
	switch {
	case n == nil:
		return kind, nil
	case kind == bpfasm.TC:
		return 0, fmt.Errorf("%s: a filter at TC cannot hand packets to the XDP program %s: use an XDP hook, or --next %s", iface, n.Path, NoNext)
	case n.Frags:
		return bpfasm.XDPFrags, nil
	case kind == bpfasm.XDPFrags:
		return 0, fmt.Errorf("%s has jumbo frames, and the next program, %s, was loaded without support for frags: "+
			"build it as xdp.frags, lower the MTU, or use --hook %s", iface, n.Path, Generic)
	default:
		return kind, nil
	}
}

// load loads a variant of a filter that hands on to the successor, which may be nil.
func (n *successor) load(spec *ebpf.CollectionSpec, v variant, lasting lastingMaps) (*ebpf.Collection, error) {
	loaded, err := n.loadAs(spec, v, lasting, true)
	if errors.Is(err, bpfsys.ErrNoTailCalls) {
		return n.loadAs(spec, v, lasting, false)
	}
	return loaded, err
}

func (n *successor) loadAs(spec *ebpf.CollectionSpec, v variant, lasting lastingMaps, yields bool) (*ebpf.Collection, error) {
	if spec = spec.Copy(); yields {
		ahead.Yield(spec)
	}
	if n != nil {
		if err := bpfasm.HandOn(spec); err != nil {
			return nil, err
		}
		n.give(spec.Programs[bpfasm.ProgramName])
	}
	if v.Scope != (bpfasm.Scope{}) {
		bpfasm.Narrow(spec, v.kind, v.Scope)
	}
	loaded, err := bpfsys.Load(spec, lasting)
	if err != nil || n == nil {
		return loaded, err
	}
	if err := loaded.Maps[bpfasm.NextMap].Put(uint32(0), n.program); err != nil {
		loaded.Close()
		return nil, fmt.Errorf("the kernel refuses %s as the next program: %w", n.Path, err)
	}
	return loaded, nil
}
