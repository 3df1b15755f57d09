package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"slices"
	"time"

	"github.com/baleen-xdp/baleen/internal/control/state"
	"github.com/baleen-xdp/baleen/internal/kernel/dataplane"
	"github.com/baleen-xdp/baleen/internal/lang/bundle"
	"github.com/baleen-xdp/baleen/internal/warning"
)

const (
	// rollbackPatience is how long a rollback waits for each lock, and for the disk.
	rollbackPatience = 500 * time.Millisecond
	// prepareAhead is how long before its deadline a way back is compiled and loaded, so that going back takes no time.
	prepareAhead = time.Minute
	rollbackPoll = 200 * time.Millisecond
	// rollbackRetry follows a failure even to remove the filter.
	rollbackRetry = time.Second
)

// A Rollback takes back the policies that are not confirmed in time. The daemon and the watchdog each have one.
//
// This is the promise that keeps an operator from being locked out, so it depends on as little as it can. It knows an
// interface by its index. It remembers each way back, in case the state folder is lost or hangs. It goes on without
// a lock that someone does not give up. And if the old policy cannot be loaded, it removes the filter.
type Rollback struct {
	c *Controller
	// delay lets another Rollback go first.
	delay   time.Duration
	waits   []*wait
	reading *call[state.Record]
	// unsure is set if the last Step had no fresh view of the record, and so may have missed a wait.
	unsure bool
}

// A wait is an interface whose policy is not confirmed yet.
type wait struct {
	name  string
	index int // 0 if the interface is missing
	entry state.Interface
	// files is the reading of the way back, which is nil if that is to no filter.
	files *call[*bundle.Bundle]

	prepared *Prepared
	failure  error
	// late is set once the way back was prepared after the deadline. A failure is then final.
	late bool
	// due is when to go back, or to try that again.
	due time.Time
}

// NewRollback returns one for a single goroutine.
func (c *Controller) NewRollback() *Rollback {
	impatient := *c
	impatient.patience, impatient.kernel = rollbackPatience, c.kernel.Impatient(rollbackPatience)
	return &Rollback{c: &impatient}
}

// Waiting reports whether the last Step left any policy waiting, or could not tell.
func (r *Rollback) Waiting() bool { return len(r.waits) > 0 || r.unsure }

// Step does what is due, and says when to call it again while any policy waits.
func (r *Rollback) Step(ctx context.Context) (report Report, pause time.Duration) {
	r.refresh(ctx)
	restorer := r.c.newRestorer(false)
	pause = rollbackPoll
	for _, w := range slices.Clone(r.waits) { // the soonest first
		left := w.entry.Pending.Left()
		if left < prepareAhead && w.prepared == nil && w.failure == nil {
			r.prepare(ctx, restorer, w)
			left = w.entry.Pending.Left()
		}
		if left > 0 {
			w.due = time.Now().Add(left + r.delay)
		}
		if time.Now().Before(w.due) {
			pause = min(pause, time.Until(w.due))
		} else {
			r.takeBack(ctx, w, &report)
		}
	}
	return report, pause
}

// refresh brings the waits in line with the record. A wait that the record knows nothing of stays for as long as its policy runs.
func (r *Rollback) refresh(ctx context.Context) {
	fresh := r.reading == nil || r.reading.returned()
	if fresh {
		r.reading = startCall(r.c.folder.Read)
	}
	reading, cancel := context.WithTimeout(ctx, rollbackPatience)
	defer cancel()
	record, _ := r.reading.wait(reading) // empty after an error
	r.unsure = !fresh || reading.Err() != nil
	if len(r.waits) == 0 && !anyPending(record) {
		return
	}
	v, err := r.c.viewOf(record)
	if err != nil {
		r.unsure = true
		return
	}
	old := r.waits
	r.waits = nil
	for _, name := range v.record.Names() {
		if entry := v.record.Interfaces[name]; entry.Pending != nil {
			r.waits = append(r.waits, r.waitFor(old, name, v.indexOf(name), entry))
		}
	}
	for _, w := range old {
		if slices.Contains(r.waits, w) {
			continue
		}
		w.name = v.nameOf(w.index, w.name)
		if _, recorded := v.record.Interfaces[w.name]; !recorded && r.stillRuns(ctx, w) {
			r.waits = append(r.waits, w)
		} else {
			w.unload()
		}
	}
	slices.SortFunc(r.waits, func(a, b *wait) int { return cmp.Compare(a.entry.Pending.Uptime, b.entry.Pending.Uptime) })
}

func anyPending(record state.Record) bool {
	return slices.ContainsFunc(record.Names(), func(name string) bool { return record.Interfaces[name].Pending != nil })
}

// waitFor keeps what an old wait has prepared, if the way back is the same.
func (r *Rollback) waitFor(old []*wait, name string, index int, entry state.Interface) *wait {
	back := wayBack(entry)
	for _, w := range old {
		if w.index == index && (index != 0 || w.name == name) && idOf(wayBack(w.entry)) == idOf(back) {
			w.name, w.entry = name, entry
			return w
		}
	}
	w := &wait{name: name, index: index, entry: entry}
	if back != nil {
		w.files = startCall(func() (*bundle.Bundle, error) { return r.c.folder.Bundle(back.Manifest) })
	}
	return w
}

