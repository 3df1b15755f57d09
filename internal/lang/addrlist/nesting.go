package addrlist

import (
	"net/netip"
	"slices"

	"go4.org/netipx"

	"github.com/baleen-xdp/baleen/internal/source"
)

// A nesting is prefixes and exceptions of which the longest that holds an address decides, as in an ipset.
// So a member inside an exception is a member again.
type nesting struct{ prefixes []nestedPrefix }

type nestedPrefix struct {
	netip.Prefix
	at     source.Snippet
	except bool
}

// add returns the number of prefixes in the range.
func (n *nesting) add(r netipx.IPRange, at source.Snippet, except bool) int {
	prefixes := r.Prefixes()
	for _, prefix := range prefixes {
		n.prefixes = append(n.prefixes, nestedPrefix{prefix, at, except})
	}
	return len(prefixes)
}

// flatten adds the parts of each member that no longer prefix takes. Of two equal prefixes, the later decides.
func (n *nesting) flatten(into *Builder) {
	slices.SortFunc(n.prefixes, func(x, y nestedPrefix) int {
		if order := x.Addr().Compare(y.Addr()); order != 0 {
			return order
		} else if x.Bits() != y.Bits() {
			return x.Bits() - y.Bits()
		}
		return x.at.Extent().Start - y.at.Extent().Start
	})
	var open []nestedPrefix // each holds the next
	var next netip.Addr     // the first address that is not yet decided, or invalid past the last
	decideUpTo := func(last netip.Addr) {
		inner := open[len(open)-1]
		if r := netipx.IPRangeFrom(next, last); r.IsValid() {
			if next = last.Next(); !inner.except {
				into.AddEntry(r, inner.at)
			}
		}
	}
	closeInner := func() {
		decideUpTo(netipx.PrefixLastIP(open[len(open)-1].Prefix))
		open = open[:len(open)-1]
	}
	for _, p := range n.prefixes {
		for len(open) > 0 && !open[len(open)-1].Contains(p.Addr()) {
			closeInner()
		}
		if len(open) > 0 {
			decideUpTo(p.Addr().Prev())
		}
		open, next = append(open, p), p.Addr()
	}
	for len(open) > 0 {
		closeInner()
	}
}
