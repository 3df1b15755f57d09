package dataplane

import (
	"context"
	"slices"

	"github.com/baleen-xdp/baleen/internal/kernel/pindir"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// Status reads the filters and their counters. It changes nothing.
func (d Dataplane) Status(ctx context.Context) (Status, error) {
	var status Status
	err := d.withPins(ctx, pindir.Reading, func(p *pins) error {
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
		status.Attachments, status.Warnings, err = d.attachments(p, links)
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
