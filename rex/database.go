// Package rex finds many regular expressions at once in bytes, in time linear in the input.
//
// Patterns are written as for Hyperscan, one on a line, as in 101:/foo.*bar/si, and mean the same.
package rex

import (
	"sync"

	"github.com/baleen-xdp/baleen/internal/regex"
)

// A Database is a compiled list of patterns. It is safe for use by many goroutines at once.
type Database struct {
	plan     *regex.Database
	matchers sync.Pool
}

// Match reports whether any pattern matches anywhere in data.
func (db *Database) Match(data []byte) bool {
	m := db.matcher()
	found := m.Match(data)
	db.matchers.Put(m)
	return found
}

func (db *Database) matcher() *regex.Matcher {
	if m, spare := db.matchers.Get().(*regex.Matcher); spare {
		return m
	}
	return db.plan.NewMatcher()
}
