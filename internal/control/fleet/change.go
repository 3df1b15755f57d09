package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	etcd "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"

	"github.com/baleen-xdp/baleen/internal/retry"
)

// lockTime is how long a change waits for others.
const lockTime = time.Minute

// A change holds the group's lock, and each of its writes succeeds only if it still does. So a command that was suspended
// past its lease cannot interleave with the next, and no chunk is pruned after a push has found it in etcd.
type change struct {
	*Group
	// plan has the revisions and the canary, as they were when the lock was taken.
	plan  *plan
	owner etcd.Cmp
}

func (g *Group) change(ctx context.Context, body func(*change) error) error {
	lease, err := g.newLease(ctx)
	if err != nil {
		return err
	}
	defer g.release(lease)
	lock := concurrency.NewMutex(lease, g.key(lockKey))
	waiting, cancel := context.WithTimeoutCause(ctx, lockTime, fmt.Errorf("another command has been changing the group %s for %s", g.name, lockTime))
	defer cancel()
	g.Progress("waiting for the group's lock", 0, 0)
	pause := retry.Backoff{First: 200 * time.Millisecond}
	for {
		// The mutex's own Lock takes too long to give up when etcd is down.
		err := g.try(waiting, requestTime, lock.TryLock)
		if err == nil {
			break
		} else if !errors.Is(err, concurrency.ErrLocked) {
			return err
		}
		pause.Wait(waiting)
	}
	p, err := g.readRevisions(ctx)
	if err != nil {
		return err
	}
	return body(&change{g, p, lock.IsOwner()})
}

var errLostLock = errors.New("this command lost the group's lock on the way: see `baleen fleet history`, and try again")

// write carries out the operations in one step.
func (c *change) write(ctx context.Context, limit time.Duration, ops ...etcd.Op) error {
	response, err := c.transact(ctx, limit, []etcd.Cmp{c.owner}, ops...)
	if err == nil && !response.Succeeded {
		return errLostLock
	}
	return err
}

// publish changes the plan, in one step if there are no more than maxOperations.
func (c *change) publish(ctx context.Context, ops ...etcd.Op) error {
	for batch := range slices.Chunk(ops, maxOperations) {
		if err := c.write(ctx, requestTime, append(batch, etcd.OpPut(c.key(stampKey), encode(thisFormat)))...); err != nil {
			return err
		}
	}
	return nil
}

func (g *Group) putMark(number int64, phase Phase, reason string) etcd.Op {
	return etcd.OpPut(g.numberKey(marksPrefix, number), encode(mark{thisFormat, phase, reason}))
}
