package addrlist

import (
	"strings"
)

// readWords reads any number of entries from a line, between spaces or separators.
func readWords(l *list) error {
	const between = ", \t|{}" + quotes
	for line := range l.file.Lines() {
		if startsComment(line.Text) {
			continue
		}
		for {
			line = tail(line, strings.TrimLeft(line.Text, between+";"))
			if line.Text == "" || startsComment(line.Text) {
				break
			}
			end := strings.IndexAny(line.Text, between+";#")
			if end < 0 {
				end = len(line.Text)
			}
			word := line
			word.Text, line = line.Text[:end], tail(line, line.Text[end:])
			l.advance(word)
			if isMask(word.Text) {
				return refuse(word, "write ADDRESS/MASK, with no space", "this is a netmask, not an entry")
			}
			if err := l.addWhole(word); err != nil {
				return err
			}
		}
	}
	return nil
}

func isMask(word string) bool {
	if !strings.HasPrefix(word, "255.") || word == "255.255.255.255" {
		return false
	}
	addr, _ := parseAddr(word)
	_, ok := maskLength(addr)
	return ok
}
