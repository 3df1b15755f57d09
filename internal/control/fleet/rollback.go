package fleet

import (
	"context"
	"errors"
	"fmt"

	etcd "go.etcd.io/etcd/client/v3"
)

// Rollback makes the revision numbered `to` current, and returns the revisions that it left and reached.
// With 0 it ends the canary or, if there is none, goes to the last undamaged release before the current one.
func (g *Group) Rollback(ctx context.Context, to int64, author string) (left, reached int64, err error) {
	err = g.change(ctx, func(c *change) error {
		left = c.plan.current()
		if left == 0 {
			return g.errNoRevision()
		}
		var ops []etcd.Op
		reason := "rolled back by " + author
		if canary := c.plan.canary; canary != nil {
			if to == canary.Revision {
				return fmt.Errorf("revision %d is on its canaries: wait for the outcome", to)
			}
			ops = c.endCanary(canary.Revision, Rejected, reason)
			reached, left = left, canary.Revision
			if to == 0 {
				return c.publish(ctx, ops...)
			}
		}
		if reached, err = c.rollbackTarget(ctx, to); err != nil {
			return err
		}
		for _, r := range c.plan.releases() {
			if r.Number > reached {
				ops = append(ops, c.putMark(r.Number, RolledBack, reason))
			}
		}
		return c.publish(ctx, append([]etcd.Op{c.putMark(reached, Released, "")}, ops...)...)
	})
	return left, reached, err
}

func (c *change) rollbackTarget(ctx context.Context, to int64) (int64, error) {
	if to != 0 {
		r, found := c.plan.revisions[to]
		if !found {
			return 0, fmt.Errorf("the group %s has no revision %d: see `baleen fleet history`", c.name, to)
		}
		return to, c.verify(ctx, r)
	}
	for _, r := range c.plan.releases()[1:] {
		if r.Phase != Released {
			continue
		}
		err := c.verify(ctx, r)
		if err == nil || ctx.Err() != nil || errors.As(err, &etcdError{}) {
			return r.Number, err
		}
		c.Warn("skipping %v", err)
	}
	return 0, fmt.Errorf("the group %s has nothing to go back to from revision %d", c.name, c.plan.current())
}

// verify checks that a revision can be fetched whole. A damaged mark does not matter, since a rollback overwrites it.
func (c *change) verify(ctx context.Context, r Revision) error {
	err := r.Damage()
	if r.recordDamage == nil {
		_, err = c.fetch(ctx, &r, nil)
	}
	if err != nil {
		return fmt.Errorf("revision %d: %w", r.Number, err)
	}
	return nil
}
