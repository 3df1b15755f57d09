package fleet

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	etcd "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"

	"github.com/baleen-xdp/baleen/internal/retry"
)

const (
	// Each report takes room in etcd until a compaction, so only canaries report often. A change is reported at once.
	reportInterval       = 15 * time.Second
	canaryReportInterval = 500 * time.Millisecond
	// firstReportInterval gives rates soon after a change of revision.
	firstReportInterval = 2 * time.Second
)

// A reporter writes a node's status over one connection.
type reporter struct {
	*Follower
	group *Group
	lease *concurrency.Session
	// nameShared is set if another process wrote the key since this one last did.
	nameShared bool
}

// run removes the status if the process is ending. If only the connection ends, the status stays until its lease runs out.
func (r *reporter) run(connection, process context.Context) {
	var refused errorLog
	for connection.Err() == nil {
		status, pause := r.status()
		err := r.put(connection, status)
		if connection.Err() == nil {
			refused.note(r.Log, "cannot report to etcd", err)
		}
		var leaseEnded <-chan struct{}
		if err != nil {
			pause = retry.Jitter(longestReconnect)
		} else {
			leaseEnded = r.lease.Done()
		}
		select {
		case <-connection.Done():
		case <-r.hostChanged:
		case <-leaseEnded:
			r.lease = nil
		case <-time.After(pause):
		}
	}
	if r.lease != nil && process.Err() != nil {
		r.group.release(r.lease)
	}
}

// status also returns the time until the next report.
func (r *reporter) status() (Status, time.Duration) {
	state := r.host.State()
	status := Status{
		versioned: thisFormat, Instance: r.instance, Reported: time.Now().UTC(), Kernel: r.Kernel, Release: r.Release,
		Revision: state.Revision, Mode: state.Mode, TakesRules: true,
	}
	r.locked(func() { status.Failures, status.Problems = r.failures, slices.Clone(r.problems) })
	for _, problem := range state.Problems {
		status.Problems = append(status.Problems, truncate(problem))
	}
	if r.nameShared {
		status.Problems = append(status.Problems, "another node reports under this name")
	}
	pause := reportInterval
	if traffic, err := r.host.Traffic(); err != nil {
		status.Problems = append(status.Problems, truncate("reading the counters: "+err.Error()))
	} else {
		r.meter.take(state.Revision, traffic, time.Now())
		if !r.meter.hasRates {
			pause = firstReportInterval
		}
	}
	status.PerSecond, status.Total = r.meter.perSecond, r.meter.total
	if state.Canary {
		pause = canaryReportInterval
	}
	return status, pause
}

func (r *reporter) put(ctx context.Context, status Status) (err error) {
	renewed := r.lease == nil
	if renewed {
		if r.lease, err = r.group.newLease(ctx); err != nil {
			return err
		}
	}
	put := etcd.OpPut(r.group.key(nodesPrefix+r.Node), encode(status), etcd.WithLease(r.lease.Lease()), etcd.WithPrevKV())
	response, err := r.group.transact(ctx, requestTime, nil, put)
	if errors.Is(err, rpctypes.ErrLeaseNotFound) && !renewed {
		r.lease.Orphan()
		r.lease = nil
		return r.put(ctx, status)
	} else if err != nil {
		return err
	}
	// Under a new lease, the previous value may be from this node's own last process.
	var before Status
	r.nameShared = !renewed && decode(response.Responses[0].GetResponsePut().GetPrevKv().GetValue(), &before) == nil && before.Instance != r.instance
	return nil
}
