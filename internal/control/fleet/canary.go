package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	etcd "go.etcd.io/etcd/client/v3"
)

// A canary is the value of canaryKey. It ends with its command's lease, and the nodes then go back.
type canary struct {
	versioned
	Revision int64    `json:"revision"`
	Nodes    []string `json:"nodes"`
}

// A CanaryOptions says how a revision is tried before it is released.
type CanaryOptions struct {
	// Count nodes try it or, if that is 0, this Share of them, rounded up.
	Count int
	Share float64
	// They have LoadTime to load it, and then all run it for Soak.
	LoadTime, Soak time.Duration
	// MaxDropShare bounds what they drop of all their packets. 1 is no bound.
	MaxDropShare float64
	// Started is told when the revision has gone to these nodes.
	Started func(Receipt, []string)
}

// fewestPackets must be seen before a drop share ends a trial early. At its end any number will do.
const fewestPackets = 1000

// PushCanary publishes a revision for a few nodes, and releases it if they bear it. Whatever else happens, they go back.
func (g *Group) PushCanary(ctx context.Context, draft Draft, trial CanaryOptions) (receipt Receipt, err error) {
	lease, err := g.hold(ctx)
	if err != nil {
		return Receipt{}, err
	}
	defer g.release(lease)
	var chosen []string
	err = g.change(ctx, func(c *change) error {
		receipt, err = c.push(ctx, draft, func(number int64) ([]etcd.Op, error) {
			chosen, err = c.chooseCanaries(ctx, trial)
			return []etcd.Op{
				g.putMark(number, InCanary, ""),
				etcd.OpPut(g.key(canaryKey), encode(canary{thisFormat, number, chosen}), etcd.WithLease(lease.Lease())),
			}, err
		})
		return err
	})
	if err != nil || receipt.Unchanged {
		return receipt, err
	}
	trial.Started(receipt, chosen)
	objection := g.judge(ctx, receipt.Number, chosen, trial)
	return receipt, g.conclude(context.WithoutCancel(ctx), receipt.Number, objection)
}

// chooseCanaries takes nodes at random, but one of each kernel before a second of any: verifiers differ.
func (c *change) chooseCanaries(ctx context.Context, trial CanaryOptions) ([]string, error) {
	if c.plan.current() == 0 {
		return nil, fmt.Errorf("the group %s has no revision for canaries to go back to: push the first without --canary", c.name)
	}
	nodes, err := c.nodes(ctx)
	if err != nil {
		return nil, err
	}
	nodes = slices.DeleteFunc(nodes, func(node Status) bool { return node.Mode != Following || node.Revision.Number == 0 })
	if len(nodes) == 0 {
		return nil, fmt.Errorf("no live node of the group %s can be a canary, so nothing was published: see `baleen fleet status`", c.name)
	}
	rand.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	var names []string
	rank, ofKernel := map[string]int{}, map[string]int{}
	for _, node := range nodes {
		names, rank[node.Name] = append(names, node.Name), ofKernel[node.Kernel]
		ofKernel[node.Kernel]++
	}
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(rank[a], rank[b]) })
	const roundingError = 1e-9 // 7% of 100 is a little over 7
	count := cmp.Or(trial.Count, int(math.Ceil(trial.Share*float64(len(names))-roundingError)), 1)
	return slices.Sorted(slices.Values(names[:min(count, len(names))])), nil
}

