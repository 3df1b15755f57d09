// Package guard notices floods in samples of traffic, and stops each with the least harmful rule that works.
//
// It has no clock and no goroutine, and reaches the filter only through an Enforcer. So the daemon and a replay run the same code.
// At each tick, Step does this:
//
//	once a second: teach the baseline (baseline.go), and renew the rules that are still busy (upkeep.go)
//	compare the latest samples with the baseline (detect.go)
//	for each flood that has lasted: choose rules (plan.go), and put them in force
//
// What a rule stops is sampled no more. So whatever still passes is looked at as a flood of its own, and gets the next step.
package guard

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/baleen-xdp/baleen/internal/added"
	"github.com/baleen-xdp/baleen/internal/capture"
	"github.com/baleen-xdp/baleen/internal/compiler/headers"
	"github.com/baleen-xdp/baleen/internal/guard/attack"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/service/watch"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// A Config describes the filter that a guard works for.
type Config struct {
	// Ground must have a Guard.
	policy.Ground
	// Challenges is set if the filter can answer packets, and Cookies if SYN cookies suit the host too.
	Challenges, Cookies bool
	// Lifelines matches what the host must not lose, beyond `spare`. See Lifelines.
	Lifelines string
	RouteName func(watch.RouteID) string
}

// An Enforcer holds the guard's rules.
type Enforcer interface {
	// Put replaces them all, or changes nothing. It returns the time from which they act.
	Put(added.Rules, added.Lists) (time.Time, error)
	// Renew moves their deadlines.
	Renew(added.Rules) error
	// Tallies returns what each has stopped, by name.
	Tallies() (map[string]verdict.Tally, error)
}

// A Guard is for one goroutine at a time.
type Guard struct {
	config    Config
	enforcer  Enforcer
	baseline  *Baseline
	dissector *headers.Dissector
	droppable matcher

	// window has the latest samples, from windowStart on, and present those of the present second.
	window, present           samples
	windowStart, presentStart time.Time
	suspicions                map[key]*suspicion

	defences []*defence
	// outdated is set while the enforcer has other rules than it should.
	outdated bool
	lastID   string
	sameID   int
	events   []attack.Event
}

const (
	longestFrame = 1 << 17
	// mostInASecond bounds memory, even if a sender plays on the sampler's pace.
	mostInASecond = 3 * watch.Rate
)

// New returns a guard that has no rules.
func New(config Config, baseline *Baseline, enforcer Enforcer, now time.Time) (*Guard, error) {
	g := &Guard{enforcer: enforcer, baseline: baseline, windowStart: now, presentStart: now, suspicions: map[key]*suspicion{}}
	return g, g.Configure(config)
}

// Configure follows a change of the policy or of the host.
func (g *Guard) Configure(config Config) error {
	ground, enforcing := config.Ground, *config.Guard
	ground.Monitor, enforcing.Monitor, ground.Guard = false, false, &enforcing
	droppable, err := newMatcher(ground, "ip or ip6", added.Lists{Lifelines: config.Lifelines})
	if err != nil {
		return fmt.Errorf("the guard's `spare`: %w", err)
	}
	g.outdated = g.outdated || len(g.defences) > 0 && config.Lifelines != g.config.Lifelines
	g.config, g.droppable = config, droppable
	g.dissector = headers.NewDissector(&policy.Policy{Unwrap: config.Unwrap})
	return nil
}

func (g *Guard) monitors() bool { return g.config.Monitor || g.config.Guard.Monitor }

// Observe takes a sample, and keeps its frame.
func (g *Guard) Observe(taken watch.Sample, at time.Time) {
	f := frame{taken.Frame, max(min(taken.WireLength, longestFrame), len(taken.Frame)), at}
	whole := f.whole()
	if !g.droppable(whole) {
		return
	}
	p := g.dissector.Dissect(whole)
	if p.IPVersion() == 0 {
		return
	}
	s := newSample(&p, f, taken.Weight, taken.Route)
	s.stranger = !g.baseline.regulars.has(s)
	if !at.Before(g.windowStart) {
		g.window = append(g.window, s)
	}
	if len(g.present) < mostInASecond {
		g.present = append(g.present, s)
	}
}

