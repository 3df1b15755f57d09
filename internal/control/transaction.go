package control

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"time"

	"github.com/baleen-xdp/baleen/internal/control/state"
	"github.com/baleen-xdp/baleen/internal/kernel/dataplane"
	"github.com/baleen-xdp/baleen/internal/lang/bundle"
	"github.com/baleen-xdp/baleen/internal/warning"
)

// longestLockWait is far more than any transaction takes, so the holder of the lock hangs.
const longestLockWait = time.Minute

// A transaction is the record and the kernel under the state folder's lock. It is the only writer of the record.
//
// Its body changes the kernel first, and then edits the record to say what now holds. Whatever it has edited is saved,
// even after an error. A change that must be on the disk before it happens calls saveAhead.
type transaction struct {
	*Controller
	view
	warnings warning.List

	// running has the kernel's filters by interface. A failure to read them does not stop the changes that mend it.
	running    map[string]dataplane.Attachment
	runningErr error
	// lockErr and readErr are those of a state folder that cannot be used, which stops no change either.
	lockErr, readErr error
	// lockedOut is set if an impatient controller went on while someone else had the lock. Nothing is saved then.
	lockedOut bool

	contents state.Contents
	// tidy asks to save what is out of date on the disk, though the body changes nothing.
	tidy, savedAhead bool
}

func (c *Controller) transact(ctx context.Context, body func(*transaction) error) (warning.List, error) {
	t := &transaction{Controller: c, contents: state.Contents{}}
	unlock, err := t.lock(ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()
	stored := t.read(ctx)
	if t.view, err = c.viewOf(stored); err != nil {
		return nil, err
	}
	t.readRunning(ctx)
	before := t.record.Clone()
	err = body(t)
	changed := !reflect.DeepEqual(before, t.record)
	outdated := stored.Unsaved || !reflect.DeepEqual(stored, before)
	if !t.lockedOut && (changed || t.savedAhead || t.tidy && outdated) {
		t.save(changed)
	}
	return t.warnings, err
}

func (t *transaction) lock(ctx context.Context) (unlock func(), err error) {
	waiting, cancel := context.WithTimeout(ctx, cmp.Or(t.patience, longestLockWait))
	defer cancel()
	select {
	case t.turn <- struct{}{}:
	case <-waiting.Done():
		return t.giveUpLock(ctx)
	}
	locking := startCall(func() (func(), error) {
		if t.patience == 0 { // a rollback does not bring back a folder that was removed
			if err := t.folder.Create(); err != nil {
				return nil, err
			}
		}
		return t.folder.Lock(waiting)
	})
	unlockFolder, err := locking.wait(waiting)
	if err != nil && waiting.Err() != nil {
		ended := make(chan struct{})
		go func() { // it may still get the lock
			defer close(ended)
			if unlock, err := locking.wait(context.Background()); err == nil {
				unlock()
			}
		}()
		if ctx.Err() != nil { // a caller that is stopping leaves nothing at work, unless the disk hangs
			select {
			case <-ended:
			case <-time.After(time.Second):
			}
		}
		<-t.turn
		return t.giveUpLock(ctx)
	}
	t.lockErr = err
	return func() {
		if t.lockErr == nil {
			unlockFolder()
		}
		<-t.turn
	}, nil
}

func (t *transaction) giveUpLock(ctx context.Context) (unlock func(), err error) {
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case t.patience == 0:
		return nil, fmt.Errorf("%s has been locked for %s: a command or `baleen serve` hangs, or the disk does", t.StateDir, longestLockWait)
	}
	t.lockedOut = true
	return func() {}, nil
}

func (t *transaction) read(ctx context.Context) state.Record {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cmp.Or(t.patience, longestLockWait))
	defer cancel()
	record, err := startCall(t.folder.Read).wait(ctx)
	if t.readErr = err; err != nil {
		// A record that is only slow to come must not be replaced by an empty one.
		t.lockedOut = t.lockedOut || ctx.Err() != nil
		return state.Record{Interfaces: map[string]state.Interface{}}
	}
	return record
}

// readRunning first removes leftovers, so that each interface has one filter.
func (t *transaction) readRunning(ctx context.Context) {
	var attachments []dataplane.Attachment
	attachments, t.runningErr = t.kernel.Attachments(ctx)
	t.running = map[string]dataplane.Attachment{}
	var unfinished bool
	for _, at := range attachments {
		if unfinished = unfinished || at.Leftover; !at.Leftover {
			t.running[t.nameOf(at.Index, at.Interface)] = at
		}
	}
	if !unfinished || t.lockedOut {
		return
	}
	warnings, err := t.kernel.RemoveLeftovers(ctx)
	t.warnings.Add(warnings...)
	if err != nil {
		t.warnings.Addf(warning.Filter, "a filter that should be gone remains: %v", err)
	}
}

// edit changes the entry of an interface, or makes one.
func (t *transaction) edit(name string, change func(*state.Interface)) {
	entry := t.record.Interfaces[name]
	change(&entry)
	t.record.Interfaces[name] = t.stamp(name, entry)
}

// store supplies the contents of a bundle that the record is going to name.
func (t *transaction) store(b *bundle.Bundle) { maps.Copy(t.contents, b.Contents) }

// saveAhead puts on the disk a record that a process must find if this one dies before the transaction ends.
// The transaction's own record replaces it at the end.
func (t *transaction) saveAhead(record state.Record) error {
	if t.lockedOut {
		return t.readErr
	}
	err := t.folder.Save(record, t.contents)
	t.savedAhead = t.savedAhead || err == nil
	return err
}

func (t *transaction) save(changed bool) {
	err := t.folder.Save(t.record, t.contents)
	switch {
	case err == nil:
		t.folder.Sweep(t.record)
		if t.readErr != nil {
			t.warnings.Addf(warning.Record, "started a new record, without the other interfaces: %v", t.readErr)
		}
		t.record.Unsaved = false
	case !changed && !t.savedAhead:
		// The next transaction works out the same again.
	case t.folder.SaveToFallback(t.record, t.contents) != nil:
		t.warnings.Addf(warning.Record, "the change is in force but not recorded, so `baleen serve` may undo it: %v", err)
	case changed:
		t.warnings.Addf(warning.Record, "the change is in force but not recorded on disk, so a reboot would undo it; "+
			"`baleen serve` or the next change records it once it can: %v", err)
	}
}
