package addrlist

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/baleen-xdp/baleen/internal/source"
)

const headerHint = "put one entry on each line, or add a header row that names the column to read `ip`, or the ends of a range `start` and `end`; " +
	"`format: words` reads every address, and `format: ranges` reads two as a range"

func mistake(at source.Snippet, fault *source.Fault) error {
	fault.Span = at.Span()
	return at.Diagnose(fault)
}

// A reading is the entry of a row, and where in the row it is.
type reading struct {
	entry
	column int
	second int            // the column of a range's other end or of the length, or else the same column
	note   source.Snippet // what follows the entry in its cell
}

// read finds the entry in a row that has an address.
func (r *row) read(h header) (reading, error) {
	columns := r.addressColumns(make([]int, 0, 4))
	named := func(want role) int {
		found := -1
		for _, column := range columns {
			if h.role(column) == want {
				if found >= 0 {
					return -1
				}
				found = column
			}
		}
		return found
	}
	first, last, only := named(firstColumn), named(lastColumn), named(addressColumn)
	// If one end of a range is an address, so must the other be. Only an empty end is left out.
	if end := slices.Index(h.roles, lastColumn); first >= 0 && last < 0 && end >= 0 && end < len(r.cells) && r.cells[end].Text != "" {
		last = end
	}
	if start := slices.Index(h.roles, firstColumn); last >= 0 && first < 0 && start >= 0 && start < len(r.cells) {
		first = start
	}
	switch {
	case first >= 0 && last >= 0:
		return r.readPair(first, last, true)
	case only >= 0:
		return r.readCell(only, h)
	case len(columns) == 1:
		return r.readCell(columns[0], h)
	case len(columns) == 2 && columns[1] == columns[0]+1 && (h.roles == nil || h.role(columns[1]) == lengthColumn):
		return r.readPair(columns[0], columns[1], false)
	}
	return reading{}, mistake(r.cells[columns[1]], source.Faultf(source.Span{},
		"columns %d and %d both hold addresses, and nothing says which to read", columns[0]+1, columns[1]+1).WithHint(headerHint))
}

// checkNamedColumn keeps an address in another column from standing in for one that is missing or mistyped.
func (r *row) checkNamedColumn(h header, found int) error {
	named := slices.Index(h.roles, addressColumn)
	if h.role(found) != otherColumn || named < 0 || named >= len(r.cells) {
		return nil
	}
	text := r.cells[named].Text
	if mistyped := consistsOf(text, digits+".:/") && strings.ContainsAny(text, ".:"); text != "" && !mistyped {
		return nil // a column such as "host" may hold names
	}
	return mistake(r.cells[found], source.Faultf(source.Span{}, "this address is in column %d, but the header puts the addresses in column %d", found+1, named+1).
		WithHint("correct the row, or name the column to read `ip` and rename the others"))
}

// addressColumns appends the columns that hold an address. After the first, a sentence that starts with one does not count.
func (r *row) addressColumns(columns []int) []int {
	columns = append(columns, r.address)
	for column := r.address + 1; column < len(r.cells); column++ {
		text := r.cells[column].Text
		if startsWithAddress(text) {
			if _, note, _ := parseEntry(text); note == "" || startsWithAddress(note) || r.separator != ';' {
				columns = append(columns, column)
			}
		} else if column == r.address+1 && isCutShort(text, r.cells[r.address].Text) {
			columns = append(columns, column)
		}
	}
	return columns
}

// isCutShort reports whether text looks like the start of an address near another, as in "192.0.2.1,192.0.2".
func isCutShort(text, other string) bool {
	head, _, _ := strings.Cut(other, ".")
	return strings.Count(text, ".") == 2 && consistsOf(text, digits+".") && strings.HasPrefix(text, head+".") &&
		len(text)-strings.LastIndexByte(text, '.') <= len(".255")
}