// Step is called every watch.Tick. Its events hold beside an error too, after which a later step tries again.
func (g *Guard) Step(ctx context.Context, now time.Time) (events []attack.Event, err error) {
	floods := g.detect(now)
	if length := now.Sub(g.presentStart); length >= time.Second {
		g.baseline.add(second{g.present, now, length}, g.isAttacked)
		g.present, g.presentStart = nil, now
		err = g.keepUp(now, length, floods)
	}
	if mitigateErr := g.mitigate(ctx, floods, now); err == nil {
		err = mitigateErr
	}
	events, g.events = g.events, nil
	return events, err
}

// Idle reports whether steps would change nothing until the next sample.
func (g *Guard) Idle() bool {
	return g.baseline.ready() && len(g.defences)+len(g.window)+len(g.present) == 0 &&
		!slices.ContainsFunc(g.baseline.waiting, func(s second) bool { return len(s.samples) > 0 })
}

// Ready is false during the warm-up.
func (g *Guard) Ready() bool { return g.baseline.ready() }

// Attacks returns those that have not ended.
func (g *Guard) Attacks() (attacks []attack.Attack) {
	for _, d := range g.defences {
		attacks = append(attacks, d.Clone())
	}
	return attacks
}

// isAttacked is false while rules are only held, so that those who come then can become regulars.
func (g *Guard) isAttacked(s *sample) bool {
	return slices.ContainsFunc(g.defences, func(d *defence) bool { return d.busy && slices.ContainsFunc(d.keys, s.within) })
}

// mostPlans bounds the time of one step.
const mostPlans = 4

func (g *Guard) mitigate(ctx context.Context, floods []*flood, now time.Time) error {
	if len(floods) == 0 {
		return nil
	}
	before := slices.Clone(g.defences)
	for i, d := range before {
		before[i] = d.clone()
	}
	var changed []*defence
	plans := 0
	for _, f := range floods {
		if plans == mostPlans || !g.suspicions[f.key].isDue(f, now) {
			continue
		}
		plans++
		g.suspicions[f.key].putOff(f, now)
		if remedies := g.plan(ctx, f, now); len(remedies) > 0 {
			if d := g.adopt(f, remedies, now); d != nil && !slices.Contains(changed, d) {
				changed = append(changed, d)
			}
		}
	}
	if len(changed) == 0 {
		return nil
	}
	acting, err := g.enforcer.Put(g.rules())
	if err != nil {
		g.defences = before
		return fmt.Errorf("adding the guard's rules: %w", err)
	}
	// From here on, the window shows what the new rules let by.
	g.window, g.windowStart, g.outdated = nil, acting, false
	for _, d := range changed {
		kind := attack.Change
		if !slices.ContainsFunc(before, func(old *defence) bool { return old.ID == d.ID }) {
			kind = attack.Start
		}
		g.tell(d, kind, d.evidence, now)
		for _, k := range d.keys {
			if s := g.suspicions[k]; s != nil {
				s.lookAgainSoon()
			}
		}
	}
	return nil
}

func (g *Guard) tell(d *defence, kind attack.EventKind, evidence []capture.Packet, now time.Time) {
	if g.events, d.told = append(g.events, attack.Event{Kind: kind, Attack: d.Clone(), Evidence: evidence}), now; kind != attack.Progress {
		d.toldPeak = d.Peak.Bits
	}
}

// rules returns all that have not lapsed, in the order in which a packet should meet them.
func (g *Guard) rules() (rules added.Rules, lists added.Lists) {
	lists = added.Lists{Sets: map[string][]netip.Prefix{}, Names: map[string][]string{}, Lifelines: g.config.Lifelines}
	for step := range steps {
		for _, d := range g.defences {
			for _, r := range d.Rules {
				if !r.Lapsed && d.held[r.Name].step == step {
					rules = append(rules, added.Rule{Name: r.Name, Origin: added.Guard, Terms: r.Terms, Expires: r.Expires})
					maps.Copy(lists.Sets, d.lists.Sets)
					maps.Copy(lists.Names, d.lists.Names)
				}
			}
		}
	}
	return rules, lists
}
