// Package metrics shows the filters to Prometheus. Each scrape reads the kernel, so counts outlast the process.
package metrics

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/baleen-xdp/baleen/internal/added"
	"github.com/baleen-xdp/baleen/internal/escape"
	"github.com/baleen-xdp/baleen/internal/kernel/dataplane"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// A Source reads the filters, as package live does.
type Source interface {
	Status(context.Context) (dataplane.Status, error)
	Usage(context.Context) (dataplane.Usage, error)
	Bans(context.Context) ([]dataplane.Ban, error)
}

// A Process is what the daemon knows of itself.
type Process struct {
	Reloads, FailedReloads uint64
	LastReloadFailed       bool
	// Unconfirmed is set while a policy waits to be confirmed.
	Unconfirmed bool
	Healthy     bool
	// Fleet is nil unless the daemon follows one.
	Fleet *Fleet
	// Guard is nil unless a policy in force has one.
	Guard *Guard
	Feeds []Feed
}

// A Feed is a list that is downloaded.
type Feed struct {
	ID, List string
	Age      time.Duration
	// Followed is set if the filters have its last download.
	Followed bool
}

// Fleet is how a node stands with its group.
type Fleet struct {
	Group    string
	Revision int64
	// Failing is set while it cannot run the revision that it should.
	Connected, Failing bool
}

type collector struct {
	// filters is nil if they could not be read: a counter that is missing leaves a gap, where a zero would look like a reset.
	filters *filters
	process Process
}

type filters struct {
	dataplane.Status
	usage  dataplane.Usage
	banned []dataplane.Ban
}

func read(ctx context.Context, source Source) (f *filters, err error) {
	f = new(filters)
	if f.Status, err = source.Status(ctx); err != nil {
		return nil, err
	}
	if f.usage, err = source.Usage(ctx); err != nil {
		return nil, err
	}
	if f.banned, err = source.Bans(ctx); err != nil {
		return nil, err
	}
	return f, nil
}

func (collector) Describe(out chan<- *prometheus.Desc) {
	for _, m := range catalogue {
		out <- m.desc
	}
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	s := scrape(out)
	if s.add(up, truth(c.filters != nil)); c.filters != nil {
		s.filters(c.filters)
	}
	p := c.process
	s.add(reloads, float64(p.Reloads), "success")
	s.add(reloads, float64(p.FailedReloads), "failure")
	s.add(lastReload, truth(!p.LastReloadFailed))
	s.add(unconfirmed, truth(p.Unconfirmed))
	s.add(healthy, truth(p.Healthy))
	if p.Guard != nil {
		s.guard(*p.Guard)
	}
	for _, f := range p.Feeds {
		s.add(feedAge, f.Age.Seconds(), f.List, f.ID)
		s.add(feedFollowed, truth(f.Followed), f.List, f.ID)
	}
	if f := p.Fleet; f != nil {
		s.add(fleetRevision, float64(f.Revision), f.Group)
		s.add(fleetConnected, truth(f.Connected), f.Group)
		s.add(fleetFailing, truth(f.Failing), f.Group)
	}
}

type scrape chan<- prometheus.Metric

func (s scrape) add(m metric, value float64, labels ...string) {
	values := make([]string, len(labels))
	for i, label := range labels {
		values[i] = escape.Quoted(label) // paths and interfaces may have bytes that Prometheus would refuse
	}
	s <- prometheus.MustNewConstMetric(m.desc, m.kind, value, values...)
}

// filters leaves out the traffic.
func (s scrape) filters(f *filters) {
	s.attachments(f.Attachments)
	s.addedRules(f.Added)
	s.matches(f.Matches)
	s.cookies(f.Status)
	s.tables(f.usage)
	s.bans(f.banned)
}

func (s scrape) attachments(attachments []dataplane.Attachment) {
	monitors := map[string]bool{} // by interface
	for _, a := range attachments {
		if !a.Leftover {
			monitors[a.Interface] = a.Monitor
			s.add(applied, float64(a.Applied.UnixMilli())/1e3, a.Interface, string(a.Hook), a.Policy)
		}
	}
	s.add(interfaces, float64(len(monitors)))
	for name, only := range monitors {
		s.add(monitoring, truth(only), name)
	}
}

func (s scrape) addedRules(rules []dataplane.CountedRule) {
	counts := map[added.Origin]int{added.Operator: 0, added.Fleet: 0, added.Guard: 0}
	for _, rule := range rules {
		counts[rule.Origin]++
	}
	for origin, count := range counts {
		s.add(addedRules, float64(count), string(origin))
	}
}

// matches leaves out the patterns that have never matched, since a list may have thousands.
func (s scrape) matches(all []dataplane.Match) {
	for _, m := range all {
		if m.Scans > 0 {
			s.add(matches, float64(m.Scans), m.List, m.ID)
		}
	}
}

func (s scrape) cookies(status dataplane.Status) {
	if status.Cookies == nil {
		return
	}
	sent, refused := status.CookieCounts()
	s.add(cookies, float64(sent), "sent")
	s.add(cookies, float64(status.Cookies.Accepted), "accepted")
	s.add(cookies, float64(status.Cookies.Refused+refused), "refused")
}

func (s scrape) tables(usage dataplane.Usage) {
	s.add(tableBytes, float64(usage.TableBytes))
	for name, fill := range map[string]dataplane.Fill{"buckets": usage.Buckets, "bans": usage.Bans, "added": usage.Added, "known": usage.Known} {
		if fill.Capacity > 0 {
			s.add(tableEntries, float64(fill.Entries), name)
			s.add(tableCapacity, float64(fill.Capacity), name)
		}
	}
}

func (s scrape) bans(banned []dataplane.Ban) {
	counts := map[verdict.Label]int{}
	for _, ban := range banned {
		counts[ban.Label]++
	}
	for l, count := range counts {
		s.add(bans, float64(count), l.Route, l.Profile, l.Rule, string(l.Verdict))
	}
}

func truth(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
