package dataplane

import (
	"context"
	"fmt"
	"maps"
	"os"
	"sync"

	"github.com/vishvananda/netlink"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/kernel/host"
	"github.com/baleen-xdp/baleen/internal/kernel/pindir"
	"github.com/baleen-xdp/baleen/internal/warning"
)

// Attachments is Status without the counters, which may be many.
func (d Dataplane) Attachments(ctx context.Context) (attachments []Attachment, err error) {
	err = d.withPins(ctx, pindir.Reading, func(p *pins) error {
		links, err := p.links()
		if err == nil {
			attachments, _, err = d.attachments(p, links)
		}
		return err
	})
	return attachments, err
}

func (d Dataplane) attachments(p *pins, links []pinnedLink) (attachments []Attachment, warnings warning.List, err error) {
	interfaces, err := host.Dump(netlink.LinkList)
	if err != nil {
		return nil, nil, fmt.Errorf("listing interfaces: %w", err)
	}
	for _, iface := range interfaces {
		attrs, ours := iface.Attrs(), p.linksOn(iface, links)
		if len(ours) == 0 {
			if other, found := d.stranger(p, iface); found && other.isBaleen() {
				warnings.Addf(warning.Filter, "%s runs %s", attrs.Name, other)
			}
		}
		for i, l := range ours {
			a, err := p.summaryOf(*l)
			if err != nil {
				return nil, nil, err
			}
			needsFrags := programKind(iface, l.hook) == bpfasm.XDPFrags || a.Next != nil && a.Next.Frags
			attachments = append(attachments, Attachment{
				Interface: attrs.Name, Index: attrs.Index, Hook: l.hook, Leftover: i > 0, Misfit: needsFrags != a.Frags,
				Policy: a.Policy, Applied: a.Applied, Monitor: a.Monitor, Next: a.Next.path(),
				ID: a.ID, UsesCookies: a.Cookies, HostDigest: a.HostDigest, Sets: a.Sets,
			})
		}
	}
	return attachments, warnings, nil
}

// summaries remembers the descriptions of generations, which never change. A daemon asks for them every second,
// and one of 10,000 rules is a megabyte of JSON.
var summaries = struct {
	sync.Mutex
	known map[generation]summary
}{known: map[generation]summary{}}

type summary struct {
	about
	// pin tells the generation from a later one whose program has the same ID.
	pin os.FileInfo
}

// summaryOf returns the description of what a link runs, without the long lists that name its counters.
func (p *pins) summaryOf(l pinnedLink) (about, error) {
	g, err := p.generationOf(l)
	if err != nil {
		return about{}, err
	}
	pin, err := os.Stat(g.pin(aboutName))
	if err != nil {
		return about{}, err
	}
	summaries.Lock()
	defer summaries.Unlock()
	if s, found := summaries.known[g]; found && os.SameFile(s.pin, pin) {
		return s.about, nil
	}
	a, err := g.about()
	if err != nil {
		return about{}, err
	}
	a.Labels, a.Patterns = nil, nil
	maps.DeleteFunc(summaries.known, func(g generation, _ summary) bool {
		_, err := os.Stat(string(g))
		return err != nil
	})
	summaries.known[g] = summary{a, pin}
	return a, nil
}
