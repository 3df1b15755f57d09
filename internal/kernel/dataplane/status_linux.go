package dataplane

import (
	"context"
	"slices"
	"time"

	"github.com/baleen-xdp/baleen/internal/escape"
	"github.com/baleen-xdp/baleen/internal/kernel/netdev"
	"github.com/baleen-xdp/baleen/internal/kernel/pindir"
	"github.com/baleen-xdp/baleen/internal/verdict"
	"github.com/baleen-xdp/baleen/internal/warning"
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
			if err := status.readRules(p); err != nil {
				return err
			}
			if status.Cookies, err = p.cookieCounts(); err != nil {
				return err
			}
		}
		s, err := p.lookAt(links)
		if err != nil {
			return err
		}
		status.Warnings = d.warnings(p, s)
		status.Attachments, err = p.attachments(s)
		return err
	})
	return status, err
}

// warnings tell of the programs that filter nothing or are not ours, and of what the drivers make of the filters.
func (d Dataplane) warnings(p *pins, s scene) (warnings warning.List) {
	fallbacks := p.devices().Fallbacks
	for _, iface := range s.Devices {
		if !slices.ContainsFunc(s.posts, func(at post) bool { return at.device.Index == iface.Index }) {
			if other, found := d.stranger(p, iface); found && other.isBaleen() {
				warnings.Addf(warning.Filter, "%s runs %s", iface.Name, other)
			}
		}
		if serving := s.serving(iface); len(serving) > 0 {
			if advice := fallbacks[iface.Index].advice(s, iface, serving[0].about.Needs, serving[0].about.Next != nil); advice != "" {
				warnings.Addf(warning.Host, "%s", advice)
			}
		}
	}
	for _, at := range s.posts {
		if at.vacant() {
			warnings.Addf(warning.Filter, "%s is not filtered, but its driver still has an XDP program: `baleen detach -i %s` removes it, or says how",
				at.device.Name, escape.Shell(at.device.Name))
		} else if at.hook == Native && at.device.MTU > netdev.StandardMTU {
			if card := s.Diagnose(at.device); card.MTUTooLarge(true) && at.mtuHasRisen() {
				warnings.Addf(warning.Host, "%s", dropsLongFrames(card))
			}
		}
	}
	return warnings
}

// readRules puts their counters first, as a packet meets them.
func (s *Status) readRules(p *pins) error {
	rules, counters, err := p.countRules()
	s.Added = slices.DeleteFunc(rules, func(r CountedRule) bool { return !r.Expires.After(time.Now()) })
	var first verdict.Reading
	for _, c := range counters {
		first.Labels, first.Tallies = append(first.Labels, c.Label), append(first.Tallies, c.Tally)
	}
	s.Labels, s.Tallies = slices.Insert(s.Labels, 0, first.Labels...), slices.Insert(s.Tallies, 0, first.Tallies...)
	return err
}

func (s *Status) readCounters(namespace string, links []pinnedLink) error {
	live, dead, err := generations(namespace, links)
	if err != nil {
		return err
	}
	counts, err := totals(namespace, live, slices.Concat(live, dead))
	s.Labels, s.Tallies = counts.Labels[:0], counts.Tallies[:0]
	for i, label := range counts.Labels {
		if label.Kind() == verdict.OfPattern {
			list, id := label.Pattern()
			s.Matches = append(s.Matches, Match{list, id, counts.Tallies[i].Packets})
		} else {
			s.Labels, s.Tallies = append(s.Labels, label), append(s.Tallies, counts.Tallies[i])
		}
	}
	return err
}
