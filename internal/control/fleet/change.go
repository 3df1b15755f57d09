package fleet

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	etcd "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
)

// lockTime is how long a change waits for others.
const lockTime = time.Minute

// A change holds the group's lock. Each of its writes is on the condition that it still does, so one that was
// suspended past its lease cannot mix with the next, and no chunk is pruned between a push's check and its record.
type change struct {
	*Group
	// plan has the revisions and the canary, as they were when the lock was taken.
	plan  *plan
	owner etcd.Cmp
}

func (g *Group) change(ctx context.Context, body func(*change) error) error {
	lease, err := g.hold(ctx)
	if err != nil {
		return err
	}
	defer g.release(lease)
	lock := concurrency.NewMutex(lease, g.key(lockKey))
	waiting, cancel := context.WithTimeoutCause(ctx, lockTime, fmt.Errorf("another command has been changing the group %s for %s", g.name, lockTime))
	defer cancel()
	g.Progress("waiting for the group's lock", 0, 0)
	for {
		// Lock would do, but for the time that it takes to give up when etcd is down.
		err := g.try(waiting, requestTime, lock.TryLock)
		if err == nil {
			break
		} else if !errors.Is(err, concurrency.ErrLocked) {
			return err
		}
		sleep(waiting, jitter(200*time.Millisecond))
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

func (g *Group) putMark(number int64, fate Phase, reason string) etcd.Op {
	return etcd.OpPut(g.numberKey(marksPrefix, number), encode(mark{thisFormat, fate, reason}))
}

// jitter keeps a thousand nodes from acting at once. It returns between half the time and all of it.
func jitter(d time.Duration) time.Duration { return d/2 + rand.N(d/2) }
