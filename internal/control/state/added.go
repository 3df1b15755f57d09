package state

import (
	"fmt"

	"github.com/baleen-xdp/baleen/internal/added"
	"github.com/baleen-xdp/baleen/internal/control/feed"
	"github.com/baleen-xdp/baleen/internal/guard/attack"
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

// Attacks is the guard's record.
func (f *Folder) Attacks() attack.Record {
	return attack.Record{Dir: f.Path("attacks"), Write: f.Write}
}

// Feeds has the last good copy of each.
func (f *Folder) Feeds() feed.Store { return feed.Store{Dir: f.Path("feeds"), Write: f.Write} }

// Baseline is the path of the guard's.
func (f *Folder) Baseline() string { return f.Path("baseline.json") }

// Rules is the file of the added rules.
func (f *Folder) Rules() added.File { return added.File(f.Path("rules.json")) }

// SaveRules replaces the added rules. It needs the lock.
func (f *Folder) SaveRules(rules added.Rules) error {
	content, err := rules.Encode()
	if err == nil {
		err = f.Write(string(f.Rules()), content)
	}
	if err != nil {
		return fmt.Errorf("storing the added rules: %w", err)
	}
	return nil
}
