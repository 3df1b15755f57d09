package fleet

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	etcd "go.etcd.io/etcd/client/v3"

	"github.com/baleen-xdp/baleen/internal/retry"
)

const (
	// checkInterval is how often a node asks whether its watch has missed something.
	checkInterval                       = 3 * time.Second
	shortestReconnect, longestReconnect = 200 * time.Millisecond, 5 * time.Second
)

// stayConnected handles every fault in one way, even a compacted watch: it connects again, and reads the whole plan.
func (f *Follower) stayConnected(ctx context.Context) {
	var lost errorLog
	reconnect := retry.Backoff{First: shortestReconnect, Longest: longestReconnect}
	for {
		start := time.Now()
		err := f.follow(ctx)
		if ctx.Err() != nil {
			return
		}
		// Reading lastContact needs no lock here, since only this goroutine writes it.
		if wasHealthy := f.lastContact.After(start) && time.Since(start) > longestReconnect; wasHealthy {
			lost = errorLog{}
			reconnect.Reset()
		}
		lost.note(f.Log, "cannot follow etcd; what is in force stays", err)
		reconnect.Wait(ctx)
	}
}

func (f *Follower) follow(ctx context.Context) error {
	g, err := Connect(ctx, f.Access, f.Group)
	if err != nil {
		return err
	}
	defer g.Close()
	p, snapshot, err := g.readPlan(ctx, planPrefix)
	if err != nil {
		return err
	}
	f.Log.Info("following etcd", "group", f.Group, "node", f.Node, "revision", p.current())
	f.locked(func() {
		f.connection, f.plan, f.lastContact = g, p, time.Now()
		f.entriesChanged, f.rulesChanged = true, true
	})
	defer f.locked(func() { f.connection = nil })
	signal(f.planChanged)

	session, end := context.WithCancel(ctx)
	var reporting sync.WaitGroup
	defer reporting.Wait()
	defer end()
	reporting.Go(func() { (&reporter{Follower: f, group: g}).run(session, ctx) })
	return f.watch(session, g, p, snapshot)
}

// watch also polls the stamp key, because a watch stays silent on a dead link, and after etcd is restored from a backup.
func (f *Follower) watch(ctx context.Context, g *Group, p *plan, snapshot int64) error {
	// Watch blocks until a member answers, and the checks must go on meanwhile.
	opened := make(chan etcd.WatchChan, 1)
	go func() {
		opened <- g.client.Watch(etcd.WithRequireLeader(ctx), g.key(planPrefix), etcd.WithPrefix(), etcd.WithRev(snapshot+1))
	}()
	var events etcd.WatchChan
	check, behind := time.After(retry.Jitter(checkInterval)), false
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case events = <-opened:
		case response, open := <-events:
			if err := response.Err(); err != nil {
				return etcdError{g.where, err}
			} else if !open {
				return errors.New("etcd ended the watch")
			}
			behind = false
			f.locked(func() { f.takeEvents(g, response.Events) })
			signal(f.planChanged)
		case <-check:
			stamped, err := g.stamped(ctx)
			if err != nil {
				return err
			}
			if stamped != p.stamped && behind {
				return errors.New("the watch has missed a change")
			}
			check, behind = time.After(checkInterval), stamped != p.stamped
			f.locked(func() { f.lastContact = time.Now() })
		}
	}
}

func (f *Follower) takeEvents(g *Group, events []*etcd.Event) {
	for _, event := range events {
		path := g.path(event.Kv.Key)
		it := &item{path, event.Kv.Value, event.Kv.ModRevision}
		if event.Type == etcd.EventTypeDelete {
			it = nil
		}
		f.plan.take(path, it)
		f.entriesChanged = f.entriesChanged || strings.HasPrefix(path, entriesPrefix)
		f.rulesChanged = f.rulesChanged || strings.HasPrefix(path, rulesPrefix)
	}
	f.lastContact = time.Now()
}
