package addrlist

import (
	"fmt"

	"github.com/baleen-xdp/baleen/internal/source"
)

// The policy bounds the length of its files and the memory that they take, and the compiler the prefixes of their ranges.
const (
	// maxEntries is for one file. The kernel's tables hold fewer different ones.
	maxEntries = 1 << 26
	// maxLineLength applies to the formats that have one entry on a line.
	maxLineLength = 1 << 20
	maxColumns    = 1 << 10
	// maxEntryLength is as much of a word as is looked at to tell whether it is an entry.
	maxEntryLength = 256
	// maxDepth is for JSON, each level of which is scanned again.
	maxDepth = 32
)

// spend counts entries, and returns the reason to read no more, if there is one.
func (l *list) spend(entries int, at source.Snippet) error {
	if l.spent += entries; l.spent > maxEntries && !l.asReleased && l.stop == nil {
		l.stop = refuse(at, "merge neighbours into prefixes", "this list exceeds the limit of %d entries", maxEntries)
	}
	return l.stop
}

func lineTooLong(line source.Snippet) error {
	return refuse(line, "put one entry on each line, or give the set `format: words`", "this line exceeds the limit of %d MiB", maxLineLength>>20)
}

// fileFault is a mistake in a file as a whole.
func fileFault(name, hint, format string, args ...any) error {
	return &source.Diagnostic{Position: source.Position{File: name, Line: 1, Column: 1}, Message: fmt.Sprintf(format, args...), Hint: hint}
}