// wayBack is nil if that is to no filter.
func wayBack(entry state.Interface) *state.Applied {
	if entry.Pending.Unfiltered {
		return nil
	}
	return entry.Confirmed
}

func idOf(applied *state.Applied) string {
	if applied == nil {
		return ""
	}
	return applied.ID
}

// unconfirmed reports whether a filter is the one that waits, and not the result of a later change.
func (w *wait) unconfirmed(at dataplane.Attachment) bool {
	return at.Index == w.index && at.ID != "" && at.ID != idOf(wayBack(w.entry)) && (at.ID == idOf(w.entry.InForce) || at.ID == w.entry.Pending.Earlier)
}

func (r *Rollback) stillRuns(ctx context.Context, w *wait) bool {
	attachments, err := r.c.kernel.Attachments(ctx)
	return err != nil && !errors.Is(err, fs.ErrNotExist) || slices.ContainsFunc(attachments, w.unconfirmed)
}

func (r *Rollback) prepare(ctx context.Context, restorer *restorer, w *wait) {
	if w.files == nil || w.index == 0 {
		return
	}
	w.late = w.entry.Pending.Left() == 0
	reading, cancel := context.WithTimeout(ctx, max(w.entry.Pending.Left(), 4*rollbackPatience))
	defer cancel()
	b, err := w.files.wait(reading)
	if err != nil {
		w.failure = err
		return
	}
	// After a reboot no filter is there, and the driver may call for another hook.
	filtered := r.stillRuns(ctx, w)
	w.prepared, _, w.failure = restorer.prepare(ctx, w.name, wayBack(w.entry), b, filtered) // it was warned of when it was applied
}

func (w *wait) unload() {
	if w.prepared != nil {
		w.prepared.Close()
	}
	w.prepared, w.failure = nil, nil
}

// errPrepareAgain says that a way back that was prepared ahead has failed, perhaps because the host has changed since.
var errPrepareAgain = errors.New("the way back must be prepared again")

func (r *Rollback) takeBack(ctx context.Context, w *wait, report *Report) {
	var switched, settled bool
	warnings, err := r.c.transact(ctx, func(t *transaction) (err error) {
		switched, settled, err = t.takeBack(ctx, w)
		return err
	})
	report.Warnings.Add(warnings...)
	switch {
	case errors.Is(err, errPrepareAgain) || ctx.Err() != nil:
		w.unload()
	case err != nil:
		w.due = time.Now().Add(rollbackRetry)
		report.add(Event{Kind: TookBack, Interfaces: []string{w.name}, Err: fmt.Errorf("taking back the policy on %s: %w", w.name, err)})
	case switched:
		report.add(Event{Kind: TookBack, Interfaces: []string{w.name}})
	}
	if settled {
		w.unload()
		r.waits = slices.DeleteFunc(r.waits, func(other *wait) bool { return other == w })
	}
}

// takeBack reports whether it changed what the interface runs, and whether the wait is over in the record too.
func (t *transaction) takeBack(ctx context.Context, w *wait) (switched, settled bool, err error) {
	name := t.nameOf(w.index, w.name)
	entry, recorded := t.record.Interfaces[name]
	if recorded && !reflect.DeepEqual(entry.Pending, w.entry.Pending) {
		return false, false, nil // the next refresh finds out what became of it
	}
	back := wayBack(w.entry)
	at, filtered := t.running[name]
	// A filter can be missing after a reboot, or because a change of hook was killed halfway.
	missing := !filtered && back != nil && recorded && !t.lockedOut
	if t.indexOf(name) != 0 && (w.unconfirmed(at) || missing || t.runningErr != nil) {
		if err := t.goBack(ctx, w); err != nil {
			return false, false, err
		}
		switched = true
	}
	if !recorded {
		return switched, true, nil
	}
	t.edit(name, func(entry *state.Interface) {
		if entry.InForce != nil {
			entry.Rejected = filesDigest(entry.InForce.Manifest)
		}
		entry.InForce, entry.Pending = back, nil
	})
	return switched, !t.lockedOut, nil
}

// goBack removes the filter if the old one cannot be loaded, since the unconfirmed one may be what locks the operator out.
func (t *transaction) goBack(ctx context.Context, w *wait) error {
	if wayBack(w.entry) != nil {
		if w.prepared != nil {
			_, w.failure = t.switchTo(ctx, w.prepared)
			w.prepared.Close()
			w.prepared = nil
			if w.failure == nil {
				return nil
			}
		}
		if !w.late || w.failure == nil || ctx.Err() != nil {
			return errPrepareAgain
		}
		t.warnings.Addf(warning.Filter, "%s gets no filter, since its confirmed policy cannot be loaded: %v", w.name, w.failure)
	}
	_, warnings, err := t.kernel.Detach(ctx, []int{w.index})
	t.warnings.Add(warnings...)
	return err
}

// Close unloads the ways back that were prepared.
func (r *Rollback) Close() {
	for _, w := range r.waits {
		w.unload()
	}
}
