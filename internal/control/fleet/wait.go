package fleet

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	etcd "go.etcd.io/etcd/client/v3"

	"github.com/baleen-xdp/baleen/internal/retry"
)

const pollInterval = 250 * time.Millisecond

// A Rollout says how far a revision has come, by the names of nodes.
type Rollout struct {
	Running, Behind []string
	// Held are kept from it by a local apply or detach.
	Held map[string]Mode
	// Failed has the reason for each. A node that vanishes has failed, since the revision may have cut it off.
	Failed map[string]string
}

// Nodes counts them all.
func (s Rollout) Nodes() int { return len(s.Running) + len(s.Behind) + len(s.Held) + len(s.Failed) }

// rolloutOf adds the nodes to seen, and counts those of seen that are missing as failed.
func rolloutOf(r Revision, nodes []Status, seen map[string]bool) Rollout {
	s := Rollout{Held: map[string]Mode{}, Failed: map[string]string{}}
	for name := range seen {
		s.Failed[name] = "it has stopped reporting"
	}
	for _, node := range nodes {
		seen[node.Name] = true
		delete(s.Failed, node.Name)
		taken := node.Revision == r.id()
		switch text, failed := node.failureOf(r); {
		case failed:
			s.Failed[node.Name] = text
		case node.Mode == Detached || node.Mode == Unconfirmed || taken && node.Mode == Local:
			s.Held[node.Name] = node.Mode
		case taken && (node.Mode == Canary) == (r.Phase == InCanary):
			s.Running = append(s.Running, node.Name)
		default:
			s.Behind = append(s.Behind, node.Name)
		}
	}
	return s
}

// Wait calls show with the rollout of the current revision, until no live node is behind or the time is up.
func (g *Group) Wait(ctx context.Context, number int64, limit time.Duration, show func(Rollout)) (Rollout, error) {
	var p *plan
	seen := map[string]bool{}
	for deadline := time.Now().Add(limit); ; retry.Sleep(ctx, pollInterval) {
		var err error
		if p, err = g.refresh(ctx, p); err != nil {
			return Rollout{}, err
		}
		if p.current() != number {
			return Rollout{}, fmt.Errorf("revision %d has become the current one, in place of %d", p.current(), number)
		}
		nodes, err := g.nodes(ctx)
		if err != nil {
			return Rollout{}, err
		}
		s := rolloutOf(p.revisions[number], nodes, seen)
		show(s)
		if len(s.Behind) == 0 || time.Now().After(deadline) {
			return s, nil
		}
	}
}

// refresh reads the revisions and the canary, unless the stamp shows that no command has changed them since p.
func (g *Group) refresh(ctx context.Context, p *plan) (*plan, error) {
	stamped, err := g.stamped(ctx)
	if err != nil || p != nil && p.stamped == stamped {
		return p, err
	}
	return g.readRevisions(ctx)
}

func (g *Group) stamped(ctx context.Context) (int64, error) {
	items, _, err := g.read(ctx, requestTime, etcd.OpGet(g.key(stampKey)))
	if len(items) == 0 {
		return 0, err
	}
	return items[0].written, nil
}

// first returns the entry with the lowest name, so that a message does not change from run to run.
func first[V any](byName map[string]V) (string, V) {
	name := slices.Min(slices.Collect(maps.Keys(byName)))
	return name, byName[name]
}