// judge returns nil if the canaries have borne the revision.
func (g *Group) judge(ctx context.Context, number int64, chosen []string, trial CanaryOptions) error {
	var p *plan
	var soak soak
	seen := map[string]bool{}
	for _, name := range chosen {
		seen[name] = true
	}
	for loadBy := time.Now().Add(trial.LoadTime); ; sleep(ctx, pollInterval) {
		var err error
		if p, err = g.refresh(ctx, p); err != nil {
			return err
		} else if p.canary == nil || p.canary.Revision != number {
			return errors.New("its canary was ended")
		}
		nodes, err := g.nodes(ctx)
		if err != nil {
			return err
		}
		nodes = slices.DeleteFunc(nodes, func(node Status) bool { return !seen[node.Name] })
		s := spreadOf(p.revisions[number], nodes, seen)
		traffic := sumTraffic(nodes, s.Running)
		over := traffic.DropShare() > trial.MaxDropShare
		ended := len(s.Behind) == 0 && soak.ended(nodes, trial.Soak)
		switch {
		case len(s.Failed) > 0:
			name, text := first(s.Failed)
			return fmt.Errorf("%s: %s", name, text)
		case len(s.Held) > 0:
			name, mode := first(s.Held)
			return fmt.Errorf("%s: it became %s", name, mode)
		case over && (ended || traffic.Passed+traffic.Dropped >= fewestPackets):
			return fmt.Errorf("the canaries dropped %.3g%% of %d packets, and the bound is %g%%",
				100*traffic.DropShare(), traffic.Passed+traffic.Dropped, float32(100*trial.MaxDropShare))
		case len(s.Behind) > 0 && soak.begun():
			return fmt.Errorf("%s: it went back by itself", s.Behind[0])
		case len(s.Behind) > 0 && time.Now().After(loadBy):
			return fmt.Errorf("%s did not load it within %s", strings.Join(s.Behind, ", "), trial.LoadTime)
		case len(s.Behind) > 0:
			g.Progress("loading on the canaries", int64(len(s.Running)), int64(len(chosen)))
		case !ended:
			g.Progress(fmt.Sprintf("the canaries drop %.3g%%; soaking", 100*traffic.DropShare()), int64(time.Since(soak.start)), int64(trial.Soak))
		default:
			if traffic == (Traffic{}) && trial.MaxDropShare < 1 {
				g.Warn("the canaries saw no packet, so the bound on their drops has shown nothing")
			}
			return nil
		}
	}
}

func sumTraffic(nodes []Status, names []string) (sum Traffic) {
	for _, node := range nodes {
		if _, among := slices.BinarySearch(names, node.Name); among {
			sum = sum.plus(node.Total)
		}
	}
	return sum
}

// A soak is the time for which all canaries run a revision.
type soak struct {
	start time.Time
	// last has each node's last report from before the time was up.
	last map[string]time.Time
}

func (s *soak) begun() bool { return !s.start.IsZero() }

// ended waits for a report from each node after the time is up. A status outlasts a node that the revision has cut off.
func (s *soak) ended(nodes []Status, length time.Duration) bool {
	if !s.begun() {
		s.start = time.Now()
	}
	if s.last != nil {
		return !slices.ContainsFunc(nodes, func(node Status) bool { return node.Reported.Equal(s.last[node.Name]) })
	}
	if time.Since(s.start) >= length {
		s.last = map[string]time.Time{}
		for _, node := range nodes {
			s.last[node.Name] = node.Reported
		}
	}
	return false
}

// conclude releases the revision if there is no objection, and its canary has not ended meanwhile.
func (g *Group) conclude(ctx context.Context, number int64, objection error) error {
	err := g.change(ctx, func(c *change) error {
		switch trial := c.plan.canary; {
		case trial == nil || trial.Revision != number:
			objection = errors.New(cmp.Or(c.plan.revisions[number].Reason, "this command was out of touch with etcd for too long"))
			return nil
		case objection == nil:
			return c.publish(ctx, c.endCanary(number, Released, "")...)
		default:
			return c.publish(ctx, c.endCanary(number, Rejected, objection.Error())...)
		}
	})
	if objection != nil {
		return fmt.Errorf("revision %d was rejected, and its canaries go back: %w", number, objection)
	} else if err != nil {
		return fmt.Errorf("releasing revision %d, which may or may not have happened: %w", number, err)
	}
	return nil
}

func (g *Group) endCanary(number int64, fate Phase, reason string) []etcd.Op {
	return []etcd.Op{g.putMark(number, fate, reason), etcd.OpDelete(g.key(canaryKey))}
}
