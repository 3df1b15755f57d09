package dataplane

import (
	"context"
	"errors"
	"fmt"

	"github.com/vishvananda/netlink"

	"github.com/baleen-xdp/baleen/internal/kernel/host"
	"github.com/baleen-xdp/baleen/internal/kernel/pindir"
	"github.com/baleen-xdp/baleen/internal/warning"
)

// Detach removes our filter from each interface, and returns the indexes of those that had one. It leaves other programs alone.
func (d Dataplane) Detach(ctx context.Context, interfaces []int) (removed []int, warnings warning.List, err error) {
	err = d.withPins(ctx, pindir.Changing, func(p *pins) error {
		if p != nil {
			defer func() { warnings.Add(p.tidy()...) }()
		}
		links, err := p.links()
		if err != nil {
			return err
		}
		for _, index := range interfaces {
			iface, err := findInterface(index)
			if err != nil {
				return err
			}
			ours := p.linksOn(iface, links)
			if err := removeLinks(iface, ours); err != nil {
				return err
			}
			if len(ours) > 0 {
				removed = append(removed, index)
			} else if other, found := d.stranger(p, iface); found {
				warnings.Addf(warning.Filter, "%s runs %s; it stays", iface.Attrs().Name, other)
			}
		}
		return nil
	})
	return removed, warnings, err
}

// FinishMoves removes every filter that is a leftover.
func (d Dataplane) FinishMoves(ctx context.Context) (warnings warning.List, err error) {
	err = d.withPins(ctx, pindir.Changing, func(p *pins) error {
		if p == nil {
			return nil
		}
		defer func() { warnings.Add(p.tidy()...) }()
		links, linksErr := p.links()
		interfaces, listErr := host.Dump(netlink.LinkList)
		if err := errors.Join(linksErr, listErr); err != nil {
			return err
		}
		for _, iface := range interfaces {
			ours := p.linksOn(iface, links)
			if len(ours) < 2 {
				continue
			}
			if err := removeLinks(iface, ours[1:]); err != nil {
				return err
			}
			warnings.Addf(warning.Filter, "%s: finished a move from %s to %s that was cut short", iface.Attrs().Name, ours[1].hook, ours[0].hook)
		}
		return nil
	})
	return warnings, err
}

func removeLinks(iface netlink.Link, links []*pinnedLink) error {
	for _, l := range links {
		if err := l.remove(); err != nil {
			return fmt.Errorf("%s: %w", iface.Attrs().Name, err)
		}
		l.ifindex = 0
	}
	return nil
}
