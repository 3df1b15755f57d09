package dataplane

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/vishvananda/netlink"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/kernel/pindir"
	"github.com/baleen-xdp/baleen/internal/service/overlay"
)

// A target is an interface that is to get a filter.
type target struct {
	iface netlink.Link
	// hook is Auto only if the interface is new to us.
	hook Hook
	// links are those that we have there.
	links []*pinnedLink
}

// Apply attaches a filter to interfaces, or replaces the ones that they have, each in one step. Counters go on
// under their labels. If it fails on one interface, it leaves all of them as they were.
func (d Dataplane) Apply(filter Filter, interfaces []string, hook Hook) (outcomes []Outcome, err error) {
	for _, name := range interfaces { // before anything is mounted
		if _, err := findUsable(name); err != nil {
			return nil, err
		}
	}
	err = d.withPins(pindir.Creating, func(p *pins) error {
		defer d.tidy(p)
		if err := p.sweep(); err != nil {
			return err
		}
		targets, err := p.targets(interfaces, hook)
		if err != nil {
			return err
		}
		s := switchover{pins: p, warn: d.Warn, filter: filter, added: d.Added, loaded: map[variant]*ebpf.Collection{}}
		defer s.close()
		outcomes, err = s.run(targets)
		return err
	})
	for _, outcome := range outcomes {
		if name := outcome.Interface; filter.TestsVLAN && outcome.Hook != TC && stripsTags(name) {
			d.Warn("%s strips VLAN tags before the filter sees them, so `vlan` may never match: run `ethtool -K %[1]s rxvlan off`", name)
		}
	}
	return outcomes, err
}

// targets finds every reason to refuse that can be known before anything changes.
func (p *pins) targets(names []string, hook Hook) ([]target, error) {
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
		t := target{iface, hook, p.linksOn(iface, links)}
		if hook == Auto && len(t.links) > 0 {
			t.hook = t.links[0].hook
		}
		if other, found := occupantOf(iface); found && t.hook != TC && !slices.ContainsFunc(t.links, (*pinnedLink).isXDP) {
			return nil, other.inTheWay(name)
		}
		if !slices.ContainsFunc(targets, func(seen target) bool { return seen.iface.Attrs().Index == iface.Attrs().Index }) {
			targets = append(targets, t)
		}
	}
	return targets, nil
}

// A switchover moves interfaces to a filter, and remembers the way back.
type switchover struct {
	pins   *pins
	warn   func(format string, args ...any)
	filter Filter
	added  overlay.File
	next   map[int]*successor // by interface
	loaded map[variant]*ebpf.Collection
	old    []*ebpf.Program
	undo   []func() error
}

func (s *switchover) close() {
	for _, collection := range s.loaded {
		collection.Close()
	}
	for _, program := range s.old {
		release(program)
	}
}

// programKind is the kind of program that an interface needs at a hook.
func programKind(iface netlink.Link, hook Hook) bpfasm.Hook {
	// Some drivers spread a frame over several buffers from here on. Generic XDP gathers it into one.
	const singleBufferMTU = 3000
	switch attrs := iface.Attrs(); {
	case hook == TC:
		return bpfasm.TC
	case hook != Generic && attrs.MTU > singleBufferMTU && attrs.EncapType != "loopback":
		return bpfasm.XDPFrags
	default:
		return bpfasm.XDP
	}
}

// program loads the filter and pins it as a generation, once for each variant.
func (s *switchover) program(iface netlink.Link, hook Hook) (*ebpf.Program, error) {
	next := s.next[iface.Attrs().Index]
	v, err := next.variant(iface.Attrs().Name, programKind(iface, hook))
	if err != nil {
		return nil, err
	}
	if s.loaded[v] == nil {
		spec, err := s.filter.Generate(v.kind)
		if err != nil {
			return nil, err
		}
		loaded, err := s.pins.loadBefore(next, spec)
		if err != nil {
			return nil, err
		}
		s.loaded[v] = loaded
		if err := s.pins.addGeneration(loaded, s.filter, next); err != nil {
			return nil, fmt.Errorf("pinning the filter: %w", err)
		}
	}
	return s.loaded[v].Programs[bpfasm.ProgramName], nil
}

