package dataplane

import (
	"context"
	"errors"
	"fmt"

	"github.com/baleen-xdp/baleen/internal/kernel/netdev"
	"github.com/baleen-xdp/baleen/internal/kernel/pindir"
	"github.com/baleen-xdp/baleen/internal/warning"
)

// Detach removes our filter from each interface, and returns the indexes of those whose filter no longer runs.
// It leaves other programs alone. With a StuckError, that interface's driver still has a program.
func (d Dataplane) Detach(ctx context.Context, interfaces []int) (removed []int, warnings warning.List, err error) {
	err = d.withPins(ctx, pindir.Changing, func(p *pins) error {
		if p != nil {
			defer func() { warnings.Add(p.tidy()...) }()
		}
		s, err := p.look()
		if err != nil {
			return err
		}
		for _, index := range interfaces {
			iface, err := s.find(index)
			if err != nil {
				return err
			}
			posts := s.postsOf(iface)
			if len(posts) == 0 {
				warnings.Add(d.whatStays(p, s, iface)...)
				continue
			}
			silent, err := p.detachAll(s.Stack, posts)
			if silent {
				removed = append(removed, index)
			}
			if errors.As(err, new(*StuckError)) {
				return &StuckError{index, err}
			} else if err != nil {
				return fmt.Errorf("%s: %w", iface.Name, err)
			}
		}
		return nil
	})
	return removed, warnings, err
}

func (d Dataplane) whatStays(p *pins, s scene, iface netdev.Device) (warnings warning.List) {
	if owner, found := s.borrowed(iface); found {
		warnings.Addf(warning.Filter, "%s receives for %s, and runs its filter; it stays", iface.Name, owner.Name)
	} else if other, found := d.stranger(p, iface); found {
		warnings.Addf(warning.Filter, "%s runs %s; it stays", iface.Name, other)
	}
	return warnings
}

// detachAll does what it can. Silent says that none of the posts judges packets any more.
func (p *pins) detachAll(stack netdev.Stack, posts []post) (silent bool, err error) {
	silent = true
	for _, at := range posts {
		failure := p.detach(stack, at)
		silent = silent && (failure == nil || errors.As(failure, new(*StuckError)) && at.entry != "")
		err = errors.Join(err, failure)
	}
	return silent, err
}

// detach removes a link, unless the driver would keep its program: the kernel ignores that failure, and then nothing
// can reach the program any more. Such a link stays, with its slot emptied if it has one.
func (p *pins) detach(stack netdev.Stack, at post) error {
	if !p.driverLetsGo(stack, at) {
		card := stack.Diagnose(at.device)
		stuck := fmt.Sprintf("the driver of %s cannot remove its XDP program at this MTU (%d)", card.Name, card.MTU)
		if at.entry == "" {
			return &StuckError{error: fmt.Errorf("%s, so the policy stays in force: run `%s`, and try again", stuck, card.LowerMTU())}
		}
		if err := at.entry.put(nil); err != nil {
			return err
		}
		return &StuckError{error: fmt.Errorf("%s. That program now passes every frame, but the driver drops long ones: run `%s`, and detach again", stuck, card.LowerMTU())}
	}
	return at.remove()
}

// driverLetsGo offers the driver a new entry, which it checks as it does a removal. The one known cause of a
// refusal is an MTU that has risen since, which virtio_net allows.
func (p *pins) driverLetsGo(stack netdev.Stack, at post) bool {
	if at.hook != Native || at.device.MTU <= netdev.StandardMTU || !at.mtuHasRisen() || at.entry == "" && stack.Card(at.device).Driver != "virtio_net" {
		return true
	}
	return !errors.As(p.replaceEntry(at.pinnedLink, at.device, payload{shape: at.shape()}), new(*refusal))
}

// RemoveLeftovers removes every filter that is one.
func (d Dataplane) RemoveLeftovers(ctx context.Context) (warnings warning.List, err error) {
	err = d.withPins(ctx, pindir.Changing, func(p *pins) error {
		if p == nil {
			return nil
		}
		defer func() { warnings.Add(p.tidy()...) }()
		s, err := p.look()
		for _, at := range s.posts {
			why := s.whyLeftover(at)
			if why == "" {
				continue
			}
			failure := p.detach(s.Stack, at)
			if err = errors.Join(err, failure); failure == nil {
				warnings.Addf(warning.Filter, "%s: removed that filter", why)
			}
		}
		return err
	})
	return warnings, err
}
