package replay

import (
	"context"
	"slices"
	"time"

	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/guard"
	"github.com/baleen-xdp/baleen/internal/guard/attack"
	"github.com/baleen-xdp/baleen/internal/inspect/intake"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/service/watch"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// A guarding replay runs the guard on its own clock, which starts at the time of the first packet.
type guarding struct {
	*guard.Guard
	replay  *Replay
	ground  policy.Ground
	watched *watch.Counters
	rules   *addedRules
	routes  *router // nil if the policy has none

	epoch    time.Time
	sampler  watch.Sampler
	nextTick time.Duration
	// sampled is how many packets the samples since the last tick stand for.
	sampled uint64
	attacks []attack.Attack
}

// StartGuard makes the replay run the guard of its policy, if that has one.
func (r *Replay) StartGuard(p *policy.Policy, program *compiler.Program) (err error) {
	if p.Guard == nil {
		return nil
	}
	g := &guarding{replay: r, ground: p.Ground(), watched: program.Watched()}
	g.rules, r.guard = &addedRules{guarding: g, counters: map[verdict.Label]int{}, weighed: map[string]uint64{}}, g
	if len(p.Routes) > 0 {
		g.routes, err = newRouter(p, r.labels)
	}
	return err
}

// Attacks lists those that the guard has found, oldest first. It is nil if there is no guard.
func (r *Replay) Attacks() []attack.Attack {
	if r.guard == nil {
		return nil
	}
	attacks := append([]attack.Attack{}, r.guard.attacks...)
	if r.guard.Guard != nil {
		for _, a := range r.guard.Attacks() {
			attacks = note(attacks, a)
		}
	}
	for _, a := range attacks {
		for i := range a.Rules {
			a.Rules[i].Tally = r.guard.rules.stopped(a.Rules[i].Name)
		}
	}
	return attacks
}

// GuardIsWarmingUp reports whether the captures so far are too short for the guard to act.
func (r *Replay) GuardIsWarmingUp() bool {
	return r.guard != nil && (r.guard.Guard == nil || !r.guard.Ready())
}

func note(attacks []attack.Attack, a attack.Attack) []attack.Attack {
	if i := slices.IndexFunc(attacks, func(old attack.Attack) bool { return old.ID == a.ID }); i >= 0 {
		attacks[i] = a
		return attacks
	}
	return append(attacks, a)
}

func (g *guarding) start(epoch time.Time) (err error) {
	names := map[watch.RouteID]string{}
	for _, label := range g.replay.labels {
		names[watch.RouteIDOf(label.Route)] = label.Route
	}
	g.epoch, g.nextTick = epoch, watch.Tick
	g.sampler.Start()
	g.Guard, err = guard.New(guard.Config{
		Ground: g.ground, Challenges: true, Cookies: true, Lifelines: guard.Lifelines(nil, nil), RouteName: func(id watch.RouteID) string { return names[id] },
	}, guard.NewBaseline(), g.rules, epoch)
	return err
}

// advance takes the steps that are due.
func (g *guarding) advance(packet *intake.Packet, now time.Duration) error {
	if g.Guard == nil {
		if err := g.start(packet.Captured.Time); err != nil {
			return err
		}
	}
	for ; g.nextTick <= now; g.nextTick += watch.Tick {
		if g.Idle() {
			g.nextTick += (now - g.nextTick).Truncate(watch.Tick)
		}
		g.sampler.Tick(g.sampled, watch.Tick)
		g.sampled, g.rules.now = 0, g.nextTick
		events, err := g.Step(context.Background(), g.epoch.Add(g.nextTick))
		if err != nil {
			return err
		}
		for _, e := range events {
			g.attacks = note(g.attacks, e.Attack)
		}
	}
	return nil
}

// judge returns the index of the deciding label.
func (g *guarding) judge(packet *intake.Packet, now time.Duration) (counter int, err error) {
	if err := g.advance(packet, now); err != nil {
		return 0, err
	}
	frame := packet.Frame.Data
	g.replay.judges.user.SetTime(uint64(now))
	counter, decided, marked := g.rules.judge(packet, now)
	if decided {
		if g.routes != nil && g.replay.labels[counter].Verdict == verdict.Drop {
			g.routes.credit(frame)
		}
		return counter, nil
	}
	decision, err := g.replay.judges.judge(frame, uint64(now))
	if err != nil {
		return 0, err
	}
	if route, watched := g.watched.Watches(decision.Counter()); watched && !marked {
		if weight := uint64(g.sampler.Take()); weight > 0 {
			g.sampled += weight
			kept := slices.Clone(frame[:min(len(frame)-packet.Frame.Missing, watch.Snapshot)])
			g.Observe(watch.Sample{Frame: kept, WireLength: len(frame), Weight: uint32(min(weight*packet.Weight, 1<<31)), Route: route}, g.epoch.Add(now))
		}
	}
	return decision.Counter(), nil
}

// addTo extends the tallies of the policy.
func (g *guarding) addTo(tallies []verdict.Tally) []verdict.Tally {
	tallies = append(slices.Clone(tallies), make([]verdict.Tally, len(g.replay.labels)-len(tallies))...)
	for label, tally := range g.rules.byLabel() {
		tallies[g.rules.counters[label]] = tally
	}
	if g.routes != nil {
		g.routes.addTo(tallies)
	}
	return tallies
}
