package dataplane

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cilium/ebpf"

	"github.com/baleen-xdp/baleen/internal/kernel/host"
	"github.com/baleen-xdp/baleen/internal/kernel/pindir"
	"github.com/baleen-xdp/baleen/internal/warning"
)

// Attach puts the filter on its interfaces, or replaces the ones that they have, each in one step. Counters go on
// under their labels. If it fails on one interface, it leaves all of them as they were.
func (l *Loaded) Attach(ctx context.Context) (outcomes []Outcome, warnings warning.List, err error) {
	d := l.dataplane
	if warnings, err = (pindir.Dir{Path: d.PinDir}).Mount(ctx); err != nil {
		return nil, nil, d.explainPermission(err)
	}
	err = d.withPins(ctx, pindir.Creating, func(p *pins) (err error) {
		s := switchover{Loaded: l, pins: p}
		outcomes, err = s.run()
		for _, program := range s.old {
			release(program)
		}
		warnings = slices.Concat(warnings, s.warnings, p.tidy())
		return err
	})
	for _, outcome := range outcomes {
		if name := outcome.Interface; l.filter.TestsVLAN && outcome.Hook != TC && host.StripsTags(name) {
			warnings.Addf(warning.Host, "%s strips VLAN tags before the filter sees them, so `vlan` may never match: run `ethtool -K %[1]s rxvlan off`", name)
		}
	}
	return outcomes, warnings, err
}

// A switchover moves interfaces to a filter, and remembers the way back.
type switchover struct {
	*Loaded
	pins     *pins
	warnings warning.List
	old      []*ebpf.Program
	undo     []func() error
}

func (s *switchover) run() ([]Outcome, error) {
	if err := s.pins.sweep(); err != nil {
		return nil, err
	}
	all, err := s.pins.targets(s.where)
	defer all.close()
	if err != nil {
		return nil, err
	}
	if err := s.prepare(all); err != nil {
		return nil, err
	}
	// Drivers refuse new links far more often than updates, so those go first, while nothing needs undoing.
	outcomes := make([]Outcome, len(all))
	for _, replacing := range []bool{false, true} {
		for i, t := range all {
			if (len(t.links) > 0) != replacing {
				continue
			}
			got, err := s.move(t)
			if err != nil {
				return nil, errors.Join(fmt.Errorf("%s: %w", t.name(), err), s.rollBack())
			}
			outcomes[i] = Outcome{t.name(), t.iface.Attrs().Index, got, replacing, t.next.path()}
		}
	}
	return outcomes, nil
}

// prepare does all that can fail before any interface changes.
func (s *switchover) prepare(all targets) error {
	for _, t := range all {
		if err := t.checkVacant(); err != nil {
			return err
		}
		if _, err := s.pinned(s.pins, t, t.hook); err != nil {
			return err
		}
	}
	// Added entries go in before a filter sees a packet, for they may be what lets the operator in.
	if added := s.dataplane.Added; added != "" {
		if err := s.pins.putAdded(added); err != nil {
			s.warnings.Addf(warning.Filter, "the entries of `baleen set add` are not restored: %v", err)
		}
	}
	return s.prepareCookies()
}

// move removes the old filter after the new one runs, unless both need the interface's one place for XDP.
func (s *switchover) move(t target) (got Hook, err error) {
	var stale []*pinnedLink
	for _, l := range t.links {
		switch {
		case l.hook == t.hook && s.changesAttachType(t, l):
			err = s.remove(t, l)
			s.warnings.Addf(warning.Filter, "%s was unfiltered for a moment: the next program needs another attach type, which the kernel cannot change in one step", t.name())
		case l.hook == t.hook && got == "":
			got, err = t.hook, s.update(t, l)
		case l.isXDP() && t.hook != TC:
			err = s.remove(t, l)
			s.warnings.Addf(warning.Filter, "%s was unfiltered for a moment: the kernel cannot go from %s to %s in one step", t.name(), l.hook, t.hook)
		default:
			stale = append(stale, l)
		}
		if err != nil {
			return "", err
		}
	}
	if got == "" {
		got, err = s.attach(t, t.hook)
	}
	for _, l := range stale {
		if err == nil {
			err = s.remove(t, l)
		}
	}
	return got, err
}

func (s *switchover) update(t target, l *pinnedLink) error {
	program, err := s.pinned(s.pins, t, t.hook)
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

func (s *switchover) attach(t target, hook Hook) (Hook, error) {
	if hook == Auto {
		got, err := s.attach(t, Native)
		var reason nativeRefusal
		if !errors.As(err, &reason) {
			return got, err
		}
		if got, err = s.attach(t, Generic); err == nil {
			s.warnings.Addf(warning.Host, "%s gets generic XDP, which is slower, because %s", t.name(), string(reason))
		}
		return got, err
	}
	program, err := s.pinned(s.pins, t, hook)
	if err != nil {
		return "", err
	}
	l, err := s.pins.attach(program, t.iface, hook)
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
