// Package namelist reads lists of domain names. It refuses whatever is not plainly one name, and never guesses.
package namelist

import (
	"iter"
	"net/netip"
	"strings"
	"unicode/utf8"

	"github.com/baleen-xdp/baleen/internal/source"
)

const (
	// maxName is 255 bytes on the wire.
	maxName  = 253
	maxLabel = 63
)

const wildcardHint = "`*.example.org` is every name below example.org"

// Entries yields the lines of a file that are neither blank nor comments.
func Entries(file *source.File) iter.Seq[source.Snippet] {
	return func(yield func(source.Snippet) bool) {
		for line := range file.Lines() {
			if !isComment(line.Text) && !yield(line) {
				return
			}
		}
	}
}

func isComment(text string) bool { return text[0] == '#' || text[0] == ';' }

// Parse returns the name in an entry, as it is written but for a last dot. It may start with "*.". A comment may follow it.
func Parse(entry string) (string, *source.Fault) {
	name := entry
	if end := strings.IndexAny(entry, " \t"); end >= 0 {
		name = entry[:end]
		if rest := strings.TrimLeft(entry[end:], " \t"); rest != "" && !isComment(rest) {
			return "", severalWords(entry, name, len(entry)-len(rest))
		}
	}
	name = strings.TrimSuffix(name, ".")
	if name == "" || name == "*" {
		return "", source.Faultf(span(0, len(entry)), "a name needs at least one label").WithHint("write one such as example.org; " + wildcardHint)
	}
	start := len(name) - len(strings.TrimPrefix(name, "*."))
	for at := start; at <= len(name); at++ {
		switch {
		case at < len(name) && name[at] != '.':
			if !isLabelByte(name[at]) && (name[at] != '/' || !isReverse(name)) {
				return "", badCharacter(name, at)
			}
		case at == 0:
			return "", source.Faultf(span(0, 1), "a name cannot start with a dot").WithHint(wildcardHint + ", and `example.org` is that name itself")
		case at == start:
			return "", source.Faultf(span(at-1, at+1), "the name has an empty label").WithHint("remove one of the dots")
		case at-start > maxLabel:
			return "", source.Faultf(span(start, at), "this label has %d characters, and the limit is %d", at-start, maxLabel).WithHint("part the labels with dots")
		case at == len(name) && strings.Trim(name[start:], "0123456789") == "":
			return "", notAName(name)
		default:
			start = at + 1
		}
	}
	if len(name) > maxName {
		return "", source.Faultf(span(0, len(name)), "this name has %d characters, and the limit is %d", len(name), maxName).WithHint("write one name on each line")
	}
	return name, nil
}

func span(start, end int) source.Span { return source.Span{Start: start, End: end} }

func isLabelByte(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '-' || c == '_'
}

// isReverse is for the zones of RFC 2317, whose labels may have a slash.
func isReverse(name string) bool {
	return strings.HasSuffix(strings.ToLower(name), ".in-addr.arpa") && !strings.Contains(name, "//")
}

func isAddress(text string) bool {
	address, _, _ := strings.Cut(text, "/")
	_, err := netip.ParseAddr(address)
	return err == nil
}

func notAName(text string) *source.Fault {
	if isAddress(text) {
		return source.Faultf(span(0, len(text)), "this is an address, not a domain name").WithHint("addresses go under `sets`")
	}
	return source.Faultf(span(0, len(text)), "a domain name cannot end in a number").WithHint("write one such as example.org")
}

func severalWords(entry, first string, second int) *source.Fault {
	if isAddress(first) {
		return source.Faultf(span(0, len(first)), "this looks like a line of a hosts file").WithHint("remove the address, and write one name on each line")
	}
	for word := range strings.FieldsSeq(strings.ToUpper(entry)) {
		switch word {
		case "$ORIGIN", "$TTL", "IN", "SOA", "NS", "A", "AAAA", "CNAME", "MX", "TXT":
			return source.Faultf(span(0, len(entry)), "this looks like a line of a zone file").WithHint("write only the name of each record, in full")
		}
	}
	return source.Faultf(span(second, len(entry)), "there is more than a name here").WithHint("write one name on each line, and start a comment with #")
}

func badCharacter(name string, at int) *source.Fault {
	r, size := utf8.DecodeRuneInString(name[at:])
	fault := source.Faultf(span(at, at+size), "a domain name cannot have %q", r)
	switch {
	case isAddress(name):
		return notAName(name)
	case strings.Contains(name, "://"):
		return source.Faultf(span(0, len(name)), "this is a URL, not a domain name").WithHint("write only its host, such as example.org")
	case r == '*':
		return source.Faultf(fault.Span, "`*` can only be the whole first label").WithHint(wildcardHint)
	case r >= utf8.RuneSelf:
		return fault.WithHint("write an international name as DNS carries it, in Punycode: xn--bcher-kva.example")
	case r == '#' || r == ';':
		return fault.WithHint("write one name on each line, and put a space before a comment")
	}
	return fault.WithHint("write one name on each line, of letters, digits, `-`, `_` and dots")
}
