package rexdb

import (
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/baleen-xdp/baleen/internal/kernel/pindir"
)

// MapName is the name of the map of databases, in the header and in the pin folder.
const MapName = "rex_databases"

// ErrNotLoaded says that no database has an id.
var ErrNotLoaded = errors.New("no database has that id")

// A Store is the databases in a pin folder. Unlike filters, they belong to no network namespace.
type Store pindir.Dir

// An Info describes a database in the kernel.
type Info struct {
	ID       uint32    `json:"id"`
	Epoch    uint64    `json:"epoch"` // 1 for a new id, and one more with each load
	Format   uint32    `json:"format"`
	Patterns int       `json:"patterns"`
	Bytes    uint64    `json:"bytes"` // of its tables
	Loaded   time.Time `json:"loaded"`
	Note     string    `json:"note"`
}

// CheckNote returns an error unless a note can be stored as it is.
func CheckNote(note string) error {
	if len(note) > maxNote {
		return fmt.Errorf("the note has %d bytes, and the limit is %d", len(note), maxNote)
	}
	if !utf8.ValidString(note) || strings.ContainsRune(note, 0) {
		return errors.New("the note must be UTF-8 text without a NUL")
	}
	return nil
}
