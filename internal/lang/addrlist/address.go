package addrlist

import (
	"fmt"
	"math/bits"
	"net/netip"
	"strconv"
	"strings"

	"github.com/baleen-xdp/baleen/internal/source"
)

const (
	digits    = "0123456789"
	hexDigits = digits + "abcdefABCDEF"
	entryHint = "write an address (192.0.2.1), a prefix (192.0.2.0/24) or a range (192.0.2.1-192.0.2.9)"
)

func whole(text string) source.Span { return source.Span{End: len(text)} }

func consistsOf(text, alphabet string) bool { return text != "" && strings.Trim(text, alphabet) == "" }

// parseAddr reads one address. The span of its fault is left to the caller.
func parseAddr(text string) (netip.Addr, *source.Fault) {
	if len(text) > 2 && text[0] == '[' && text[len(text)-1] == ']' {
		text = text[1 : len(text)-1]
	}
	addr, err := netip.ParseAddr(text)
	switch {
	case err == nil && addr.Zone() != "":
		return addr, source.Faultf(source.Span{}, "an address in a set has no zone").WithHint("write %s", addr.WithZone(""))
	case err == nil:
		return addr, nil
	case consistsOf(text, digits+"."):
		return parseOctets(text)
	}
	fault := source.Faultf(source.Span{}, "%q is not an IP address", source.Abbreviate(text))
	if strings.Contains(text, ".") && strings.Trim(strings.ToLower(text[len(text)-1:]), "abcdefghijklmnopqrstuvwxyz") == "" {
		return addr, fault.WithHint("a set holds no host names; %s", entryHint)
	}
	return addr, fault.WithHint(entryHint)
}

// parseOctets reads, or explains, dotted numbers that net/netip refuses.
// Leading zeros mean octal to inet_aton, and padding to the feeds that align their columns.
func parseOctets(text string) (netip.Addr, *source.Fault) {
	invalid := source.Faultf(source.Span{}, "%q is not an IP address", source.Abbreviate(text))
	parts := strings.Split(text, ".")
	if len(parts) != 4 {
		return netip.Addr{}, invalid.WithHint("an IPv4 address is four numbers with dots between, as in 192.0.2.0 or 10.0.0.0/8")
	}
	var decimal, octal [4]byte
	couldBeOctal, padded := true, true
	for i, part := range parts {
		value, err := strconv.ParseUint(part, 10, 8)
		if err != nil {
			return netip.Addr{}, invalid.WithHint("each number of an IPv4 address is from 0 to 255")
		}
		decimal[i], octal[i] = byte(value), byte(value)
		if part[0] == '0' {
			value, err = strconv.ParseUint(part, 8, 8)
			octal[i], couldBeOctal = byte(value), couldBeOctal && err == nil
		}
		padded = padded && len(part) == 3
	}
	if couldBeOctal && !padded && octal != decimal {
		return netip.Addr{}, source.Faultf(source.Span{}, "the leading zero in %s may mean octal", text).
			WithHint("write %s if it is decimal, or %s if it is octal", netip.AddrFrom4(decimal), netip.AddrFrom4(octal))
	}
	return netip.AddrFrom4(decimal), nil
}

// maskLength returns the length of the prefix that an IPv4 netmask stands for.
func maskLength(mask netip.Addr) (int, bool) {
	if !mask.Is4() {
		return 0, false
	}
	value := toUint32(mask)
	length := bits.LeadingZeros32(^value)
	return length, length == bits.OnesCount32(value)
}

// parseLength reads the length of addr's prefix, as a number or a netmask.
func parseLength(addr netip.Addr, text string) (int, *source.Fault) {
	if length, err := strconv.ParseUint(text, 10, 8); err == nil && int(length) <= addr.BitLen() {
		return int(length), nil
	}
	hint := fmt.Sprintf("write a length from 0 to %d", addr.BitLen())
	if mask, fault := parseAddr(text); fault == nil && addr.Is4() {
		// 0.0.0.0 is every address as a netmask, and one address as a wildcard mask.
		if length, ok := maskLength(mask); ok && (length > 0 || addr.IsUnspecified()) {
			return length, nil
		}
		if mask.Is4() {
			if length, ok := maskLength(fromUint32(^toUint32(mask))); ok {
				hint = fmt.Sprintf("if this is a wildcard mask, write %s/%d", addr, length)
			}
		}
	}
	return 0, source.Faultf(source.Span{}, "%q is not a prefix length or a netmask", source.Abbreviate(text)).WithHint("%s", hint)
}

// resemblesAddress reports whether word is meant as an address, a prefix or a range, be it right or wrong.
// Dates, times, versions, MAC addresses and host names do not resemble one.
func resemblesAddress(word string) bool {
	if end := strings.IndexAny(word, "/-–"); end >= 0 {
		word = word[:end]
	}
	var dots, colons, numerals, hexLetters, others int
	for _, c := range []byte(word) {
		switch {
		case c == '.':
			dots++
		case c == ':':
			colons++
		case c >= '0' && c <= '9', c == '*':
			numerals++
		case strings.IndexByte(hexDigits, c) >= 0:
			hexLetters++
		case c != '[' && c != ']':
			others++
		}
	}
	if colons >= 6 || strings.Contains(word, "::") {
		return others <= 1 || strings.Contains(word, "%")
	}
	return dots >= 3 && numerals >= 2 && hexLetters+others <= 1
}
