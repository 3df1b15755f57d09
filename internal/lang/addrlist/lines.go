package addrlist

import (
	"net/netip"
	"strings"

	"github.com/baleen-xdp/baleen/internal/source"
)

// readLines reads the entry at the start of each line, and ignores whatever follows it.
func readLines(l *list) error {
	return l.eachDataRow(func(line source.Snippet) error {
		cell, _ := cutAt(tail(line, strings.TrimLeft(line.Text, quotes)), separators+quotes+"#")
		e, _, fault := parseEntry(cell.Text)
		if fault != nil {
			return mistake(cell, fault)
		}
		return l.add(e, cell)
	})
}

const quotes = `"'`

// eachDataRow is eachRow without empty rows and the header, for the formats that go by the place of a column.
func (l *list) eachDataRow(visit func(source.Snippet) error) error {
	var header source.Snippet
	first := true
	err := l.eachRow(func(line source.Snippet) error {
		if strings.Trim(line.Text, separators+` "`) == "" || line.Text == header.Text {
			return nil
		}
		isHeader := first && !mayBeMistyped(line.Text)
		if first = false; isHeader {
			header = line
			return nil
		}
		if passed, err := l.passesOverRow(header.Text, line); passed || err != nil {
			return err
		}
		return visit(line)
	})
	if err == nil && header.Text != "" && !namesAddresses(header.Text) {
		if l.rows() == 0 {
			return refuse(header, "the download may have saved an error message", "this line has no address")
		}
		l.warn(header, "put # before it", "this line has no address, and is skipped as a title")
	}
	return err
}

// nextField cuts off a value that ends at a separator, a space, a quote or one of stops.
func nextField(s source.Snippet, stops string) (field, rest source.Snippet) {
	stops += separators + quotes + " #"
	s = tail(s, strings.TrimLeft(s.Text, quotes))
	field, _ = cutAt(s, stops)
	after := strings.TrimLeft(s.Text[len(field.Text):], quotes+" ")
	if after != "" && after[0] != '#' && strings.IndexByte(stops, after[0]) >= 0 {
		after = after[1:]
	}
	return field, tail(s, strings.TrimLeft(after, " "))
}

func parseAddrAt(text source.Snippet) (netip.Addr, error) {
	addr, fault := parseAddr(text.Text)
	if fault != nil {
		return addr, mistake(text, fault)
	}
	return addr, nil
}
