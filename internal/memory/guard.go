// Package memory ends work before it takes all the memory that the process may have.
//
// Each budget of the compiler bounds one thing that a policy can inflate. A guard bounds their sum, and holds for a stored policy too.
package memory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"
)

const (
	// floor is always allowed, so that an ordinary policy never asks the system about its limits.
	floor = 32 << 20
	// smallStep is left to the guard's polling.
	smallStep    = 1 << 20
	pollInterval = 5 * time.Millisecond
)

// A LimitError says that work was given up for want of memory.
type LimitError struct{ Limit int64 }

func (e *LimitError) Error() string {
	return fmt.Sprintf("this input needs more memory than the limit of %d MiB, which is half of what the process may use: "+
		"make it smaller, or give Baleen more memory", e.Limit>>20)
}

// collectorLimit is GOMEMLIMIT.
var collectorLimit = debug.SetMemoryLimit(-1)

// presentLimit is the live heap at which work ends. The other half is for garbage, and for the step that is under way.
func presentLimit() int64 {
	most := ceiling()
	debug.SetMemoryLimit(min(max(most/4*3, 2*floor), collectorLimit)) // or the collector would first let the heap double
	return max(most/2, floor)
}

// A guardedContext ends at the very step at which its parent does, whatever the parent's type.
type guardedContext struct {
	context.Context
	parent context.Context
}

func (c guardedContext) Err() error { return cmp.Or(c.parent.Err(), c.Context.Err()) }

// Guard runs work with a context that ends if the live heap passes the limit. The error is then a *LimitError.
func Guard[T any](ctx context.Context, work func(context.Context) (T, error)) (T, error) {
	guarded, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go watch(guarded, cancel)
	result, err := work(guardedContext{guarded, ctx})
	if exceeded, ok := errors.AsType[*LimitError](context.Cause(guarded)); ok && err != nil {
		err = exceeded
	}
	return result, err
}

func watch(ctx context.Context, cancel context.CancelCauseFunc) {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	limit := sync.OnceValue(presentLimit)
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if err := check(0, limit); err != nil {
			cancel(err)
		}
	}
}

// Room returns a *LimitError if so many more bytes would pass the limit. It is for a step that cannot be stopped halfway.
func Room(bytes int64) error {
	if bytes < smallStep {
		return nil
	}
	return check(bytes, sync.OnceValue(presentLimit))
}

func check(bytes int64, limit func() int64) error {
	fits := func(metric string) bool {
		sample := []metrics.Sample{{Name: metric}}
		metrics.Read(sample)
		need := int64(sample[0].Value.Uint64()) + bytes
		return need <= floor || need <= limit()
	}
	const allocated, live = "/memory/classes/heap/objects:bytes", "/gc/heap/live:bytes"
	if fits(allocated) || fits(live) {
		return nil
	}
	runtime.GC() // the last collection may have counted work that has ended since
	if fits(live) {
		return nil
	}
	return &LimitError{limit()}
}