func (r *row) readCell(column int, h header) (reading, error) {
	cell := r.cells[column]
	e, note, err := parseCell(cell)
	found := reading{entry: e, column: column, second: column, note: note}
	if err != nil || !e.lone {
		return found, err
	}
	beside := note
	if note.Text == "" && column+1 < len(r.cells) {
		beside = r.cells[column+1]
	}
	at := slices.Index(h.roles, lengthColumn)
	if at < 0 && h.role(column+1) == addressColumn && consistsOf(strings.TrimPrefix(beside.Text, "/"), digits) {
		at = column + 1 // as in "network,prefix"
	}
	if at < 0 && strings.HasPrefix(beside.Text, "/") && consistsOf(beside.Text[1:], digits) {
		at = column + 1
	}
	if at >= 0 && at < len(r.cells) && r.cells[at].Text != "" {
		length, fault := parseLength(e.first, strings.TrimPrefix(r.cells[at].Text, "/"))
		if fault != nil {
			return found, mistake(r.cells[at], fault)
		}
		found.entry, found.second = prefixEntry(e.first, length), at
	}
	return found, nil
}

// parseCell reads an entry that a note may follow.
func parseCell(cell source.Snippet) (entry, source.Snippet, error) {
	e, words, fault := parseEntry(cell.Text)
	if fault != nil {
		return e, cell, mistake(cell, fault)
	}
	note := cell.Slice(source.Span{Start: len(cell.Text) - len(words), End: len(cell.Text)})
	for word := range strings.FieldsSeq(words) {
		if resemblesAddress(word) {
			return e, note, mistake(note, source.Faultf(source.Span{}, "a second address follows the entry: it may be a range, another entry or a note").
				WithHint("write a range as FIRST-LAST, and start a note with #; `format: words` reads every address, and `format: ranges` reads two as a range"))
		}
	}
	if e.lone && (e.first.IsUnspecified() || e.first.IsLoopback()) && strings.Contains(words, ".") && !strings.Contains(words, " ") {
		return e, note, mistake(cell, source.Faultf(source.Span{}, "this is a line of a hosts file, which lists names").
			WithHint("a set holds addresses; use the feed's list of addresses, or start a note with #"))
	}
	return e, note, nil
}

// readPair reads two columns as a range, or as a network and its mask. Unless a header has named them,
// it refuses what could as well be two separate addresses.
func (r *row) readPair(column, second int, named bool) (reading, error) {
	found := reading{column: column, second: second}
	first, _, err := parseCell(r.cells[column])
	if err != nil {
		return found, err
	}
	last, note, err := parseCell(r.cells[second])
	if err != nil {
		return found, err
	}
	found.note = note
	var fault *source.Fault
	switch {
	case !first.lone || !last.lone:
		fault = source.Faultf(source.Span{}, "columns %d and %d both hold addresses, and are not the ends of a range", column+1, second+1).
			WithHint(headerHint)
	case !named && isNetmask(first.first, r.cells[second].Text):
		found.entry, _, fault = parsePrefix(first.first, r.cells[second].Text)
	case !named && r.separator == ';':
		fault = source.Faultf(source.Span{}, "the `;` before this address may start a comment, or separate the ends of a range").
			WithHint("start a comment with #; for ranges, write FIRST-LAST or add the header row `start;end`")
	default:
		found.entry, fault = rangeEntry(first.first, last.first)
		r.ranges.add(first.first, last.first)
		if fault == nil && !named && !r.ranges.isTable && !plausibleRange(first.first, last.first) {
			fault = source.Faultf(source.Span{}, "%s and %s may be two addresses, or the ends of a very wide range", first.first, last.first).
				WithHint(headerHint)
		}
	}
	if fault != nil {
		return found, mistake(r.cells[second], fault)
	}
	return found, nil
}

// A rangeRun is the latest ranges, of which each starts after the one before has ended.
type rangeRun struct {
	length int
	end    netip.Addr
	// isTable is set once a run has been too long for pairs of unrelated addresses.
	isTable bool
}

func (r *rangeRun) add(first, last netip.Addr) {
	if !r.end.Less(first) {
		r.length = 0
	}
	r.length, r.end = r.length+1, last
	r.isTable = r.isTable || r.length > 8
}

// lowBits are 0 in the first address of the smallest block that is allocated, and 1 in its last.
const lowBits = 3

// plausibleRange reports whether two addresses are close, or lie on the edges of blocks as allocations do.
func plausibleRange(first, last netip.Addr) bool {
	const nearIPv4 = 1 << 16
	from, to := first.As16(), last.As16()
	if from[15]&lowBits == 0 && to[15] == 0xff || from[15] == 0 && to[15]&lowBits == lowBits {
		return true
	}
	if first.Is4() {
		return toUint32(last)-toUint32(first) < nearIPv4
	}
	return [8]byte(from[:]) == [8]byte(to[:])
}
