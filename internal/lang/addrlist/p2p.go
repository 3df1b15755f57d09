package addrlist

import (
	"regexp"
	"strings"

	"github.com/baleen-xdp/baleen/internal/source"
)

var p2pLine = regexp.MustCompile(`:\s*\d+(\.\d+){3}\s*-\s*\d+(\.\d+){3}$`)

func startsP2P(line, _ string) bool {
	word, _ := cutWord(line, separators+"#")
	_, _, fault := parseEntry(word)
	return fault != nil && p2pLine.MatchString(line)
}

// readP2P reads PeerGuardian's NAME:FIRST-LAST. A name may hold anything, even colons and addresses.
func readP2P(l *list) error {
	return l.eachRow(func(line source.Snippet) error {
		colon := strings.LastIndexByte(line.Text, ':')
		text := tail(line, line.Text[colon+1:]).Trim()
		if colon < 0 || strings.Count(text.Text, ".") != 6 {
			if l.isUnfinished(line) {
				return cutLine(line)
			}
			return refuse(line, "a line is NAME:FIRST-LAST, with IPv4 addresses", "this is not a line of a P2P list")
		}
		return l.addWhole(text)
	})
}
