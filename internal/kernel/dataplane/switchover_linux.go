package dataplane

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cilium/ebpf"

	"github.com/baleen-xdp/baleen/internal/kernel/attachpoint"
	"github.com/baleen-xdp/baleen/internal/kernel/pindir"
	"github.com/baleen-xdp/baleen/internal/warning"
)

// Attach puts the filter on its interfaces, or replaces the ones that they have, each device in one step. Counters go on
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
	return outcomes, warnings, err
}

// A switchover moves interfaces to a filter, and remembers the way back.
type switchover struct {
	*Loaded
	pins    *pins
	devices deviceRecord
	old     []*ebpf.Program
	undo    []func() error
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
			if (len(t.serving(t.iface)) > 0) != replacing {
				continue
			}
			if outcomes[i], err = s.move(t); err != nil {
				return nil, errors.Join(fmt.Errorf("%s: %w", t.iface.Name, err), s.rollBack(0))
			}
			outcomes[i].Replaced = replacing
		}
	}
	if err := s.pins.followWithOutbound(true); err != nil {
		return nil, errors.Join(fmt.Errorf("attaching the outbound rules: %w", err), s.rollBack(0))
	}
	if err := s.pins.saveDevices(s.devices); err != nil {
		s.warnings.Addf(warning.Filter, "the reasons for the hooks are not pinned: %v", err)
	}
	return outcomes, nil
}

// prepare does all that can fail before any interface changes.
func (s *switchover) prepare(all targets) error {
	s.devices = s.pins.devices()
	for _, t := range all {
		if err := t.checkVacant(); err != nil {
			return err
		}
		if slices.ContainsFunc(t.plans, attachpoint.Plan.HidesTags) && !s.filter.HidesTags {
			return fmt.Errorf("%s: %w", t.iface.Name, ErrPlacementChanged)
		}
		for _, point := range t.plans[0].Points {
			variants, err := t.variants(t.plans[0], point)
			if err == nil {
				_, err = s.pinned(s.pins, t, variants[0])
			}
			if err != nil {
				return err
			}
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

// move carries out the first plan that the drivers accept.
func (s *switchover) move(t target) (Outcome, error) {
	var refused *driverRefusal
	for i := 0; ; i++ {
		m := move{switchover: s, target: t, plan: t.plans[i], refused: refused}
		m.plan.Points = slices.Clone(m.plan.Points)
		mark := len(s.undo)
		err := m.run()
		if err == nil {
			return m.report(), nil
		}
		if !errors.As(err, &refused) || i == len(t.plans)-1 {
			return Outcome{}, err
		}
		if err := s.rollBack(mark); err != nil {
			return Outcome{}, err
		}
		if t, err = s.lookAgain(t); err != nil {
			return Outcome{}, err
		}
	}
}

// lookAgain is for after a step back, which may have made new links.
func (s *switchover) lookAgain(t target) (_ target, err error) {
	t.scene, err = s.pins.look()
	t.own = t.postsOf(t.iface)
	return t, err
}

// rollBack undoes all steps but the first few.
func (s *switchover) rollBack(keep int) error {
	var err error
	for _, step := range slices.Backward(s.undo[keep:]) {
		err = errors.Join(err, step())
	}
	if s.undo = s.undo[:keep]; err != nil {
		return fmt.Errorf("going back failed too, so see `baleen status` for what is in force: %w", err)
	}
	return nil
}
