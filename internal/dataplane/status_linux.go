package dataplane

import (
	"errors"
	"fmt"
	"slices"

	"github.com/vishvananda/netlink"
)

// Status reads the filters and their counters. It changes nothing.
func (d Dataplane) Status() (Status, error) {
	var status Status
	err := d.withPins(reading, func(p *pins) error {
		links, err := p.links()
		if err != nil {
			return err
		}
		if status.Attachments, err = p.attachments(links); err != nil {
			return err
		}
		live, dead, err := generations(p.home, links)
		if err != nil {
			return err
		}
		counts, err := totals(p.home, live, slices.Concat(live, dead))
		for _, c := range counts {
			status.Labels, status.Tallies = append(status.Labels, c.Label), append(status.Tallies, c.Tally)
		}
		return err
	})
	if errors.Is(err, errNothingPinned) {
		err = nil
	}
	return status, err
}

func (p *pins) attachments(links []pinnedLink) ([]Attachment, error) {
	interfaces, err := dump(netlink.LinkList)
	if err != nil {
		return nil, fmt.Errorf("listing interfaces: %w", err)
	}
	var attachments []Attachment
	for _, iface := range interfaces {
		l := p.linkOn(iface, links)
		if l == nil {
			continue
		}
		g, err := p.generationOf(*l)
		if err != nil {
			return nil, err
		}
		a, err := g.about()
		if err != nil {
			return nil, err
		}
		attachments = append(attachments, Attachment{iface.Attrs().Name, l.hook, a.Policy, a.Applied})
	}
	return attachments, nil
}
