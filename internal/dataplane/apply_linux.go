package dataplane

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/vishvananda/netlink"

	"github.com/baleen-xdp/baleen/internal/backend/ebpf/object"
)

// A target is an interface that is to get a filter.
type target struct {
	iface netlink.Link
	// link is the one that we have there, or nil.
	link *pinnedLink
}

// Apply attaches a filter to interfaces, or replaces the ones that they have, each in one step. Counters go on
// under their labels. If it fails on one interface, it leaves all of them as they were.
func (d Dataplane) Apply(filter Filter, interfaces []string, hook Hook) (outcomes []Outcome, err error) {
	// Loading can take seconds. It holds no lock, and a mistake that can be seen beforehand need not wait for it.
	for _, name := range interfaces {
		if _, err := findUsable(name); err != nil {
			return nil, err
		}
	}
	loaded, err := load(filter.Spec)
	if err != nil {
		return nil, err
	}
	defer loaded.Close()
	err = d.withPins(creating, func(p *pins) error {
		defer d.tidy(p)
		if err := p.sweep(); err != nil {
			return err
		}
		targets, err := p.targets(interfaces)
		if err != nil {
			return err
		}
		if err := p.addGeneration(loaded, filter); err != nil {
			return fmt.Errorf("pinning the filter: %w", err)
		}
		s := switchover{pins: p, warn: d.Warn, program: loaded.Programs[object.ProgramName]}
		outcomes, err = s.run(targets, hook)
		return err
	})
	for _, outcome := range outcomes {
		if name := outcome.Interface; filter.TestsVLAN && stripsTags(name) {
			d.Warn("%s strips VLAN tags before the filter sees them, so `vlan` may never match: run `ethtool -K %[1]s rxvlan off`", name)
		}
	}
	return outcomes, err
}

// targets finds every reason to refuse that can be known before anything changes.
func (p *pins) targets(names []string) ([]target, error) {
	links, err := p.links()
	if err != nil {
		return nil, err
	}
	var targets []target
	for _, name := range names {
		iface, err := findUsable(name)
		if err != nil {
			return nil, err
		}
		t := target{iface, p.linkOn(iface, links)}
		if t.link == nil {
			if other, found := occupantOf(iface); found {
				return nil, other.inTheWay(name)
			}
		}
		if !slices.ContainsFunc(targets, func(seen target) bool { return seen.iface.Attrs().Index == iface.Attrs().Index }) {
			targets = append(targets, t)
		}
	}
	return targets, nil
}

// A switchover moves interfaces to a program, and remembers the way back.
type switchover struct {
	pins    *pins
	warn    func(format string, args ...any)
	program *ebpf.Program
	undo    []func() error
}

func (s *switchover) run(targets []target, hook Hook) ([]Outcome, error) {
	// Drivers refuse new links far more often than updates, so those go first, while nothing needs undoing.
	outcomes := make([]Outcome, len(targets))
	for _, replacing := range []bool{false, true} {
		for i, t := range targets {
			if (t.link != nil) != replacing {
				continue
			}
			name := t.iface.Attrs().Name
			got, err := s.move(t, hook)
			if err != nil {
				return nil, errors.Join(fmt.Errorf("%s: %w", name, err), s.rollBack())
			}
			outcomes[i] = Outcome{name, got, replacing}
		}
	}
	return outcomes, nil
}

func (s *switchover) move(t target, hook Hook) (Hook, error) {
	if t.link == nil {
		return s.attach(t.iface, hook)
	}
	old, err := s.pins.generationOf(*t.link)
	if err != nil {
		return "", err
	}
	if hook == Auto || hook == t.link.hook {
		if err := t.link.update(s.program); err != nil {
			return "", fmt.Errorf("replacing the filter: %w", err)
		}
		s.undoWith(old, t.link.update)
		return t.link.hook, nil
	}

	if err := t.link.remove(); err != nil {
		return "", err
	}
	s.undoWith(old, func(program *ebpf.Program) error {
		_, err := s.pins.attach(program, t.iface, t.link.hook)
		return err
	})
	defer s.warn("%s was unfiltered for a moment: the kernel cannot go from %s to %s in one step", t.iface.Attrs().Name, t.link.hook, hook)
	return s.attach(t.iface, hook)
}

func (s *switchover) attach(iface netlink.Link, hook Hook) (Hook, error) {
	if hook == Auto {
		got, err := s.attach(iface, Native)
		var reason nativeRefusal
		if !errors.As(err, &reason) {
			return got, err
		}
		if got, err = s.attach(iface, Generic); err == nil {
			s.warn("%s gets generic XDP, which is slower, because %s", iface.Attrs().Name, string(reason))
		}
		return got, err
	}
	l, err := s.pins.attach(s.program, iface, hook)
	if err != nil {
		return "", err
	}
	s.undo = append(s.undo, l.remove)
	return hook, nil
}

// undoWith notes a step back that needs the program of an old generation.
func (s *switchover) undoWith(old generation, restore func(*ebpf.Program) error) {
	s.undo = append(s.undo, func() error {
		program, err := ebpf.LoadPinnedProgram(old.pin(programName), nil)
		if err != nil {
			return err
		}
		defer release(program)
		return restore(program)
	})
}

func (s *switchover) rollBack() error {
	var err error
	for _, step := range slices.Backward(s.undo) {
		err = errors.Join(err, step())
	}
	if err != nil {
		return fmt.Errorf("going back failed too, so see `baleen status` for what is in force: %w", err)
	}
	return nil
}
