package addrlist

import (
	"regexp"
	"slices"
	"strings"
)

// A columnName is what the name of a column, or a key in JSON, says of its values.
type columnName struct {
	text  string
	role  role // may say more than roleOf, which stored lists need as it is
	sense sense
	// rank is how surely its value is the entry, if several are addresses.
	rank        rank
	mayEndRange bool
}

type rank uint8

const (
	unranked        rank = iota
	mentionsAddress      // as in dst_ip
	namesAddress         // as in ipv4Prefix
	usualKey             // as in cidr
)

var (
	wordBreak    = regexp.MustCompile(`([a-z\d])([A-Z])`)
	sizeName     = regexp.MustCompile(`^(pfxlen|(prefix|cidr|mask)size)$`)
	rangeEndName = regexp.MustCompile(`(?i)broadcast|until|thr(u|ough)`)
)

func nameOf(text string) columnName {
	text = head(text, maxEntryLength)
	words := wordsOf(wordBreak.ReplaceAllString(text, "$1 $2"))
	n := columnName{text: text, role: roleOf(text), sense: senseOfName(words)}
	if sizeName.MatchString(strings.Join(words, "")) {
		n.role = lengthColumn
	}
	n.mayEndRange = n.role == lastColumn || rangeEndName.MatchString(text)
	switch {
	case slices.Contains([]string{"cidr", "prefix", "network", "ip", "address"}, strings.ToLower(text)):
		n.rank = usualKey
	case n.role == addressColumn:
		n.rank = namesAddress
	case slices.ContainsFunc(words, addressWord.MatchString):
		n.rank = mentionsAddress
	}
	return n
}
