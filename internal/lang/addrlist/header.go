package addrlist

import (
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/baleen-xdp/baleen/internal/source"
)

// A role is what a column's name says that it holds.
type role uint8

const (
	otherColumn role = iota
	addressColumn
	firstColumn
	lastColumn
	lengthColumn
)

const addressWords = `(ip(s|v4|v6)?|v4|v6|addr(ess(es)?)?|cidrs?|prefix(es)?|net(work|block)?s?|subnets?|ranges?|hosts?|indicator|ioc)`

// roleNames match a column's name, in lower case and with only its letters and digits.
var roleNames = []struct {
	role role
	name *regexp.Regexp
}{
	{addressColumn, regexp.MustCompile(`^` + addressWords + `+$`)},
	{firstColumn, regexp.MustCompile(`^` + addressWords + `*(start(ing)?|first|from|begin|low(er)?|min)` + addressWords + `*$`)},
	{lastColumn, regexp.MustCompile(`^` + addressWords + `*(end(ing)?|last|to|stop|high|upper|max)` + addressWords + `*$`)},
	{lengthColumn, regexp.MustCompile(`^` + addressWords + `*(mask|(mask)?(len(gth)?|bits))$`)},
}

var addressWord = regexp.MustCompile(`^` + addressWords + `$`)

func wordsOf(text string) []string {
	return strings.FieldsFunc(strings.ToLower(head(text, maxLineLength)), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}

func roleOf(name string) role {
	name = strings.Join(wordsOf(name), "")
	for _, known := range roleNames {
		if known.name.MatchString(name) {
			return known.role
		}
	}
	return otherColumn
}

// A header is the row that names a table's columns.
type header struct {
	// line keeps the tabs of empty cells, which text has lost.
	line, text string
	roles      []role
	names      []columnName
}

func parseHeader(line string, separator byte) header {
	var names row
	names.split(&source.File{Text: strings.TrimLeft(line, "#; ")}, 0, separator)
	h := header{line: line, text: strings.TrimSpace(line)}
	for _, name := range names.cells {
		h.roles, h.names = append(h.roles, roleOf(name.Text)), append(h.names, nameOf(name.Text))
	}
	return h
}

func (h header) role(column int) role {
	if column < len(h.roles) {
		return h.roles[column]
	}
	return otherColumn
}

func (h header) name(column int) columnName {
	if column < len(h.names) {
		return h.names[column]
	}
	return columnName{}
}

// namesAddresses reports whether a line reads as a header even with no other column to confirm it.
func namesAddresses(line string) bool {
	words := wordsOf(line)
	return roleOf(line) != otherColumn || namesRange(words) || slices.ContainsFunc(words, addressWord.MatchString) &&
		(len(words) <= 2 || strings.ContainsAny(line, separators) || strings.Contains(line, "  "))
}

func namesRange(words []string) bool {
	for i := 1; i < len(words); i++ {
		if roleOf(words[i-1]) == firstColumn && roleOf(words[i]) == lastColumn {
			return true
		}
	}
	return false
}

// mayBeMistyped reports whether a line with no address in a cell of its own could still be meant as an entry.
// Such a line is never skipped as a title or a header.
func mayBeMistyped(line string) bool {
	words := strings.FieldsFunc(head(line, maxLineLength), func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(separators+`"'=()`, r) })
	if len(words) == 0 {
		return false
	}
	first := words[0]
	numerals := 0
	for _, c := range first {
		if unicode.IsDigit(c) {
			numerals++
		}
	}
	switch {
	case slices.ContainsFunc(words, resemblesAddress), dottedQuad.MatchString(line):
		return true
	case isDate.MatchString(first):
		return false
	case numerals*2 >= len(first), numerals > 0 && consistsOf(first, hexDigits+".:"):
		return true
	case numerals > 0 && strings.ContainsAny(strings.TrimRight(first, ".:"), ".:"):
		return true
	}
	isHostName := strings.Contains(strings.Trim(first, "."), ".")
	return isHostName && !addressWord.MatchString(strings.ToLower(strings.Split(first, ".")[0]))
}

var (
	dottedQuad = regexp.MustCompile(`\d\.\d+\.\d+\.\d`)
	isDate     = regexp.MustCompile(`^\d{4}-\d\d-\d\d`)
)

// afterFirstWord is all that names the later columns, if only spaces set them apart.
func (h header) afterFirstWord() string {
	if h.roles != nil {
		return ""
	}
	_, rest := cutWord(head(h.text, maxEntryLength), "")
	return rest
}

func (h header) refineRoles() {
	for column := range h.roles {
		h.roles[column] = h.names[column].role
	}
}
