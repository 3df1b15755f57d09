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
	totals         map[verdict.Verdict]*series
	windows        []window
	sources, ports []talker
}

// A rate is per second.
type rate struct{ packets, bytes float64 }

// A series is the rates of a rule or a verdict.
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
		selection: selection, dissector: headers.NewDissector(&policy.Policy{JudgeMalformed: true}),
		pending: newWindow(), totals: map[verdict.Verdict]*series{},
	}
}

// Update takes a reading of the counters. The first gives no rates.
func (b *Board) Update(now time.Time, labels []verdict.Label, tallies []verdict.Tally) {
	seconds, before := now.Sub(b.updated).Seconds(), b.counts
	b.updated, b.counts = now, map[verdict.Label]verdict.Tally{}
	rules, totals := map[verdict.Label]*series{}, map[verdict.Verdict]rate{}
	for i, label := range labels {
		tally := tallies[i]
		var r rate
		if last := before[label]; before != nil && tally.Packets >= last.Packets && tally.Bytes >= last.Bytes {
			r = rate{float64(tally.Packets-last.Packets) / seconds, float64(tally.Bytes-last.Bytes) / seconds}
		}
		if label.Rule == "" {
			continue
		}
		if sum := totals[label.Verdict]; label.Verdict.Final() {
			totals[label.Verdict] = rate{sum.packets + r.packets, sum.bytes + r.bytes}
		}
		if tally.Packets == 0 { // of a million rules, most cost nothing
			continue
		}
		if b.counts[label] = tally; b.selection.Holds(label) {
			s := cmp.Or(b.rules[label], &series{Label: label})
			s.total, rules[label] = tally.Packets, s
			s.push(r)
		}
	}
	b.rules = rules
	for v, r := range totals {
		b.totals[v] = cmp.Or(b.totals[v], &series{Label: verdict.Label{Verdict: v}})
		b.totals[v].push(r)
	}
	for v := range b.totals {
		if _, possible := totals[v]; !possible {
			delete(b.totals, v)
		}
	}
	if finished := b.turnWindow(); before != nil {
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
