package dataplane

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/baleen-xdp/baleen/internal/added"
	"github.com/baleen-xdp/baleen/internal/kernel/bpfsys"
	"github.com/baleen-xdp/baleen/internal/kernel/pindir"
	"github.com/baleen-xdp/baleen/internal/service/ahead"
	"github.com/baleen-xdp/baleen/internal/verdict"
	"github.com/baleen-xdp/baleen/internal/warning"
)

// A namespace pins its added rules, and each generation is then made to follow them. So the next change mends what a killed one has left.
const (
	rulesName     = "added-rules"
	ruleListsName = "added-lists"
)

// ChangeRules takes effect on every filter. If it fails before that, nothing has changed.
func (d Dataplane) ChangeRules(ctx context.Context, change RuleChange) (warnings warning.List, err error) {
	err = d.withPins(ctx, pindir.Changing, func(p *pins) error {
		live, err := p.liveGenerations()
		if err == nil && len(live) > 0 {
			warnings, err = d.changeRules(ctx, p, change, live)
		} else if err == nil && len(change.Needed) > 0 {
			err = ErrNoFilter
		}
		return err
	})
	return warnings, err
}

func (p *pins) liveGenerations() (live []generation, err error) {
	links, err := p.links()
	if len(links) > 0 && err == nil {
		live, _, err = generations(p.home, links)
	}
	return live, err
}

func (d Dataplane) changeRules(ctx context.Context, p *pins, change RuleChange, all []generation) (warning.List, error) {
	before, err := p.placedRules()
	if err != nil {
		return nil, err
	}
	after := change.applyTo(before)
	if len(before)+len(after) == 0 {
		return nil, nil
	}
	lists, err := p.listsAfter(change)
	if err != nil {
		return nil, err
	}
	steps, warnings, err := d.loadAhead(ctx, p, all, after, lists, change.Needed)
	defer steps.close()
	if err == nil {
		err = p.pinRules(before, after, change)
	}
	if err == nil && d.Added != "" { // a rule may be the first to test a set
		err = p.putAdded(d.Added)
	}
	if err == nil {
		err = steps.take(p)
	}
	return warnings, err
}

func (c RuleChange) applyTo(before []added.Placed) []added.Placed {
	now, before := time.Now(), slices.Clone(before)
	var rules added.Rules
	for i, old := range before {
		if byGuard := old.Origin == added.Guard; byGuard && c.Guard == nil || !byGuard && c.Stored == nil {
			rules = append(rules, old.Rule)
		}
		if !old.Expires.After(now) { // a new rule of its name counts from 0
			before[i].Terms = added.Terms{}
		}
	}
	if c.Stored != nil {
		rules = append(rules, *c.Stored...)
	}
	if c.Guard != nil {
		rules = append(rules, c.Guard.Rules...)
	}
	return added.Place(rules.At(now), before)
}

func (p *pins) listsAfter(change RuleChange) (lists added.Lists, err error) {
	if change.Guard != nil {
		return change.Guard.Lists, nil
	}
	err = p.readIfPinned(ruleListsName, &lists)
	return lists, err
}

func (p *pins) readIfPinned(name string, value any) error {
	if err := readJSON(filepath.Join(p.home, name), value); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (p *pins) pinValue(path string, value any) error {
	return p.publish(path, func(scratch string) error { return pinJSON(scratch, value) })
}

func monotonicNow() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // fails only for a bad argument
	return time.Duration(now.Nano())
}

// placedRules includes those that have lapsed. Each expires when the kernel ends it.
func (p *pins) placedRules() (placed []added.Placed, err error) {
	if p == nil {
		return nil, nil
	}
	if err := p.readIfPinned(rulesName, &placed); err != nil || len(placed) == 0 {
		return nil, err
	}
	return placed, p.withMemory(ahead.DeadlinesMap, func(deadlines bpfsys.Memory) error {
		boot := time.Now().Add(-monotonicNow())
		for i, rule := range placed {
			placed[i].Expires = boot.Add(time.Duration(deadlines.Words()[rule.Slot])).UTC()
		}
		return nil
	})
}

