// Package top keeps and draws a live view of a filter: rates by rule from its counters, and the busiest sources and
// ports from a sample.
package top

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/baleen-xdp/baleen/internal/compiler/headers"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/service/sample"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// historyLength is the longest sparkline.
const historyLength = 120

// A Board gathers what the view shows. Take may run beside the other methods.
type Board struct {
	selection sample.Selection
	dissector *headers.Dissector

	mutex   sync.Mutex
	pending window // the samples since the last update

	updated        time.Time
	counts         map[verdict.Label]verdict.Tally
	rules          map[verdict.Label]*series
	totals         map[verdict.Outcome]*series
	windows        []window
	sources, ports []talker
}

// A rate is per second.
type rate struct{ packets, bytes float64 }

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
		pending: newWindow(), totals: map[verdict.Outcome]*series{},
	}
}

// Update takes a reading of the counters. The first gives no rates.
func (b *Board) Update(now time.Time, counters verdict.Reading) {
	seconds, before := now.Sub(b.updated).Seconds(), b.counts
	b.updated, b.counts = now, map[verdict.Label]verdict.Tally{}
	rules, totals := map[verdict.Label]*series{}, map[verdict.Outcome]rate{}
	for _, c := range counters.Rules() {
		var r rate
		if last := before[c.Label]; before != nil && c.Packets >= last.Packets && c.Bytes >= last.Bytes {
			r = rate{float64(c.Packets-last.Packets) / seconds, float64(c.Bytes-last.Bytes) / seconds}
		}
		if o := c.Verdict.Outcome(); o != verdict.Undecided {
			totals[o] = rate{totals[o].packets + r.packets, totals[o].bytes + r.bytes}
		}
		if c.Packets == 0 { // of a million rules, most cost nothing
			continue
		}
		b.counts[c.Label] = c.Tally
		if b.selection.Holds(c.Label) {
			s := cmp.Or(b.rules[c.Label], &series{Label: c.Label})
			s.total, rules[c.Label] = c.Packets, s
			s.push(r)
		}
	}
	b.rules = rules
	for o, r := range totals {
		b.totals[o] = cmp.Or(b.totals[o], &series{})
		b.totals[o].push(r)
	}
	for o := range b.totals {
		if _, possible := totals[o]; !possible {
			delete(b.totals, o)
		}
	}
	finished := b.nextWindow()
	if before != nil {
		finished.seconds = seconds
		b.rank(finished)
	}
}

// busiest returns the rules that have met a packet, by their present rate.
func (b *Board) busiest() []*series {
	var rules []*series
	for _, s := range b.rules {
		rules = append(rules, s)
	}
	slices.SortFunc(rules, func(x, y *series) int {
		if order := cmp.Or(cmp.Compare(y.now.packets, x.now.packets), cmp.Compare(y.total, x.total)); order != 0 {
			return order
		}
		return cmp.Or(cmp.Compare(x.Route, y.Route), cmp.Compare(x.Decider(), y.Decider()), cmp.Compare(x.Verdict, y.Verdict))
	})
	return rules
}
