package addrlist

import (
	"regexp"

	"github.com/baleen-xdp/baleen/internal/source"
)

var torStart = regexp.MustCompile(`^(Downloaded .*\n\s*)?(@type tordnsel |ExitNode [0-9A-Fa-f]+\s|ExitAddress \S*\d)`)

func startsTor(_, text string) bool { return torStart.MatchString(head(text, maxEntryLength)) }

// readTor reads the Tor project's exit-addresses.
func readTor(l *list) error {
	return l.eachRow(func(line source.Snippet) error {
		keyword, rest := nextWord(line)
		address, time := nextWord(rest)
		switch keyword.Text {
		case "ExitAddress":
			if time.Text == "" && l.isUnfinished(line) {
				return cutLine(line)
			} else if startsWithAddress(time.Text) {
				return refuse(time, "a line is ExitAddress ADDRESS DATE TIME", "a second address follows the entry")
			}
			return l.addWhole(address)
		case "ExitNode", "Published", "LastStatus":
			if l.isUnfinished(line) {
				return cutLine(line) // each node ends in an address
			}
			return nil
		case "Downloaded", "@type":
			return nil
		}
		return refuse(keyword, "a line starts with ExitNode, Published, LastStatus or ExitAddress", "this is not a line of Tor's exit-addresses")
	})
}
