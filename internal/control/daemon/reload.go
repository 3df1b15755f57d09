package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"

	"github.com/baleen-xdp/baleen/internal/control"
	"github.com/baleen-xdp/baleen/internal/retry"
)

const (
	defaultReadLimit = 30 * time.Second
	// reloadLimit covers a whole reload, with its compiling.
	reloadLimit = 4 * time.Minute
	// stuckAfter is how long a reload may wait for one file before a newer one takes its place.
	stuckAfter = time.Second
)

var errSuperseded = errors.New("it was waiting for a file or a name, and a newer reload has taken its place")

// A reloader runs one reload at a time, and remembers whether another is wanted.
type reloader struct {
	*Daemon
	current *runningReload // nil between reloads
	wanted  control.Cause
	// postponed is set if the last reload left out an interface that waited for a confirmation.
	postponed bool
	// waiting asked for the reload that is wanted.
	waiting []reloadRequest
	// startAgain runs while the start is to be repeated, for a file or a name that the network may bring.
	startAgain retry.Backoff
}

// A reloadRequest has room for its reload, which it gets when that is done.
type reloadRequest chan *runningReload

type runningReload struct {
	reader *control.Reader
	cancel context.CancelCauseFunc
	done   chan struct{}
	why    control.Cause
	// result and err are set when it is done.
	result control.Reloaded
	err    error
}

func newReloader(d *Daemon) *reloader { return &reloader{Daemon: d, startAgain: untilNetwork()} }

// atStart fails only if that leaves the daemon with nothing to keep.
func (r *reloader) atStart(ctx context.Context) error {
	if r.Policy == "" && r.Fleet == nil {
		return nil
	}
	first := r.start(ctx, control.AtStart)
	<-first.done
	r.finish(first)
	if r.Fleet != nil || r.keeper.Filtering(ctx) || r.BeforeNetwork && (first.reader.MissedName() || r.keeper.Recorded()) {
		return nil
	}
	return first.err
}

func (r *reloader) finish(run *runningReload) {
	r.postponed, r.current = run.result.Postponed, nil
	if r.BeforeNetwork && run.why == control.AtStart && run.err != nil && (run.reader.MissedName() || run.reader.MissedFile()) {
		r.startAgain.Failed()
	} else if run.err == nil || run.why == control.AtStart {
		r.startAgain.Reset()
	}
}

func (r *reloader) run(ctx context.Context) {
	var settled <-chan struct{}
	if r.Watch {
		settled = r.watcher.run(ctx)
	}
	for {
		var done chan struct{}
		var recheck <-chan time.Time
		if r.current != nil {
			done = r.current.done
		}
		if r.wanted != "" || r.Watch && r.postponed || r.startAgain.Failing() {
			recheck = time.After(watchInterval)
		}
		select {
		case <-ctx.Done():
			if done != nil {
				<-done
			}
			return
		case <-r.Reload:
			r.wanted = control.BySignal
		case request := <-r.requests:
			r.wanted, r.waiting = control.ByReload, append(r.waiting, request)
		case <-settled:
			r.wanted = cmp.Or(r.wanted, control.ByWatch)
		case <-done:
			r.finish(r.current)
		case <-recheck:
			if r.Watch && r.postponed && !r.Stats().Pending {
				r.wanted = cmp.Or(r.wanted, control.ByWatch)
			}
			if r.commanded.Load() { // a start would undo a detach
				r.startAgain.Reset()
			} else if r.current == nil && r.startAgain.Failing() && r.startAgain.Due() {
				r.wanted = cmp.Or(r.wanted, control.AtStart)
			}
		}
		r.startWanted(ctx)
	}
}

func (r *reloader) startWanted(ctx context.Context) {
	switch {
	case r.wanted == "":
	case r.current == nil:
		r.current, r.wanted, r.postponed = r.start(ctx, r.wanted), "", false
	case r.current.reader.Waited() > stuckAfter:
		r.current.cancel(errSuperseded)
	}
}

func (r *reloader) start(ctx context.Context, why control.Cause) *runningReload {
	reloading, cancel := context.WithCancelCause(ctx)
	run := &runningReload{reader: &control.Reader{Limit: r.ReadLimit}, cancel: cancel, done: make(chan struct{}), why: why}
	waiting := r.waiting
	r.waiting = nil
	go func() {
		defer close(run.done)
		defer cancel(nil)
		if why.Requested() {
			r.notify(systemd.SdNotifyReloading)
			defer r.notify(systemd.SdNotifyReady)
		}
		limited, stop := context.WithTimeoutCause(reloading, reloadLimit, fmt.Errorf("the reload took more than %s", reloadLimit))
		defer stop()
		if r.Fleet != nil {
			run.result, run.err = r.rejoin(limited, why)
		} else {
			run.result, run.err = r.reload(limited, why, run.reader)
		}
		r.keep(ctx)
		for _, request := range waiting {
			request <- run
		}
	}()
	return run
}

func (d *Daemon) reload(ctx context.Context, why control.Cause, reader *control.Reader) (control.Reloaded, error) {
	result, err := d.keeper.Reload(ctx, why, reader)
	d.watcher.replace(reader.Files())
	d.countReload(err)
	d.log(result.Report)
	d.newDeadline.send()
	return result, err
}
