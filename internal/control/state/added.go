package state

import (
	"fmt"

	"github.com/baleen-xdp/baleen/internal/service/overlay"
)

// Added is the file of the entries that were added to sets.
func (f *Folder) Added() overlay.File { return overlay.File(f.Path("sets.json")) }

// SaveAdded replaces the added entries. It needs the lock.
func (f *Folder) SaveAdded(entries overlay.Entries) error {
	content, err := entries.Encode()
	if err == nil {
		err = f.Write(string(f.Added()), content)
	}
	if err != nil {
		return fmt.Errorf("storing the added entries: %w", err)
	}
	return nil
}
