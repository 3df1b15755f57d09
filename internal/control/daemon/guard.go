package daemon

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/baleen-xdp/baleen/internal/added"
	"github.com/baleen-xdp/baleen/internal/control"
	"github.com/baleen-xdp/baleen/internal/guard"
	"github.com/baleen-xdp/baleen/internal/guard/attack"
	"github.com/baleen-xdp/baleen/internal/inspect/live"
	"github.com/baleen-xdp/baleen/internal/kernel/dataplane"
	"github.com/baleen-xdp/baleen/internal/service/watch"
)

const (
	// reviewInterval is for what changes with no reload: sysctls, SSH's ports and etcd's addresses.
	reviewInterval = time.Minute
	// The baseline is saved soon after a start, and then seldom, since it can take tens of megabytes.
	firstSave, saveInterval = 30 * time.Second, 5 * time.Minute
)

// GuardStats are for the metrics.
type GuardStats struct {
	// Watching is set while samples come in, and the warm-up is over.
	Watching bool
	// Started counts the attacks since the daemon began. Active are those that have not ended.
	Started uint64
	Active  []attack.Attack
}

// A sentry runs the guard while a policy in force has one.
type sentry struct {
	*Daemon
	rules  control.GuardRules
	scribe *scribe

	baseline *guard.Baseline
	guard    *guard.Guard      // nil while no policy has one
	watcher  dataplane.Watcher // nil while no samples come
	routes   map[watch.RouteID]string
	// loads is Health.Guarded at the last review.
	loads                          string
	lastTick, nextReview, nextSave time.Time
	lastFailure                    string
	started                        uint64
}

// standGuard returns when the context ends, and leaves the guard's rules to lapse.
func (d *Daemon) standGuard(ctx context.Context) {
	s := &sentry{Daemon: d, rules: d.controller.GuardRules(ctx), scribe: newScribe(d), nextSave: time.Now().Add(firstSave)}
	defer s.stop()
	for pause := time.Duration(0); ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		err := s.tick(ctx)
		if err != nil && ctx.Err() == nil && err.Error() != s.lastFailure {
			s.Log.Error("the guard has failed, and tries again", "error", err)
			s.lastFailure = err.Error()
		}
		if pause = surveyInterval / 2; s.watcher != nil {
			pause = time.Until(s.lastTick.Add(watch.Tick))
		}
	}
}

func (s *sentry) stop() {
	s.stopWatching()
	if s.guard != nil {
		for _, a := range s.guard.Attacks() {
			s.tell(attack.Event{Kind: attack.Progress, Attack: a})
		}
		s.scribe.saveBaseline(s.baseline.Snapshot(time.Now()))
	}
	s.scribe.close()
}

func (s *sentry) stopWatching() {
	if s.watcher != nil {
		s.watcher.Close()
		s.watcher = nil
	}
}

func (s *sentry) tick(ctx context.Context) (err error) {
	defer s.publish()
	loads, isFirst := s.keeper.Health().Guarded, s.nextReview.IsZero()
	// A review can take a while, which a flood should not have to wait for.
	if isFirst || loads != s.loads || s.guard != nil && (s.watcher == nil || time.Now().After(s.nextReview) && len(s.guard.Attacks()) == 0) {
		if err = s.review(ctx, isFirst); err == nil {
			s.loads, s.nextReview = loads, time.Now().Add(reviewInterval)
		}
	}
	if s.watcher == nil {
		return err
	}
	return errors.Join(err, s.step(ctx))
}

func (s *sentry) step(ctx context.Context) error {
	samples, err := s.watcher.Read()
	if err != nil {
		s.stopWatching() // the next review finds out what has become of the filter
		return nil       //nolint:nilerr // a detach is no failure
	}
	now, clock := time.Now(), s.watcher.Now()
	var packets uint64
	for _, sample := range samples {
		packets += uint64(sample.Weight)
	}
	s.watcher.Tick(packets, now.Sub(s.lastTick))
	s.lastTick = now
	for _, sample := range samples {
		s.guard.Observe(sample, now.Add(sample.At-clock))
	}
	wasReady := s.guard.Ready()
	events, err := s.guard.Step(ctx, now)
	if !wasReady && s.guard.Ready() {
		s.Log.Info("the guard has learned its baseline, and can act")
	}
	if s.tell(events...); now.After(s.nextSave) {
		s.scribe.saveBaseline(s.baseline.Snapshot(now))
		s.nextSave = now.Add(saveInterval)
	}
	return err
}

