package dataplane

import (
	"context"
	"fmt"
	"slices"

	"github.com/cilium/ebpf"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/kernel/attachpoint"
	"github.com/baleen-xdp/baleen/internal/kernel/pindir"
	"github.com/baleen-xdp/baleen/internal/warning"
)

// Requirements returns what a Filter must have for a placement, whatever the drivers go on to refuse.
func (d Dataplane) Requirements(ctx context.Context, where Placement) (needed Requirements, err error) {
	err = d.withPins(ctx, pindir.Reading, func(p *pins) error {
		all, err := p.targets(where)
		defer all.close()
		for _, t := range all {
			for _, plan := range t.plans {
				if err == nil {
					err = needed.add(t, plan)
				}
			}
		}
		return err
	})
	slices.Sort(needed.Kinds)
	needed.Kinds = slices.Compact(needed.Kinds)
	return needed, err
}

func (r *Requirements) add(t target, plan attachpoint.Plan) error {
	r.HidesTags = r.HidesTags || plan.HidesTags()
	points := slices.Clone(plan.Points)
	for _, point := range plan.Points {
		if _, present := t.postAt(point); point.OrGeneric && !present {
			points = append(points, generic(point))
		}
	}
	for _, point := range points {
		variants, err := t.variants(plan, point)
		if err != nil {
			return err
		}
		for _, v := range variants {
			r.Kinds = append(r.Kinds, v.kind)
		}
	}
	return nil
}

// Loaded is a filter that the kernel has accepted, and that no packet meets yet. It can be attached once.
type Loaded struct {
	dataplane Dataplane
	filter    Filter
	where     Placement
	programs  map[variant]*loadedProgram
	warnings  warning.List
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
	l := &Loaded{dataplane: d, filter: filter, where: where, programs: map[variant]*loadedProgram{}}
	var all targets
	err := d.withPins(ctx, pindir.Reading, func(p *pins) (err error) {
		all, err = p.targets(where)
		for _, t := range all {
			if err == nil {
				err = l.foresee(p, t)
			}
		}
		return err
	})
	defer all.close()
	for v, program := range l.programs {
		if err == nil {
			program.collection, err = program.next.load(filter.Programs[v.kind], v, program.lasting)
		}
	}
	if err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

// foresee notes the variants that a target needs if no driver refuses.
func (l *Loaded) foresee(p *pins, t target) error {
	for _, point := range t.plans[0].Points {
		variants, err := t.variants(t.plans[0], point)
		if err != nil {
			return err
		}
		if v := variants[0]; l.programs[v] == nil {
			lasting, err := l.openLasting(p, t, v)
			if err != nil {
				return err
			}
			l.programs[v] = &loadedProgram{lasting: lasting, next: t.next}
		}
	}
	return nil
}

func (l *Loaded) openLasting(p *pins, t target, v variant) (lastingMaps, error) {
	if l.filter.Programs[v.kind] == nil {
		return nil, fmt.Errorf("%s: %w", t.iface.Name, ErrPlacementChanged)
	}
	return p.openLasting(l.filter.Maps)
}

// pinned returns a variant of the program, pinned as a generation. It loads that now if Load
// did not foresee it, or if another command has since made or removed a lasting map.
func (l *Loaded) pinned(p *pins, t target, v variant) (*ebpf.Program, error) {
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
		if program.collection, err = t.next.load(l.filter.Programs[v.kind], v, lasting); err != nil {
			return nil, err
		}
	}
	if err := p.pinLasting(l.filter.Maps, program.collection, program.lasting); err != nil {
		return nil, err
	}
	if err := p.addGeneration(program.collection, l.filter, l.where, v, t.next); err != nil {
		return nil, fmt.Errorf("pinning the filter: %w", err)
	}
	program.pinned = true
	l.restoreRules(p, p.generationFor(program.collection.Programs[bpfasm.ProgramName]))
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
