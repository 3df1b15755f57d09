package dataplane

import (
	"fmt"
	"slices"

	"github.com/vishvananda/netlink"

	"github.com/baleen-xdp/baleen/internal/kernel/pindir"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// Status reads the filters and their counters. It changes nothing.
func (d Dataplane) Status() (Status, error) {
	var status Status
	err := d.withPins(pindir.Reading, func(p *pins) error {
		links, err := p.links()
		if err != nil {
			return err
		}
		if len(links) > 0 {
			if err := status.readCounters(p.home, links); err != nil {
				return err
			}
			if status.Cookies, err = p.cookieCounts(); err != nil {
				return err
			}
		}
		status.Attachments, err = d.attachments(p, links)
		return err
	})
	return status, err
}

func (s *Status) readCounters(namespace string, links []pinnedLink) error {
	live, dead, err := generations(namespace, links)
	if err != nil {
		return err
	}
	counts, err := totals(namespace, live, slices.Concat(live, dead))
	for _, c := range counts {
		if c.Kind() == verdict.OfPattern {
			list, id := c.Pattern()
			s.Matches = append(s.Matches, Match{list, id, c.Packets})
		} else {
			s.Labels, s.Tallies = append(s.Labels, c.Label), append(s.Tallies, c.Tally)
		}
	}
	return err
}

func (d Dataplane) attachments(p *pins, links []pinnedLink) ([]Attachment, error) {
	interfaces, err := dump(netlink.LinkList)
	if err != nil {
		return nil, fmt.Errorf("listing interfaces: %w", err)
	}
	var attachments []Attachment
	for _, iface := range interfaces {
		ours := p.linksOn(iface, links)
		if len(ours) == 0 {
			if other, found := d.stranger(p, iface); found && other.isBaleen() {
				d.Warn("%s runs %s", iface.Attrs().Name, other)
			}
		}
		for _, l := range ours {
			g, err := p.generationOf(*l)
			if err != nil {
				return nil, err
			}
			a, err := g.about()
			if err != nil {
				return nil, err
			}
			attachments = append(attachments, Attachment{iface.Attrs().Name, l.hook, a.Policy, a.Applied, a.Monitor, a.ID, a.Cookies, a.Next.path()})
		}
	}
	return attachments, nil
}
