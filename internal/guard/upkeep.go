package guard

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/baleen-xdp/baleen/internal/added"
	"github.com/baleen-xdp/baleen/internal/guard/attack"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// keepUp renews each rule that has been busy in the last second, and ends the attacks whose rules have all lapsed.
func (g *Guard) keepUp(now time.Time, length time.Duration, floods []*flood) error {
	if len(g.defences) == 0 && !g.outdated {
		return nil
	}
	tallies, err := g.enforcer.Tallies()
	for _, d := range g.defences {
		kind := attack.Progress
		if err == nil {
			g.outdated = !d.count(tallies, now, length, g.config.Guard.Hold, floods) || g.outdated
		}
		if d.Peak.Bits > d.toldPeak*3/2 {
			kind = attack.Change
		}
		for i := range d.Rules {
			if r := &d.Rules[i]; !r.Lapsed && !r.Expires.After(now) {
				d.lapse(r)
				kind, g.outdated = attack.Change, true
			}
		}
		g.refreshRegulars(d, now)
		if len(d.held) == 0 {
			kind, d.End = attack.End, d.At(now).End
		}
		// A record that is older than half the hold would soon say that the attack has ended.
		if kind != attack.Progress || d.busy && now.Sub(d.told) >= min(g.config.Guard.Hold/4, 5*time.Second) || !d.busy && d.told.Before(d.lastBusy) {
			g.tell(d, kind, nil, now)
		}
	}
	g.defences = slices.DeleteFunc(g.defences, func(d *defence) bool { return d.End != nil })
	rules, lists := g.rules()
	var changeErr error
	if g.outdated {
		_, changeErr = g.enforcer.Put(rules, lists)
		g.outdated = changeErr != nil
	} else {
		changeErr = g.enforcer.Renew(rules)
	}
	if err := errors.Join(err, changeErr); err != nil {
		return fmt.Errorf("keeping the guard's rules: %w", err)
	}
	return nil
}

// refreshRegulars keeps a limit on strangers from filling up with those who have come since its flood has ended.
func (g *Guard) refreshRegulars(d *defence, now time.Time) {
	const interval = 10 * time.Second
	limits := slices.ContainsFunc(d.keys, func(k key) bool { return d.holds(k, byLimit) })
	if limits && !d.busy && d.lists.Sets[d.regularsName()] != nil && now.Sub(d.refreshed) >= interval {
		d.lists.Sets[d.regularsName()], d.refreshed, g.outdated = g.baseline.regulars.of(d.Target.Prefix, now), now, true
	}
}

// count reports whether the enforcer has all the rules. It loses them if the last filter is detached.
func (d *defence) count(tallies map[string]verdict.Tally, now time.Time, length, hold time.Duration, floods []*flood) (whole bool) {
	var stopped verdict.Tally
	d.busy, whole = false, true
	for i := range d.Rules {
		r := &d.Rules[i]
		tally, there := tallies[r.Name]
		if r.Lapsed || !there {
			whole = whole && r.Lapsed
			continue
		}
		h := d.held[r.Name]
		if tally.Packets < h.counted.Packets { // it has been added anew
			h.counted = verdict.Tally{}
		}
		more := verdict.Tally{Packets: tally.Packets - h.counted.Packets, Bytes: tally.Bytes - h.counted.Bytes}
		h.counted = tally
		d.held[r.Name] = h
		r.Add(more)
		stopped.Add(more)
		if float64(more.Packets) > h.idle*length.Seconds() {
			r.Expires, d.busy, d.lastBusy = now.Add(hold), true, now
		}
	}
	packets, bytes := float64(stopped.Packets)/length.Seconds(), float64(stopped.Bytes)/length.Seconds()
	for _, f := range floods {
		if slices.Contains(d.keys, f.key) {
			packets, bytes = packets+f.rate(f.samples), bytes+f.bytes()/f.length.Seconds()
		}
	}
	d.notePeak(packets, bytes)
	return whole
}

// Resume takes over the attacks of an earlier process, with the rules and lists that the enforcer still has.
// It returns an event for each attack that has ended meanwhile.
func (g *Guard) Resume(attacks []attack.Attack, rules added.Rules, lists added.Lists, now time.Time) (events []attack.Event, err error) {
	tallies, err := g.enforcer.Tallies()
	if err != nil {
		return nil, err
	}
	for _, a := range attacks {
		d := newDefence(a.Clone())
		d.End, d.lists = nil, listsOf(lists, a.ID)
		for i := range d.Rules {
			r := &d.Rules[i]
			_, _ = fmt.Sscanf(r.Name, a.ID+".%d", &d.made) // they are in order
			if n := rules.Index(added.Guard, r.Name); n >= 0 && rules[n].Expires.After(now) {
				r.Expires, r.Lapsed, r.Tally = rules[n].Expires, false, tallies[r.Name]
				d.held[r.Name] = held{key: keyOf(a.Target), step: stepOf(r.Terms), idle: resumedIdle, counted: r.Tally}
			} else if r.Lapsed = true; r.Expires.After(now) { // a reboot has ended it
				r.Expires = now
			}
		}
		if d.keys = []key{keyOf(a.Target)}; len(d.held) > 0 {
			g.defences = append(g.defences, d)
		} else {
			events = append(events, attack.Event{Kind: attack.End, Attack: d.At(now)})
		}
	}
	return events, nil
}

// resumedIdle is the rate that keeps a rule whose target's level is not on record.
const resumedIdle = 100

func stepOf(t added.Terms) step {
	switch {
	case t.Action == added.SynCookie:
		return byCookies
	case t.Challenge == string(policy.ByRetry):
		return byRetry
	case t.Action == added.Challenge:
		return byChallenge
	case t.PerSource:
		return byHeavySenders
	case t.Limit != "":
		return byLimit
	}
	return bySignature
}

// listsOf returns those whose names have an attack's ID.
func listsOf(all added.Lists, id string) added.Lists {
	own := newDefence(attack.Attack{}).lists
	isOwn := func(name string) bool { return strings.HasSuffix(name, "-"+id) || strings.Contains(name, "-"+id+".") }
	for name, prefixes := range all.Sets {
		if isOwn(name) {
			own.Sets[name] = prefixes
		}
	}
	for name, names := range all.Names {
		if isOwn(name) {
			own.Names[name] = names
		}
	}
	return own
}