// review makes the guard follow the filters.
func (s *sentry) review(ctx context.Context, isFirst bool) error {
	config, err := s.keeper.GuardConfig(ctx)
	switch {
	case err != nil:
		return err
	case config == nil:
		return s.standDown(isFirst)
	}
	status, err := live.Open(s.controller).Status(ctx)
	if err != nil {
		return err
	}
	s.routes = map[watch.RouteID]string{}
	for _, label := range status.Labels {
		s.routes[watch.RouteIDOf(label.Route)] = label.Route
	}
	config.RouteName = func(id watch.RouteID) string { return s.routes[id] }
	if s.guard != nil {
		err = s.guard.Configure(*config)
	} else {
		err = s.begin(*config)
	}
	if err == nil && s.watcher == nil {
		s.watcher, err = s.controller.Kernel().Watch(ctx)
		s.lastTick = time.Now()
	}
	return err
}

func (s *sentry) begin(config guard.Config) error {
	if s.baseline == nil {
		s.baseline = s.readBaseline()
	}
	g, err := guard.New(config, s.baseline, s.rules, time.Now())
	if err != nil {
		return err
	}
	rules, lists, err := s.rules.InForce()
	if err != nil {
		return err
	}
	ended, err := g.Resume(s.unfinished(), rules, lists, time.Now())
	if err != nil {
		return err
	}
	s.guard = g
	s.tell(ended...)
	s.Log.Info("the guard is watching", "has_baseline", g.Ready(), "can_challenge", config.Challenges, "can_use_cookies", config.Cookies)
	return nil
}

func (s *sentry) unfinished() []attack.Attack {
	attacks, err := s.controller.Folder().Attacks().Unfinished()
	if err != nil {
		s.Log.Warn("cannot read all of the record of attacks", "error", err)
	}
	return attacks
}

func (s *sentry) readBaseline() *guard.Baseline {
	path := s.controller.Folder().Baseline()
	data, err := os.ReadFile(path)
	if err == nil {
		var baseline *guard.Baseline
		if baseline, err = guard.DecodeBaseline(data, time.Now()); err == nil {
			return baseline
		}
	}
	if !errors.Is(err, fs.ErrNotExist) {
		s.Log.Warn("the guard learns its baseline anew", "path", path, "error", err)
	}
	return guard.NewBaseline()
}

// standDown ends the attacks, since a policy with no guard runs none of its rules.
func (s *sentry) standDown(isFirst bool) (err error) {
	var attacks []attack.Attack
	if s.stopWatching(); s.guard != nil {
		attacks, s.guard = s.guard.Attacks(), nil
		s.scribe.saveBaseline(s.baseline.Snapshot(time.Now()))
		s.Log.Info("no policy in force has a guard")
	} else if isFirst {
		attacks = s.unfinished()
	}
	for _, a := range attacks {
		s.tell(attack.Event{Kind: attack.End, Attack: a.EndedBy(time.Now())})
	}
	if len(attacks) > 0 {
		_, err = s.rules.Put(nil, added.Lists{})
	}
	return err
}

func (s *sentry) tell(events ...attack.Event) {
	for _, e := range events {
		a := &e.Attack
		a.Evidence = s.controller.Folder().Attacks().EvidencePath(a.ID)
		if s.scribe.record(e); e.Kind == attack.Progress {
			continue
		}
		if s.Notify != nil {
			s.Notify(e)
		}
		log := s.Log.With("attack", a.ID, "kind", a.Kind, "target", a.Target.String(), "monitor", a.Monitor)
		switch newest := a.Rules[len(a.Rules)-1]; {
		case e.Kind == attack.End:
			log.Info("the attack has ended", "packets", a.Stopped().Packets)
		case e.Kind == attack.Start:
			s.started++
			log.Warn("an attack has begun", "rule", newest.Match, "action", newest.Deed(), "why", newest.Why)
		case len(e.Evidence) > 0:
			log.Warn("the guard has added a rule", "rule", newest.Match, "action", newest.Deed(), "why", newest.Why)
		}
	}
}

func (s *sentry) publish() {
	var stats *GuardStats
	if s.guard != nil {
		stats = &GuardStats{Watching: s.watcher != nil && s.guard.Ready(), Started: s.started, Active: s.guard.Attacks()}
	}
	s.statsLock.Lock()
	defer s.statsLock.Unlock()
	s.stats.Guard = stats
}
