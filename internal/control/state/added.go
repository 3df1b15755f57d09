package state

import (
	"errors"
	"fmt"

	"github.com/baleen-xdp/baleen/internal/service/overlay"
)

// Added is the file of the entries that were added to sets.
func (f *Folder) Added() overlay.File { return overlay.File(f.Path("sets.json")) }

// ChangeAdded changes the added entries on disk, and then calls sync to put them in force. It takes the lock.
// Should it be killed between the two, the next change or apply makes up for that.
func (f *Folder) ChangeAdded(change func(overlay.Entries) (overlay.Entries, error), sync func() error) error {
	unlock, err := f.Lock()
	if err != nil {
		return err
	}
	defer unlock()
	before, err := f.Added().Read()
	if err != nil {
		return err
	}
	after, err := change(before)
	if err != nil {
		return err
	}
	if err := f.writeAdded(after); err != nil {
		return err
	}
	if err := sync(); err != nil {
		undoErr := f.writeAdded(before)
		_ = sync() // takes back what it can, and has just said why it might fail
		return errors.Join(err, undoErr)
	}
	return nil
}

func (f *Folder) writeAdded(entries overlay.Entries) error {
	content, err := entries.Encode()
	if err == nil {
		err = WriteFile(string(f.Added()), content)
	}
	if err != nil {
		return fmt.Errorf("storing the added entries: %w", err)
	}
	return nil
}
