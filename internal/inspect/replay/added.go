package replay

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/baleen-xdp/baleen/internal/added"
	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/inspect/intake"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// GuardDelay stands for the time that the daemon takes to find a rule and to load it.
const GuardDelay = 300 * time.Millisecond

// addedRules is the guard.Enforcer of a replay. It runs the rules in user space, with either engine.
type addedRules struct {
	*guarding
	now time.Duration
	// running acts, until coming takes its place.
	running, coming *ruleProgram
	placed          []added.Placed
	// counters has the index of each label among the replay's. past has the counts of the programs that are gone.
	counters map[verdict.Label]int
	past     map[verdict.Label]verdict.Tally
	// weighed has for each rule what the packets that it stopped stand for beyond themselves, if the capture is a sample.
	weighed map[string]uint64
}

type ruleProgram struct {
	*compiler.Judge
	labels []verdict.Label
	from   time.Duration
}

// Put implements guard.Enforcer.
func (a *addedRules) Put(rules added.Rules, lists added.Lists) (time.Time, error) {
	placed := added.Place(rules, a.placed)
	p, faults := policy.Added(context.Background(), a.ground, placed, lists)
	if err := errors.Join(slices.Collect(maps.Values(faults))...); err != nil {
		return time.Time{}, err
	}
	program, err := compiler.Policy(context.Background(), p)
	if err != nil {
		return time.Time{}, err
	}
	for _, label := range program.Labels {
		if _, known := a.counters[label]; !known && label.Rule != "" && label.Rule != verdict.DefaultRule {
			a.counters[label], a.replay.labels = len(a.replay.labels), append(slices.Clip(a.replay.labels), label)
		}
	}
	if a.coming != nil && a.now >= a.coming.from { // no packet has come since
		a.switchOver()
	}
	a.coming, a.placed = &ruleProgram{program.NewJudgeAheadOf(a.replay.judges.user), program.Labels, a.now + GuardDelay}, placed
	return a.epoch.Add(a.coming.from), a.Renew(rules)
}

// Renew implements guard.Enforcer.
func (a *addedRules) Renew(rules added.Rules) error {
	for _, placed := range a.placed {
		if i := rules.Index(added.Guard, placed.Name); i >= 0 {
			a.replay.judges.user.SetDeadline(placed.Slot, rules[i].Expires.Sub(a.epoch))
		}
	}
	return nil
}

// Tallies implements guard.Enforcer.
func (a *addedRules) Tallies() (map[string]verdict.Tally, error) {
	tallies := map[string]verdict.Tally{}
	for _, placed := range a.placed {
		tally := a.stopped(placed.Name)
		if more := a.weighed[placed.Label()]; more > 0 {
			tally.Add(verdict.Tally{Packets: more, Bytes: more * (tally.Bytes / tally.Packets)})
		}
		tallies[placed.Name] = tally
	}
	return tallies, nil
}

func (a *addedRules) stopped(name string) (sum verdict.Tally) {
	for label, tally := range a.byLabel() {
		if label.Rule == (added.Rule{Name: name, Origin: added.Guard}).Label() && label.Verdict.Enforced().Final() {
			sum.Add(tally)
		}
	}
	return sum
}

func (a *addedRules) byLabel() map[verdict.Label]verdict.Tally {
	tallies := map[verdict.Label]verdict.Tally{}
	maps.Copy(tallies, a.past)
	if a.running != nil {
		for i, tally := range a.running.Tallies() {
			if label := a.running.labels[i]; tally.Packets > 0 {
				tally.Add(tallies[label])
				tallies[label] = tally
			}
		}
	}
	return tallies
}

func (a *addedRules) switchOver() { a.past, a.running, a.coming = a.byLabel(), a.coming, nil }

func (a *addedRules) judge(packet *intake.Packet, now time.Duration) (counter int, decided, marked bool) {
	if a.coming != nil && now >= a.coming.from {
		a.switchOver()
	}
	if a.running == nil {
		return 0, false, false
	}
	label := a.running.labels[a.running.Judge.Judge(packet.Frame.Data).Counter()]
	if counter, decided = a.counters[label]; decided && packet.Weight > 1 {
		a.weighed[label.Rule] += packet.Weight - 1
	}
	return counter, decided, a.running.TakeMark()
}
