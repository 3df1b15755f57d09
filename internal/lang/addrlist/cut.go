package addrlist

import (
	"net/netip"
	"strings"

	"github.com/baleen-xdp/baleen/internal/source"
)

// A download that is cut short may end in a valid entry. But editors and feeds also leave out the last line break,
// so its lack proves nothing. A cut that would widen an entry is an error, and one that would move it is a warning.

const refetchHint = "fetch the file again"

// lacksDigit reports whether a prefix length, such as 2, may be the start of another, such as 24.
// Lengths that short are usual in IPv6 outside the global addresses, as in fe80::/10.
func lacksDigit(addr netip.Addr, length int) bool {
	const globalUnicast = 1 // the first three bits
	return length > 0 && length*10 <= addr.BitLen() && (addr.Is4() || addr.As16()[0]>>5 == globalUnicast)
}

func cutLength(e entry, at source.Snippet) error {
	prefix, _ := e.addresses().Prefix()
	return refuse(at, refetchHint+"; if you mean that much, write "+prefix.String()+" and end the line with a line break",
		"the length of this prefix seems cut short: /%d would take in all of %s", prefix.Bits(), e.addresses())
}

func cutLine(line source.Snippet) error {
	return refuse(line, refetchHint+"; if it is whole, end it with a line break", "the file ends in the middle of this line")
}

// isUnfinished reports whether a snippet is on the file's last line, and that has no line break.
func (l *list) isUnfinished(s source.Snippet) bool {
	return !strings.Contains(l.file.Text[s.Extent().Start:], "\n")
}

// An ending is the last entry so far, and what the entries are like.
type ending struct {
	last       entry
	at         source.Snippet
	lone, vast int // how many are one address, and how many an eighth of IPv4 or more
}

func (e entry) isVast() bool { return e.first.Is4() && toUint32(e.last)-toUint32(e.first) >= 1<<29-1 }

func (n *ending) observe(e entry, at source.Snippet) {
	n.last, n.at = e, at
	if e.lone {
		n.lone++
	} else if e.isVast() {
		n.vast++
	}
}

var multicastAndReserved = netip.MustParsePrefix("224.0.0.0/3")

// checkEnd looks at a last entry that has no line break after it.
func (l *list) checkEnd() error {
	const (
		fewestToCompare  = 3
		fewestDownloaded = 20 // a shorter list is likely typed
	)
	e, at, text := l.end.last, l.end.at, l.file.Text
	if l.entries < 2 || at.Text == "" || !l.isUnfinished(at) || !consistsOf(text[len(text)-1:], hexDigits+":.") {
		return nil
	}
	lastWord := text[strings.LastIndexAny(text, separators+" \n-/")+1:]
	prefix, isPrefix := e.addresses().Prefix()
	if isPrefix && e.isVast() && l.end.vast == 1 && prefix != multicastAndReserved && lastWord == string(rune('0'+prefix.Bits())) {
		return cutLength(e, at)
	}
	_, longer := parseAddr(lastWord + "0")
	rest := strings.TrimPrefix(text[min(at.Extent().End, len(text)):], lastWord)
	switch {
	case e.lone && l.end.lone == 1 && l.entries >= fewestToCompare && !strings.ContainsAny(rest, " #"), // it lost its length or its end
		longer == nil && l.entries >= fewestDownloaded,
		strings.HasSuffix(text, "-"+lastWord) && strings.HasPrefix(e.first.String(), lastWord): // as in 192.0.2.0-19
		l.warn(at, "if the file is whole, end it with a line break", "the file ends here with no line break, so this entry may be cut short")
	}
	return nil
}