func (p *pins) setDeadlines(placed []added.Placed) error {
	return p.withMemory(ahead.DeadlinesMap, func(deadlines bpfsys.Memory) error {
		for _, rule := range placed {
			atomic.StoreUint64(&deadlines.Words()[rule.Slot], uint64(max(monotonicNow()+time.Until(rule.Expires), 0)))
		}
		return nil
	})
}

func (p *pins) pinRules(before, after []added.Placed, change RuleChange) error {
	fresh := slices.DeleteFunc(slices.Clone(after), func(rule added.Placed) bool {
		return slices.ContainsFunc(before, func(old added.Placed) bool { return old.Slot == rule.Slot })
	})
	if err := errors.Join(p.clearCounters(fresh), p.setDeadlines(after)); err != nil {
		return err
	}
	if change.Guard != nil {
		if err := p.pinValue(filepath.Join(p.home, ruleListsName), change.Guard.Lists); err != nil {
			return err
		}
	}
	return p.pinValue(filepath.Join(p.home, rulesName), append([]added.Placed{}, after...))
}

func (p *pins) clearCounters(rules []added.Placed) error {
	counters, err := p.openMap(ahead.CountersMap)
	if counters == nil {
		return err
	}
	defer release(counters)
	zeros := make([]verdict.Tally, possibleCPUs())
	for _, rule := range rules {
		for i := range added.CountersPerSlot {
			err = errors.Join(err, counters.Put(uint32(rule.Slot*added.CountersPerSlot+i), zeros))
		}
	}
	return err
}

// RenewRules moves the deadlines of rules that are in force. It compiles nothing.
func (d Dataplane) RenewRules(ctx context.Context, rules added.Rules) error {
	return d.withPins(ctx, pindir.Reading, func(p *pins) error {
		placed, err := p.placedRules()
		var renewed []added.Placed
		for _, old := range placed {
			if i := rules.Index(old.Origin, old.Name); i >= 0 && rules[i].Terms == old.Terms {
				renewed = append(renewed, added.Placed{Rule: rules[i], Slot: old.Slot})
			}
		}
		if len(renewed) == 0 {
			return err
		}
		return p.setDeadlines(renewed)
	})
}

// AddedRules lists those that the kernel has, in the order in which a packet meets them. It includes any that have lapsed since the last change.
func (d Dataplane) AddedRules(ctx context.Context) (rules []CountedRule, err error) {
	err = d.withPins(ctx, pindir.Reading, func(p *pins) (err error) {
		rules, _, err = p.countRules()
		return err
	})
	return rules, err
}

// RuleLists returns those of the guard's rules.
func (d Dataplane) RuleLists(ctx context.Context) (lists added.Lists, err error) {
	err = d.withPins(ctx, pindir.Reading, func(p *pins) error {
		if p == nil {
			return nil
		}
		return p.readIfPinned(ruleListsName, &lists)
	})
	return lists, err
}

// countRules also returns each counter of the rules that have not lapsed.
func (p *pins) countRules() (rules []CountedRule, counters []verdict.Counter, err error) {
	placed, err := p.placedRules()
	if len(placed) == 0 {
		return nil, nil, err
	}
	labels, err := p.ruleLabels()
	if err != nil {
		return nil, nil, err
	}
	var tallies []verdict.Tally
	if len(labels) > 0 {
		if tallies, err = p.ruleTallies(); err != nil {
			return nil, nil, err
		}
	}
	for _, rule := range placed {
		counted := CountedRule{Rule: rule.Rule}
		for i := range added.CountersPerSlot {
			index := rule.Slot*added.CountersPerSlot + i
			label := labels[index]
			if label.Rule != rule.Label() {
				continue
			}
			if label.Verdict.Enforced().Final() {
				counted.Add(tallies[index])
			}
			if rule.Expires.After(time.Now()) {
				counters = append(counters, verdict.Counter{Label: label, Tally: tallies[index]})
			}
		}
		rules = append(rules, counted)
	}
	return rules, counters, nil
}

func (p *pins) ruleTallies() ([]verdict.Tally, error) {
	counters, err := p.openMap(ahead.CountersMap)
	if counters == nil {
		return make([]verdict.Tally, ahead.Counters), err
	}
	defer release(counters)
	return bpfsys.ReadTallies(counters)
}
