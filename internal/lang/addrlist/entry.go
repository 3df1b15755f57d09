package addrlist

import (
	"net/netip"
	"strconv"
	"strings"
	"unicode"

	"go4.org/netipx"

	"github.com/baleen-xdp/baleen/internal/source"
)

// An entry is an address, a prefix or a range.
type entry struct {
	first, last netip.Addr
	lone        bool // written as one address
	doubt       doubt
}

// mappedBits is the length of ::ffff:0:0/96, under which programs with IPv6 sockets log IPv4 peers.
const mappedBits = 96

// addresses reads IPv4-mapped addresses as IPv4. The whole mapped block stays IPv6:
// it is in lists of bogons, which do not mean all of IPv4.
func (e entry) addresses() netipx.IPRange {
	if e.first.Is4In6() && e.last.Is4In6() {
		mapped := netipx.IPRangeFrom(e.first, e.last)
		if prefix, ok := mapped.Prefix(); !ok || prefix.Bits() > mappedBits {
			return netipx.IPRangeFrom(e.first.Unmap(), e.last.Unmap())
		}
	}
	return netipx.IPRangeFrom(e.first, e.last)
}

func prefixEntry(addr netip.Addr, length int) entry {
	prefix := netip.PrefixFrom(addr, length).Masked()
	e := entry{first: prefix.Addr(), last: netipx.PrefixLastIP(prefix)}
	if e.first != addr {
		e.doubt = hostBitsSet
		if lacksDigit(addr, length) {
			e.doubt = lengthCutShort
		}
	}
	return e
}

func rangeEntry(first, last netip.Addr) (entry, *source.Fault) {
	switch {
	case first.Is4() != last.Is4():
		return entry{}, source.Faultf(source.Span{}, "this range has one IPv4 and one IPv6 end").
			WithHint("if these are two addresses, make each an entry of its own")
	case last.Less(first):
		return entry{}, source.Faultf(source.Span{}, "this range ends before it starts").
			WithHint("write %s-%s; if these are two addresses, make each an entry of its own", last, first)
	}
	return entry{first: first, last: last}, nil
}

// parseEntry reads the entry at the start of text, and returns the words after it as a note.
// The span of its fault is left to the caller.
func parseEntry(text string) (e entry, note string, fault *source.Fault) {
	word, rest := cutWord(text, "/-–")
	if strings.HasSuffix(word, ".*") {
		e, fault = parseStars(word)
		return e, rest, fault
	}
	addr, fault := parseAddr(word)
	if fault != nil {
		if peer, err := netip.ParseAddrPort(word); err == nil && peer.Addr().Zone() == "" {
			return entry{first: peer.Addr(), last: peer.Addr(), doubt: portIgnored}, rest, nil
		}
		return e, "", fault
	}
	lone := entry{first: addr, last: addr, lone: true}
	if rest == "" {
		return lone, "", nil
	}
	if after, ok := cutAnyPrefix(rest, "/", "netmask ", "mask "); ok {
		return parsePrefix(addr, after)
	}
	if after, ok := cutAnyPrefix(rest, "-", "–"); ok {
		end, note := cutWord(after, "")
		// In "192.0.2.1 - scanner" the dash starts a note.
		if attached := len(word)+len(rest) == len(text); attached || end == "" || meantAsEnd(end, note) {
			e, fault = parseRange(addr, end)
			return e, note, fault
		}
	}
	if next, _ := cutWord(rest, ""); isNetmask(addr, next) {
		return parsePrefix(addr, rest)
	}
	return lone, rest, nil
}

func meantAsEnd(word, note string) bool {
	return resemblesAddress(word) || consistsOf(word, digits+".") && (note == "" || strings.Contains(word, "."))
}

// isNetmask tells a netmask from the end of a range. Only a range in the top of the address space
// can end in an address that starts with 255.
func isNetmask(addr netip.Addr, word string) bool {
	const firstMulticastOctet = 224
	if !addr.Is4() || !strings.HasPrefix(word, "255.") {
		return false
	}
	return word != "255.255.255.255" || addr.As4()[0] < firstMulticastOctet && !addr.IsUnspecified()
}

func parsePrefix(addr netip.Addr, text string) (entry, string, *source.Fault) {
	word, note := cutWord(text, "")
	length, fault := parseLength(addr, word)
	if fault != nil {
		return entry{}, "", fault
	}
	return prefixEntry(addr, length), note, nil
}

// parseRange reads the end of a range, which for IPv4 may be its last number alone.
func parseRange(first netip.Addr, end string) (entry, *source.Fault) {
	if end == "" {
		return entry{}, source.Faultf(source.Span{}, "this range has no end").WithHint(entryHint)
	}
	if octet, err := strconv.ParseUint(end, 10, 8); err == nil && first.Is4() {
		last := first.As4()
		last[3] = byte(octet)
		return rangeEntry(first, netip.AddrFrom4(last))
	}
	last, fault := parseAddr(end)
	if fault != nil {
		return entry{}, fault
	}
	return rangeEntry(first, last)
}

// parseStars reads 192.0.2.* and 10.*.*.*.
func parseStars(word string) (entry, *source.Fault) {
	stars := 0
	for ; strings.HasSuffix(word, ".*"); stars++ {
		word = strings.TrimSuffix(word, ".*")
	}
	addr, fault := parseAddr(word + strings.Repeat(".0", stars))
	if fault != nil {
		return entry{}, fault
	}
	return prefixEntry(addr, addr.BitLen()-8*stars), nil
}

// cutWord cuts text at white space or at one of stops. The rest has no leading space.
func cutWord(text, stops string) (word, rest string) {
	for at, r := range text {
		if r >= '0' && r <= ':' || r == '.' {
			continue
		}
		if unicode.IsSpace(r) || strings.ContainsRune(stops, r) {
			return text[:at], strings.TrimLeftFunc(text[at:], unicode.IsSpace)
		}
	}
	return text, ""
}

func cutAnyPrefix(text string, prefixes ...string) (string, bool) {
	for _, prefix := range prefixes {
		if len(text) >= len(prefix) && strings.EqualFold(text[:len(prefix)], prefix) {
			return strings.TrimLeftFunc(text[len(prefix):], unicode.IsSpace), true
		}
	}
	return text, false
}

// ParseEntry reads text that is one address, prefix or range and nothing else.
// It returns a warning if the entry is doubtful. Its error is a *source.Diagnostic.
func ParseEntry(text source.Snippet) (netipx.IPRange, *source.Diagnostic, error) {
	e, note, fault := parseEntry(text.Text)
	switch {
	case fault != nil:
		fault.Span = text.Span()
		return netipx.IPRange{}, nil, text.Diagnose(fault)
	case note != "":
		at := source.Span{Start: len(text.Text) - len(note), End: len(text.Text)}
		return netipx.IPRange{}, nil, text.Diagnose(source.Faultf(at, "unexpected text after the address").
			WithHint("give each address its own item in the list, and write a range as FIRST-LAST"))
	case e.doubt != certain:
		return e.addresses(), e.doubt.warning(e, text), nil
	}
	return e.addresses(), nil, nil
}
