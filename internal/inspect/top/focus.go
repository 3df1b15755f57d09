package top

import (
	"cmp"
	"slices"
	"strings"

	"github.com/baleen-xdp/baleen/internal/verdict"
)

// An order is what rules are sorted by.
type order int

const (
	byPackets order = iota
	byBits
	byTotal
	byName
	orders
)

func (o order) String() string { return [orders]string{"pkt/s", "bit/s", "packets", "name"}[o] }

// A focus is what the keys have chosen.
type focus struct {
	route    string // empty unless one is open
	filter   string
	order    order
	reversed bool
	// cursor follows its rule when the rows change places. It is on the first row if no row has this label.
	cursor verdict.Label
}

// admits reports whether any of a row's cells holds the filter, in either case.
func (f focus) admits(cells ...string) bool {
	return f.filter == "" || strings.Contains(strings.ToLower(strings.Join(cells, "\n")), strings.ToLower(f.filter))
}

func (f focus) admitted(talkers []talker) []talker {
	return slices.DeleteFunc(slices.Clone(talkers), func(t talker) bool { return !f.admits(t.name) })
}

func (f focus) compare(x, y *series) int {
	if f.reversed {
		x, y = y, x
	}
	var first int
	switch f.order {
	case byPackets:
		first = cmp.Or(cmp.Compare(y.now.packets, x.now.packets), cmp.Compare(y.total, x.total))
	case byBits:
		first = cmp.Or(cmp.Compare(y.now.bytes, x.now.bytes), cmp.Compare(y.total, x.total))
	case byTotal:
		first = cmp.Compare(y.total, x.total)
	}
	if first != 0 {
		return first
	}
	return cmp.Or(cmp.Compare(x.Route, y.Route), cmp.Compare(x.Decider(), y.Decider()), cmp.Compare(x.Verdict, y.Verdict))
}

func (f focus) cursorRow(rules []*series) int {
	return max(slices.IndexFunc(rules, func(s *series) bool { return s.Label == f.cursor }), 0)
}

func (f focus) summary() string {
	text := "sorted by " + f.order.String()
	if f.reversed {
		text += ", reversed"
	}
	if f.filter != "" {
		text = "filter: " + f.filter + "   " + text
	}
	if f.route != "" {
		text = "route: " + f.route + "   " + text
	}
	return text
}
