package expr

import (
	"strings"
	"unicode/utf8"

	"github.com/baleen-xdp/baleen/internal/source"
)

type tokenKind uint8

const (
	endToken     tokenKind = iota
	symbolToken            // punctuation or an operator
	keywordToken           // a reserved word, built or not
	valueToken             // a number, an address or a name: its place decides which
	escapedToken           // \name, which is never a keyword
	setToken               // @name
	regexToken             // /regex/flags
)

type token struct {
	source.Span
	kind tokenKind
	// text is the usual spelling of a symbol or keyword, a name without its \ or @, and else as written.
	text string
	// closer is the index of the token that closes an opening parenthesis, or 0 if none does.
	closer int
}

// is reports whether t is the given symbol or keyword.
func (t token) is(text string) bool {
	return (t.kind == symbolToken || t.kind == keywordToken) && t.text == text
}

// Longer symbols come before their prefixes.
var symbols = strings.Fields("&& || << >> <= >= == != ( ) [ ] : + - * / % & | ^ < > = ! ~")

// lex splits text into tokens, the last of which is an endToken.
func lex(text string) ([]token, *source.Fault) {
	var (
		tokens []token
		open   []int
	)
	for at := skip(text, 0, isSpace); at < len(text); {
		afterTilde := len(tokens) > 0 && tokens[len(tokens)-1].is("~")
		t, fault := lexToken(text, at, afterTilde)
		if fault != nil {
			return nil, fault
		}
		switch {
		case t.is("("):
			open = append(open, len(tokens))
		case t.is(")") && len(open) > 0:
			tokens[open[len(open)-1]].closer = len(tokens)
			open = open[:len(open)-1]
		}
		tokens = append(tokens, t)
		at = skip(text, t.End, isSpace)
	}
	end := 0
	if len(tokens) > 0 {
		end = tokens[len(tokens)-1].End
	}
	return append(tokens, token{Span: span(end, end)}), nil
}

// BlankComments overwrites with spaces what runs from a # to the end of its line, as tcpdump -F does,
// except inside a regex. Offsets stay as they are.
func BlankComments(text string) string {
	blanked := []byte(text)
	for at, afterTilde := 0, false; at < len(text); {
		c, end := text[at], at+1
		if c == '#' {
			end = skip(text, at, func(c byte) bool { return c != '\n' })
			copy(blanked[at:], strings.Repeat(" ", end-at))
		} else if c == '/' && afterTilde {
			regex, fault := lexRegex(text, at)
			if fault != nil {
				break
			}
			end = regex.End
		}
		at, afterTilde = end, c == '~' || afterTilde && (isSpace(c) || c == '#')
	}
	return string(blanked)
}

func lexToken(text string, start int, afterTilde bool) (token, *source.Fault) {
	switch c := text[start]; {
	case c == '/' && afterTilde:
		return lexRegex(text, start)
	case c == '@':
		return lexName(text, start, setToken)
	case c == '\\':
		return lexName(text, start, escapedToken)
	case isAlphanumeric(c) || strings.HasPrefix(text[start:], "::"):
		return lexWord(text, start), nil
	}
	for _, symbol := range symbols {
		if strings.HasPrefix(text[start:], symbol) {
			return token{Span: span(start, start+len(symbol)), kind: symbolToken, text: usualSpelling(symbol)}, nil
		}
	}
	r, size := utf8.DecodeRuneInString(text[start:])
	fault := source.Faultf(span(start, start+size), "unexpected character %q", r)
	switch r {
	case ',':
		fault.Hint = "join alternatives with `or`, as in `port (80 or 443)`"
	case '"', '\'':
		fault.Hint = "an expression has no strings; to look for text, write `payload ~ /text/`"
	}
	return token{}, fault
}

// lexWord takes the longest word, as libpcap does: `len-1` is one name, and no subtraction.
func lexWord(text string, start int) token {
	// One colon parts an offset from a size; only an address has more.
	end := skip(text, start, func(c byte) bool { return isAlphanumeric(c) || c == ':' || c == '.' })
	if strings.Count(text[start:end], ":") < 2 {
		end = skip(text, start, isNameByte)
		end = start + len(strings.TrimRight(text[start:end], "-_"))
	}
	t := token{Span: span(start, end), kind: valueToken, text: text[start:end]}
	if word := usualSpelling(strings.ToLower(t.text)); isKeyword(word) {
		t.kind, t.text = keywordToken, word
	}
	return t
}

func lexName(text string, start int, kind tokenKind) (token, *source.Fault) {
	end := skip(text, start+1, isNameByte)
	if end == start+1 {
		return token{}, source.Faultf(span(start, end), "a name must follow `%c`", text[start])
	}
	return token{Span: span(start, end), kind: kind, text: text[start+1 : end]}, nil
}

// lexRegex takes a regex up to its first unescaped slash outside a class, and the flags after that.
func lexRegex(text string, start int) (token, *source.Fault) {
	for at := start + 1; at < len(text); at++ {
		switch text[at] {
		case '\\':
			at++
		case '[':
			at = classEnd(text, at)
		case '/':
			end := skip(text, at+1, isAlphanumeric)
			return token{Span: span(start, end), kind: regexToken, text: text[start:end]}, nil
		}
	}
	return token{}, source.Faultf(span(start, start+1), "this regex has no closing slash").
		WithHint(`write /regex/flags, with \/ for a slash and \[ for a bracket`)
}

// classEnd returns the offset of the bracket that closes the class opened at start, or len(text).
func classEnd(text string, start int) int {
	first := start + 1
	if strings.HasPrefix(text[first:], "^") {
		first++
	}
	for at := first; at < len(text); at++ {
		switch {
		case text[at] == '\\':
			at++
		case text[at] == ']' && at > first:
			return at
		case strings.HasPrefix(text[at:], "[:"):
			nameEnd := skip(text, at+2, func(c byte) bool { return isAlphanumeric(c) || c == '^' })
			if strings.HasPrefix(text[nameEnd:], ":]") {
				at = nameEnd + 1
			}
		}
	}
	return len(text)
}

func skip(text string, at int, while func(byte) bool) int {
	for at < len(text) && while(text[at]) {
		at++
	}
	return at
}

func span(start, end int) source.Span { return source.Span{Start: start, End: end} }

func isSpace(c byte) bool { return c == ' ' || c == '\t' || c == '\r' || c == '\n' }
func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isAlphanumeric(c byte) bool {
	return isDigit(c) || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
}

func isNameByte(c byte) bool { return isAlphanumeric(c) || c == '-' || c == '_' || c == '.' }
