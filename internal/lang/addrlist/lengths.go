package addrlist

import (
	"net/netip"
	"strings"

	"github.com/baleen-xdp/baleen/internal/source"
)

// readLengths reads an address and a prefix length or a netmask from each line.
func readLengths(l *list) error { return l.eachSized(lengthEntry) }

func lengthEntry(addr netip.Addr, text source.Snippet) (entry, error) {
	length, fault := parseLength(addr, strings.TrimPrefix(text.Text, "/"))
	if fault != nil {
		return entry{}, mistake(text, fault)
	}
	return prefixEntry(addr, length), nil
}

// eachSized reads lines that start with an address and its size.
func (l *list) eachSized(parse func(netip.Addr, source.Snippet) (entry, error)) error {
	return l.eachDataRow(func(line source.Snippet) error {
		first, rest := nextField(line, "/")
		size, _ := nextField(rest, "")
		addr, err := parseAddrAt(first)
		if err != nil {
			return err
		}
		e, err := parse(addr, size)
		if err != nil {
			return err
		}
		return l.add(e, first)
	})
}
