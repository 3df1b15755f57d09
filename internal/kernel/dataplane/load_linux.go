package dataplane

import (
	"context"
	"fmt"
	"slices"

	"github.com/cilium/ebpf"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/kernel/pindir"
)

// Kinds returns the kinds of program that a Filter must have for a placement.
func (d Dataplane) Kinds(ctx context.Context, where Placement) (kinds []bpfasm.Hook, err error) {
	err = d.withPins(ctx, pindir.Reading, func(p *pins) error {
		all, err := p.targets(where)
		defer all.close()
		if err != nil {
			return err
		}
		for _, t := range all {
			hooks := []Hook{t.hook}
			if t.hook == Auto { // the driver may refuse
				hooks = []Hook{Native, Generic}
			}
			for _, hook := range hooks {
				v, err := t.variant(hook)
				if err != nil {
					return err
				}
				kinds = append(kinds, v.kind)
			}
		}
		return nil
	})
	slices.Sort(kinds)
	return slices.Compact(kinds), err
}

// Loaded is a filter that the kernel has accepted, and that no packet meets yet. It can be attached once.
type Loaded struct {
	dataplane Dataplane
	filter    Filter
	where     Placement
	programs  map[variant]*loadedProgram
}

// A loadedProgram is one variant of a filter.
type loadedProgram struct {
	// lasting holds the maps that the namespace had when the program was loaded.
	lasting    lastingMaps
	next       *successor
	collection *ebpf.Collection
	pinned     bool
}

// Load has the kernel verify a filter, which can take seconds. It holds no lock meanwhile, and pins nothing.
func (d Dataplane) Load(ctx context.Context, filter Filter, where Placement) (*Loaded, error) {
	l := &Loaded{d, filter, where, map[variant]*loadedProgram{}}
	var all targets
	err := d.withPins(ctx, pindir.Reading, func(p *pins) (err error) {
		all, err = p.targets(where)
		for _, t := range all {
			if err == nil {
				err = l.plan(p, t)
			}
		}
		return err
	})
	defer all.close()
	for v, program := range l.programs {
		if err == nil {
			program.collection, err = program.next.load(filter.Programs[v.kind], program.lasting)
		}
	}
	if err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

func (l *Loaded) plan(p *pins, t target) error {
	v, err := t.variant(t.hook)
	if err == nil && l.programs[v] == nil {
		var lasting lastingMaps
		lasting, err = l.openLasting(p, t, v)
		l.programs[v] = &loadedProgram{lasting: lasting, next: t.next}
	}
	return err
}

func (l *Loaded) openLasting(p *pins, t target, v variant) (lastingMaps, error) {
	if l.filter.Programs[v.kind] == nil {
		return nil, fmt.Errorf("%s: %w", t.name(), ErrPlacementChanged)
	}
	return p.openLasting(l.filter.Maps)
}

// pinned returns the program that a target needs at a hook, pinned as a generation. It loads that now if Load
// did not foresee it, or if another command has since made or removed a lasting map.
func (l *Loaded) pinned(p *pins, t target, hook Hook) (*ebpf.Program, error) {
	v, err := t.variant(hook)
	if err != nil {
		return nil, err
	}
	program := l.programs[v]
	if program != nil && program.pinned {
		return program.collection.Programs[bpfasm.ProgramName], nil
	}
	lasting, err := l.openLasting(p, t, v)
	if err != nil {
		return nil, err
	}
	if program != nil && lasting.same(program.lasting) {
		lasting.close()
	} else {
		program.close()
		program = &loadedProgram{lasting: lasting}
		l.programs[v] = program
		if program.collection, err = t.next.load(l.filter.Programs[v.kind], lasting); err != nil {
			return nil, err
		}
	}
	if err := p.pinLasting(l.filter.Maps, program.collection, program.lasting); err != nil {
		return nil, err
	}
	if err := p.addGeneration(program.collection, l.filter, v.kind, t.next); err != nil {
		return nil, fmt.Errorf("pinning the filter: %w", err)
	}
	program.pinned = true
	return program.collection.Programs[bpfasm.ProgramName], nil
}

// Close unloads whatever is not attached.
func (l *Loaded) Close() {
	for _, program := range l.programs {
		program.close()
	}
	clear(l.programs)
}

func (p *loadedProgram) close() {
	if p == nil {
		return
	}
	p.lasting.close()
	if p.collection != nil {
		p.collection.Close()
	}
}
