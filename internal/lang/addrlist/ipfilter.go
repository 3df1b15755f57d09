package addrlist

import (
	"regexp"
	"strconv"

	"go4.org/netipx"

	"github.com/baleen-xdp/baleen/internal/source"
)

// allowingLevel is the lowest level that eMule lets through, unless it is told otherwise.
const allowingLevel = 127

// An ipfilter.dat differs from a table of ranges and scores by its spaces or by its zeros.
var ipfilterStart = regexp.MustCompile(`^[\d.]{7,15}( - [\d.]{7,15} ?, *\d{1,3}| ?[-,] ?[\d.]{7,15}( , +\d{1,3}| ?, ?0\d\d))\s*(,|$)`)

func startsIPFilter(line, _ string) bool { return ipfilterStart.MatchString(line) }

// readIPFilter reads eMule's FIRST - LAST , LEVEL , NAME.
func readIPFilter(l *list) error {
	type allowance struct {
		addresses netipx.IPRange
		at        source.Snippet
	}
	var allowed []allowance
	err := l.eachDataRow(func(line source.Snippet) error {
		e, at, level, err := parseIPFilterLine(l, line)
		if err != nil {
			return err
		} else if level < allowingLevel {
			return l.add(e, at)
		}
		l.doubt(levelAllows, e, line)
		allowed = append(allowed, allowance{e.addresses(), line})
		return nil
	})
	if err != nil || len(allowed) == 0 {
		return err
	}
	// The programs that read this format disagree on which of the two wins.
	blocked, err := l.into.Without(&Builder{})
	if err != nil {
		return err
	}
	for _, a := range allowed {
		if blocked.OverlapsRange(a.addresses) {
			return refuse(a.at, "remove this line, and if it should win, put its range under the set's `except`",
				"this line's level allows addresses that another line blocks")
		}
	}
	return nil
}

// parseIPFilterLine also takes the lines that people add: any entry, with no level.
func parseIPFilterLine(l *list, line source.Snippet) (e entry, at source.Snippet, level uint64, err error) {
	line, _ = cutAt(line, "#")
	at, rest := cutAt(line, ",\t")
	e, note, err := parseCell(at)
	if second, _ := cutAt(rest, ",\t"); e.lone && startsWithAddress(second.Text) {
		e, at, rest, err = cutRange(line)
	} else if note.Text != "" {
		rest = note
	}
	text, name := cutAt(rest, ", \t")
	switch {
	case name.Text == "" && len(text.Text) < len("000") && !e.lone && l.entries > 0 && l.isUnfinished(line):
		err = cutLine(line)
	case err == nil && text.Text != "":
		if level, err = strconv.ParseUint(text.Text, 10, 8); err != nil {
			err = refuse(text, "a level is from 0 to 255; if this is no ipfilter.dat, give the set `format: ranges`", "this is not a level")
		}
	}
	return e, at, level, err
}