func (s *switchover) run(targets []target) ([]Outcome, error) {
	if err := s.chooseSuccessors(targets); err != nil {
		return nil, err
	}
	for _, t := range targets {
		if _, err := s.program(t.iface, t.hook); err != nil {
			return nil, err
		}
	}
	if s.filter.Loaded != nil {
		if err := s.filter.Loaded(); err != nil {
			return nil, err
		}
	}
	// Added entries go in before a filter sees a packet, for they may be what lets the operator in.
	if err := s.pins.putAdded(s.added); err != nil {
		s.warn("the entries of `baleen set add` are not restored: %v", err)
	}
	if err := s.prepareCookies(); err != nil {
		return nil, err
	}
	// Drivers refuse new links far more often than updates, so those go first, while nothing needs undoing.
	outcomes := make([]Outcome, len(targets))
	for _, replacing := range []bool{false, true} {
		for i, t := range targets {
			if (len(t.links) > 0) != replacing {
				continue
			}
			name := t.iface.Attrs().Name
			got, err := s.move(t)
			if err != nil {
				return nil, errors.Join(fmt.Errorf("%s: %w", name, err), s.rollBack())
			}
			outcomes[i] = Outcome{name, got, replacing, s.next[t.iface.Attrs().Index].path()}
		}
	}
	return outcomes, nil
}

// move removes the old filter after the new one runs, unless both need the interface's one place for XDP.
func (s *switchover) move(t target) (got Hook, err error) {
	var stale []*pinnedLink
	for _, l := range t.links {
		switch {
		case l.hook == t.hook && s.changesAttachType(t, l):
			err = s.remove(t, l)
			s.warn("%s was unfiltered for a moment: the next program needs another attach type, which the kernel cannot change in one step", t.iface.Attrs().Name)
		case l.hook == t.hook && got == "":
			got, err = t.hook, s.update(t, l)
		case l.isXDP() && t.hook != TC:
			err = s.remove(t, l)
			s.warn("%s was unfiltered for a moment: the kernel cannot go from %s to %s in one step", t.iface.Attrs().Name, l.hook, t.hook)
		default:
			stale = append(stale, l)
		}
		if err != nil {
			return "", err
		}
	}
	if got == "" {
		got, err = s.attach(t.iface, t.hook)
	}
	for _, l := range stale {
		if err == nil {
			err = s.remove(t, l)
		}
	}
	return got, err
}

func (s *switchover) update(t target, l *pinnedLink) error {
	program, err := s.program(t.iface, t.hook)
	if err != nil {
		return err
	}
	return s.change(l, func() error {
		if err := l.update(program); err != nil {
			return fmt.Errorf("replacing the filter: %w", err)
		}
		return nil
	}, l.update)
}

func (s *switchover) remove(t target, l *pinnedLink) error {
	return s.change(l, l.remove, func(old *ebpf.Program) error {
		_, err := s.pins.attach(old, t.iface, l.hook)
		return err
	})
}

// change holds on to a link's program, which the step back needs.
func (s *switchover) change(l *pinnedLink, step func() error, back func(old *ebpf.Program) error) error {
	old, err := s.pins.programOf(*l)
	if err != nil {
		return fmt.Errorf("opening the present filter: %w", err)
	}
	s.old = append(s.old, old)
	if err := step(); err != nil {
		return err
	}
	s.undo = append(s.undo, func() error { return back(old) })
	return nil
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
	program, err := s.program(iface, hook)
	if err != nil {
		return "", err
	}
	l, err := s.pins.attach(program, iface, hook)
	if err != nil {
		return "", err
	}
	s.undo = append(s.undo, l.remove)
	return hook, nil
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
