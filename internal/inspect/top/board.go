// Package top keeps and draws a live view of a filter: its attacks and added rules, rates by rule from its counters,
// and the busiest sources and ports from a sample.
package top

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/baleen-xdp/baleen/internal/compiler/headers"
	"github.com/baleen-xdp/baleen/internal/guard/attack"
	"github.com/baleen-xdp/baleen/internal/inspect/live"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/service/sample"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

const (
	// historyLength is the longest sparkline.
	historyLength = 120
	// lapsedKept is how long the count of a rule that has gone is remembered.
	lapsedKept = time.Hour
)

// A State is what is read for each update.
type State struct {
	Time  time.Time
	Title string
	live.Status
	// Attacks are oldest first. AttacksError says why some may be missing.
	Attacks      []attack.Attack
	AttacksError error
}

// A Board gathers what the view shows. Take may run beside the other methods.
type Board struct {
	selection sample.Selection
	dissector *headers.Dissector

	mutex        sync.Mutex
	pending      window // the samples since the last update
	sampledRoute string // empty for all

	state          State
	counts         map[verdict.Label]count
	rules          map[verdict.Label]*series
	totals         map[total]*series
	windows        []window
	sources, ports []talker
}

// A count is a counter as it was last seen.
type count struct {
	verdict.Tally
	seen time.Time
}

// A total is of one route, or of all traffic if that is empty.
type total struct {
	route   string
	outcome verdict.Outcome
}

// A rate is per second.
type rate struct{ packets, bytes float64 }

func (r *rate) add(other rate) { r.packets, r.bytes = r.packets+other.packets, r.bytes+other.bytes }

// A series is the rates of a rule or an outcome.
type series struct {
	verdict.Label
	now     rate
	total   uint64
	history []float64 // of packets, the newest last
}

func (s *series) push(now rate) {
	s.now, s.history = now, append(s.history[max(0, len(s.history)+1-historyLength):], now.packets)
}

// NewBoard returns a board of the chosen rules.
func NewBoard(selection sample.Selection) *Board {
	return &Board{
		selection: selection, dissector: headers.NewDissector(&policy.Policy{JudgeMalformed: true, Unwrap: policy.Tunnels{PPPoE: true}}),
		pending: newWindow(time.Time{}), counts: map[verdict.Label]count{},
	}
}

// Update takes a new state. The first gives no rates.
func (b *Board) Update(state State) {
	rules, sums := map[verdict.Label]*series{}, map[total]rate{}
	addTo := func(t total, r rate) {
		if t.outcome != verdict.Undecided {
			r.add(sums[t])
			sums[t] = r
		}
	}
	for i, label := range state.Labels {
		kind, tally := label.Kind(), state.Tallies[i]
		if kind != verdict.OfRule && kind != verdict.OfSharedRules {
			continue
		}
		r, outcome := b.measure(label, tally, state.Time), label.Verdict.Outcome()
		if kind == verdict.OfRule {
			addTo(total{outcome: outcome}, r)
		}
		if tally.Packets == 0 { // of a million rules, most cost nothing
			continue
		}
		if label.Route != "" {
			addTo(total{label.Route, outcome}, r)
		}
		s := cmp.Or(b.rules[label], &series{Label: label})
		s.total, rules[label] = tally.Packets, s
		s.push(r)
	}
	totals := map[total]*series{}
	for t, r := range sums {
		totals[t] = cmp.Or(b.totals[t], &series{})
		totals[t].push(r)
	}
	maps.DeleteFunc(b.counts, func(_ verdict.Label, c count) bool { return state.Time.Sub(c.seen) > lapsedKept })
	if finished := b.nextWindow(state.Time); !b.state.Time.IsZero() {
		b.rank(finished)
	}
	b.state, b.rules, b.totals = state, rules, totals
}

// measure notes a counter, and returns its rate since the last update.
// An added rule that has lapsed may come back with its old count, or start again from nothing.
func (b *Board) measure(label verdict.Label, tally verdict.Tally, now time.Time) rate {
	if tally.Packets == 0 {
		delete(b.counts, label)
		return rate{}
	}
	last, before := b.counts[label], b.state.Time
	b.counts[label] = count{tally, now}
	fell := tally.Packets < last.Packets || tally.Bytes < last.Bytes
	if before.IsZero() || fell && last.seen.Equal(before) {
		return rate{}
	}
	if fell {
		last = count{}
	}
	seconds := now.Sub(before).Seconds()
	return rate{float64(tally.Packets-last.Packets) / seconds, float64(tally.Bytes-last.Bytes) / seconds}
}

// listed returns the chosen rules that have met a packet, in order.
// withShared adds each route's part of the shared and added rules, without which some routes have no row to open.
func (b *Board) listed(f focus, withShared bool) []*series {
	var rules []*series
	for label, s := range b.rules {
		if b.selection.Holds(label) && (withShared || label.Kind() == verdict.OfRule) &&
			(f.route == "" || label.Route == f.route) && f.admits(label.Route, s.name(), string(label.Verdict)) {
			rules = append(rules, s)
		}
	}
	slices.SortFunc(rules, f.compare)
	return rules
}

func (s *series) name() string {
	if s.Kind() == verdict.OfSharedRules {
		return "(shared or added)"
	}
	return s.Decider()
}
