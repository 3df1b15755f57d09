package addrlist

import (
	"math/big"
	"net/netip"
	"regexp"

	"github.com/baleen-xdp/baleen/internal/source"
)

const integerPairPattern = `^"?\d+"? *[,;\t] *"?\d{8,39}"?`

var (
	integerPair = regexp.MustCompile(integerPairPattern)
	// integerRange is a row of IP2Location's tables, or of Tor's geoip file: two addresses as integers, and a country.
	integerRange = regexp.MustCompile(integerPairPattern + ` *[,;\t] *"?([A-Z]{2}|-|\?\?)"? *([,;\t]|$)`)
)

func startsIntegerRanges(line, _ string) bool { return integerRange.MatchString(line) }

// readRanges reads the first and the last address of a range from each line.
func readRanges(l *list) error {
	return l.eachDataRow(func(line source.Snippet) error {
		e, at, rest, err := cutRange(line)
		if err != nil {
			return err
		} else if consistsOf(at.Text, digits) && rest.Text == "" && l.isUnfinished(line) {
			return cutLine(line)
		}
		return l.add(e, at)
	})
}

// cutRange reads two addresses, which may be written as integers.
func cutRange(line source.Snippet) (e entry, at, rest source.Snippet, err error) {
	at, rest = nextField(line, "-")
	end, rest := nextField(rest, "")
	if end.Text == "" {
		return e, at, rest, refuse(line, "write the first and the last address, as in 192.0.2.1,192.0.2.9", "this range has no end")
	}
	var first, last netip.Addr
	if consistsOf(at.Text, digits) && consistsOf(end.Text, digits) {
		first, last, err = integerAddrs(at, end)
	} else if first, err = parseAddrAt(at); err == nil {
		last, err = parseAddrAt(end)
	}
	if err != nil {
		return e, at, rest, err
	}
	e, fault := rangeEntry(first, last)
	if fault != nil {
		return e, at, rest, mistake(end, fault)
	}
	return e, at, rest, nil
}

// integerAddrs reads both as IPv4, if both fit.
func integerAddrs(from, to source.Snippet) (first, last netip.Addr, err error) {
	var values [2]big.Int
	for i, text := range []source.Snippet{from, to} {
		if values[i].SetString(head(text.Text, maxEntryLength), 10); values[i].BitLen() > 128 {
			return first, last, refuse(text, "an address has at most 128 bits", "this number is too large to be an address")
		}
	}
	size := 4
	if max(values[0].BitLen(), values[1].BitLen()) > 32 {
		size = 16
	}
	first, _ = netip.AddrFromSlice(values[0].FillBytes(make([]byte, size)))
	last, _ = netip.AddrFromSlice(values[1].FillBytes(make([]byte, size)))
	return first, last, nil
}
