package daemon

import (
	"context"
	"strings"
	"sync"

	"github.com/baleen-xdp/baleen/internal/added"
	"github.com/baleen-xdp/baleen/internal/inspect/live"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// A ledger keeps sums of the added rules' counters that never fall, though the counters go with their rules.
// It misses what a rule stops between the last reading and its end.
type ledger struct {
	readStatus func(context.Context) (live.Status, error)

	lock sync.Mutex // held while reading too, since an older reading would look like a reset
	// last is nil until the first reading.
	last map[verdict.Label]verdict.Tally
	// ofAll is the totals of every added rule, and ofGuard the counts of the guard's.
	ofAll   verdict.Totals
	ofGuard map[verdict.Verdict]verdict.Tally
}

func newLedger(readStatus func(context.Context) (live.Status, error)) *ledger {
	return &ledger{readStatus: readStatus, ofGuard: map[verdict.Verdict]verdict.Tally{}}
}

func isFrom(origin added.Origin, label verdict.Label) bool {
	return label.Route == "" && strings.HasPrefix(label.Rule, added.Rule{Origin: origin}.Label())
}

func isAdded(label verdict.Label) bool {
	return isFrom(added.Operator, label) || isFrom(added.Fleet, label) || isFrom(added.Guard, label)
}

// read starts the sums from 0. To Prometheus, any other start after a restart would be a burst. The caller holds the lock.
func (l *ledger) read(ctx context.Context) (live.Status, error) {
	status, err := l.readStatus(ctx)
	if err != nil {
		return status, err
	}
	now := map[verdict.Label]verdict.Tally{}
	for _, c := range status.Rules() {
		if isAdded(c.Label) {
			c.Add(now[c.Label])
			now[c.Label] = c.Tally
		}
	}
	if l.last != nil {
		for label, tally := range now {
			l.enter(label, growth(l.last[label], tally))
		}
	}
	l.last = now
	return status, nil
}

func growth(before, now verdict.Tally) verdict.Tally {
	if now.Packets < before.Packets || now.Bytes < before.Bytes { // another rule has taken the name
		return now
	}
	return verdict.Tally{Packets: now.Packets - before.Packets, Bytes: now.Bytes - before.Bytes}
}

func (l *ledger) enter(label verdict.Label, tally verdict.Tally) {
	if l.ofAll.Add(label.Verdict, tally); isFrom(added.Guard, label) {
		tally.Add(l.ofGuard[label.Verdict])
		l.ofGuard[label.Verdict] = tally
	}
}

// open takes the first reading.
func (l *ledger) open(ctx context.Context) {
	_, _ = l.totals(ctx) // or else the next one is the first
}

// totals are those of the policies and the added rules.
func (l *ledger) totals(ctx context.Context) (verdict.Totals, error) {
	l.lock.Lock()
	defer l.lock.Unlock()
	status, err := l.read(ctx)
	totals := l.ofAll
	for _, c := range status.Rules() {
		if !isAdded(c.Label) {
			totals.Add(c.Verdict, c.Tally)
		}
	}
	return totals, err
}

// withGuardAsOne puts the rule guard/* in the place of the guard's, whose names are new with each attack.
// Under a guard its counters are there from the start, since a rate misses what a new series begins with.
func (l *ledger) withGuardAsOne(ctx context.Context, guarded bool) (live.Status, error) {
	l.lock.Lock()
	defer l.lock.Unlock()
	status, err := l.read(ctx)
	all := added.Rule{Origin: added.Guard, Name: "*"}.Label()
	if guarded {
		for _, v := range []verdict.Verdict{verdict.Drop, verdict.SynCookie, verdict.Challenge, verdict.WouldDrop} {
			l.enter(verdict.Label{Rule: all, Verdict: v}, verdict.Tally{})
		}
	}
	folded := verdict.Reading{Labels: status.Labels[:0], Tallies: status.Tallies[:0]}
	for i, label := range status.Labels {
		if !isFrom(added.Guard, label) {
			folded.Labels, folded.Tallies = append(folded.Labels, label), append(folded.Tallies, status.Tallies[i])
		}
	}
	for v, tally := range l.ofGuard {
		folded.Labels, folded.Tallies = append(folded.Labels, verdict.Label{Rule: all, Verdict: v}), append(folded.Tallies, tally)
	}
	status.Reading = folded
	return status, err
}
