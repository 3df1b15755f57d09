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

	"github.com/baleen-xdp/baleen/internal/retry"
)

// A canary is the value of canaryKey. The key goes with the lease of the command that wrote it, and the nodes then go back.
type canary struct {
	versioned
	Revision int64    `json:"revision"`
	Nodes    []string `json:"nodes"`
}

// CanaryOptions say how a revision is tried on a few nodes before it is released.
type CanaryOptions struct {
	// Count nodes try it or, if that is 0, this Share of them, rounded up.
	Count int
	Share float64
	// The canaries have LoadTime to load it, and then all run it for Soak.
	LoadTime, Soak time.Duration
	// MaxDropShare bounds what they drop of all their packets. 1 is no bound.
	MaxDropShare float64
	// Started is called with the names of the canaries, once the revision is published for them.
	Started func(Receipt, []string)
}

// fewestPackets must be seen before a drop share rejects a revision early. At the end of the soak, any number will do.
const fewestPackets = 1000

// PushCanary publishes a revision for a few nodes, and releases it if they stay healthy. Otherwise they go back.
func (g *Group) PushCanary(ctx context.Context, draft Draft, options CanaryOptions) (receipt Receipt, err error) {
	lease, err := g.newLease(ctx)
	if err != nil {
		return Receipt{}, err
	}
	defer g.release(lease)
	var chosen []string
	err = g.change(ctx, func(c *change) error {
		receipt, err = c.push(ctx, draft, func(number int64) ([]etcd.Op, error) {
			chosen, err = c.chooseCanaries(ctx, options)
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
	options.Started(receipt, chosen)
	rejection := g.watchCanaries(ctx, receipt.Number, chosen, options)
	return receipt, g.finishCanary(context.WithoutCancel(ctx), receipt.Number, rejection)
}

// chooseCanaries takes nodes at random, but one of each kernel before a second of any: verifiers differ.
func (c *change) chooseCanaries(ctx context.Context, options CanaryOptions) ([]string, error) {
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
	count := cmp.Or(options.Count, int(math.Ceil(options.Share*float64(len(names))-roundingError)), 1)
	return slices.Sorted(slices.Values(names[:min(count, len(names))])), nil
}

// watchCanaries returns why the revision is rejected, or nil once the canaries have run it through the soak.
func (g *Group) watchCanaries(ctx context.Context, number int64, chosen []string, options CanaryOptions) error {
	var p *plan
	var soak soak
	seen := map[string]bool{}
	for _, name := range chosen {
		seen[name] = true
	}
	for loadBy := time.Now().Add(options.LoadTime); ; retry.Sleep(ctx, pollInterval) {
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
		s := rolloutOf(p.revisions[number], nodes, seen)
		traffic := sumTraffic(nodes, s.Running)
		over := traffic.DropShare() > options.MaxDropShare
		ended := len(s.Behind) == 0 && soak.ended(nodes, options.Soak)
		switch {
		case len(s.Failed) > 0:
			name, text := first(s.Failed)
			return fmt.Errorf("%s: %s", name, text)
		case len(s.Held) > 0:
			name, mode := first(s.Held)
			return fmt.Errorf("%s: it became %s", name, mode)
		case over && (ended || traffic.Passed+traffic.Dropped >= fewestPackets):
			return fmt.Errorf("the canaries dropped %.3g%% of %d packets, and the bound is %g%%",
				100*traffic.DropShare(), traffic.Passed+traffic.Dropped, float32(100*options.MaxDropShare))
		case len(s.Behind) > 0 && soak.begun():
			return fmt.Errorf("%s: it went back by itself", s.Behind[0])
		case len(s.Behind) > 0 && time.Now().After(loadBy):
			return fmt.Errorf("%s did not load it within %s", strings.Join(s.Behind, ", "), options.LoadTime)
		case len(s.Behind) > 0:
			g.Progress("loading on the canaries", int64(len(s.Running)), int64(len(chosen)))
		case !ended:
			g.Progress(fmt.Sprintf("the canaries drop %.3g%%; soaking", 100*traffic.DropShare()), int64(time.Since(soak.start)), int64(options.Soak))
		default:
			if traffic == (Traffic{}) && options.MaxDropShare < 1 {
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

// ended also waits for a fresh report from each node, because the status of a node that was cut off stays for a while.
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

// finishCanary releases the revision, unless there is a rejection or its canary has ended meanwhile.
func (g *Group) finishCanary(ctx context.Context, number int64, rejection error) error {
	err := g.change(ctx, func(c *change) error {
		switch canary := c.plan.canary; {
		case canary == nil || canary.Revision != number:
			rejection = errors.New(cmp.Or(c.plan.revisions[number].Reason, "this command was out of touch with etcd for too long"))
			return nil
		case rejection == nil:
			return c.publish(ctx, c.endCanary(number, Released, "")...)
		default:
			return c.publish(ctx, c.endCanary(number, Rejected, rejection.Error())...)
		}
	})
	if rejection != nil {
		return fmt.Errorf("revision %d was rejected, and its canaries go back: %w", number, rejection)
	} else if err != nil {
		return fmt.Errorf("releasing revision %d, which may or may not have happened: %w", number, err)
	}
	return nil
}

func (g *Group) endCanary(number int64, phase Phase, reason string) []etcd.Op {
	return []etcd.Op{g.putMark(number, phase, reason), etcd.OpDelete(g.key(canaryKey))}
}
