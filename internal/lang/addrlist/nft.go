package addrlist

import (
	"regexp"
	"slices"
	"strings"

	"github.com/baleen-xdp/baleen/internal/source"
)

var nftStart = regexp.MustCompile(`^((table( +\w+)?|set|map) +\S+\s*\{|(elements|(re)?define +\S+) *= *\{|(add|create) +(element|set|table) +\S+\s|flush +(ruleset|set)\b)`)

func startsNft(_, text string) bool {
	text = head(text, maxEntryLength)
	return nftStart.MatchString(text) && !ipsetStart.MatchString(text) || nftJSONStart.MatchString(text)
}

var nftCommands = []string{"add", "create", "insert", "flush", "delete", "destroy", "table", "define", "redefine", "undefine", "include"}

const nftHint = "list one set, with `nft list set FAMILY TABLE NAME`"

type nftReader struct {
	dump
	at int // in the file
}

// readNft reads the output of `nft list set`, with or without -j, and the sets in a script for `nft -f`.
func readNft(l *list) error {
	r := nftReader{dump: dump{list: l, hint: nftHint}}
	first := r.next()
	for first.Text == "\n" {
		first = r.next()
	}
	if r.at = first.Extent().Start; first.Text == "{" {
		return r.readJSON(l.file.Slice(source.Span{Start: r.at, End: len(l.file.Text)}))
	}
	if text := l.file.Text[r.at:]; text != "" && !nftStart.MatchString(head(text, maxEntryLength)) {
		return refuse(first, nftHint+"; `format: words` reads bare elements", "this is not the start of a table or a set of nft")
	}
	return r.block(source.Snippet{}, source.Snippet{}, 0)
}

// next returns a word, a quoted string, a line break or a mark. It is empty at the end.
func (r *nftReader) next() source.Snippet {
	const marks = "{},;=\n"
	text := r.file.Text
	for r.at < len(text) && (text[r.at] == ' ' || text[r.at] == '\t') {
		r.at++
	}
	skipTo := func(stops string) {
		if found := strings.IndexAny(text[r.at:], stops); found >= 0 {
			r.at += found
		} else {
			r.at = len(text)
		}
	}
	if strings.HasPrefix(text[r.at:], "#") {
		skipTo("\n")
	}
	start := r.at
	switch {
	case start == len(text):
	case strings.IndexByte(marks, text[start]) >= 0:
		r.at++
	case text[start] == '"':
		r.at++
		skipTo(`"`)
		r.at = min(r.at+1, len(text))
	default:
		skipTo(marks + " \t#")
	}
	return r.file.Slice(source.Span{Start: start, End: r.at})
}

func unclosed(brace source.Snippet) error {
	return refuse(brace, "if the file is cut short, "+refetchHint, "the file ends before this is closed")
}

// block reads statements up to the brace that closes open, or at the top, to the end of the file.
// Owner names the table or the set that they are in.
func (r *nftReader) block(open, owner source.Snippet, depth int) error {
	const longestHead = 5 // add element FAMILY TABLE NAME
	if depth > maxDepth {
		return tooDeep(open)
	}
	var words []source.Snippet
	holdsAddresses := true
	for {
		var err error
		switch token := r.next(); token.Text {
		case "":
			if depth > 0 {
				return unclosed(open)
			}
			return r.statement(words, depth, &holdsAddresses)
		case "}":
			if depth == 0 {
				return refuse(token, nftHint, "this brace closes nothing")
			}
			return nil
		case "\n", ";":
			err, words = r.statement(words, depth, &holdsAddresses), words[:0]
		case "{":
			err, words = r.braces(token, words, owner, holdsAddresses, depth), words[:0]
		case "=":
		default:
			if isRule := len(words) > 1 && words[1].Text == "rule"; !isRule && startsWithAddress(token.Text) {
				return refuse(token, nftHint, "this address is not among the elements of a set")
			} else if len(words) < longestHead {
				words = append(words, token)
			}
		}
		if err != nil {
			return err
		}
	}
}

// statement takes one that has no braces.
func (r *nftReader) statement(words []source.Snippet, depth int, holdsAddresses *bool) error {
	if depth == 0 && len(words) > 0 && !slices.Contains(nftCommands, words[0].Text) {
		return refuse(words[0], nftHint, "this is not a command of nft")
	}
	if len(words) < 2 {
		return nil
	}
	switch words[0].Text {
	case "type", "typeof":
		*holdsAddresses = slices.ContainsFunc(words, func(word source.Snippet) bool { return strings.HasPrefix(word.Text, "ip") })
	case "include":
		return refuse(words[1], nftHint, "Baleen does not follow an include")
	}
	return nil
}

// braces reads what follows the head of a statement.
func (r *nftReader) braces(open source.Snippet, words []source.Snippet, owner source.Snippet, holdsAddresses bool, depth int) error {
	if len(words) > 1 && (words[0].Text == "add" || words[0].Text == "create") {
		words = words[1:]
	}
	if len(words) == 0 {
		return refuse(open, nftHint+"; `format: words` reads bare elements", "nothing says what these braces hold")
	}
	name := words[len(words)-1]
	switch words[0].Text {
	case "table", "set", "map":
		return r.block(open, name, depth+1)
	case "elements":
		if holdsAddresses {
			return r.elements(open, owner)
		}
	case "element", "define", "redefine":
		return r.elements(open, name)
	case "delete", "destroy":
		return refuse(words[0], "load the file, and "+nftHint, "this command changes a set")
	}
	return r.skip(open)
}

func (r *nftReader) skip(open source.Snippet) error {
	for depth := 1; depth > 0; {
		switch r.next().Text {
		case "":
			return unclosed(open)
		case "{":
			depth++
		case "}":
			depth--
		}
	}
	return nil
}

func (r *nftReader) elements(open, set source.Snippet) error {
	if r.passesOver(set) {
		return r.skip(open)
	}
	var value source.Span // in the file, up to the options
	options := false
	for {
		token := r.next()
		switch token.Text {
		case "":
			return unclosed(open)
		case "\n":
		case ",", "}":
			if value.End > 0 {
				if err := r.element(set, r.file.Slice(value)); err != nil {
					return err
				}
			}
			if value, options = (source.Span{}), false; token.Text == "}" {
				return nil
			}
		case ".", ":":
			return notAddresses(token)
		case "timeout", "expires":
			if !options || token.Text == "expires" && r.doubts[timeoutIgnored].count == 0 {
				r.doubt(timeoutIgnored, entry{}, token)
			}
			options = true
		case "comment", "counter", "limit", "quota", "last", "ct":
			options = true
		default:
			switch {
			case options && startsWithAddress(token.Text) && token.Text[0] != '"':
				return refuse(token, "put a comma before it", "a second address follows the entry")
			case options:
			case value.End == 0:
				value = token.Extent()
			default:
				value.End = token.Extent().End
			}
		}
	}
}

func (r *nftReader) element(set, text source.Snippet) error {
	r.advance(text)
	e, err := parseWhole(text)
	if err == nil {
		err = r.claim(set, e)
	}
	if err != nil {
		return err
	}
	return r.add(e, text)
}
