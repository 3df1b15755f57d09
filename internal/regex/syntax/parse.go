package syntax

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/baleen-xdp/baleen/internal/source"
)

// The limits on one regex.
const (
	MaxLength  = 16000
	MaxNesting = 250
	MaxRepeat  = 32767
)

type parser struct {
	text         string
	at           int
	flags        Flags
	depth        int
	captures     int
	propertyRuns int
	quoting      bool // between \Q and \E
	warnings     []*source.Fault
	encoded      map[string]Node // by set, since the tree of a property has a thousand nodes
}

// Parse returns the tree of a regex, and warnings. An error is a *source.Fault.
func Parse(text string, flags Flags) (Node, []*source.Fault, error) {
	if len(text) > MaxLength {
		return nil, nil, source.Faultf(source.Span{Start: MaxLength, End: len(text)},
			"the regex is %d bytes long, and the limit is %d", len(text), MaxLength).
			WithHint("split it into several patterns")
	}
	p := &parser{text: text, flags: flags}
	for p.accept("(*UTF8)") || p.accept("(*UTF)") {
		p.flags |= UTF8
	}
	if err := p.checkEncoding(); err != nil {
		return nil, nil, err
	}
	tree, err := p.alternation()
	if err != nil {
		return nil, nil, err
	}
	if p.accept(")") {
		return nil, nil, p.fault(p.at-1, "this ) closes no group").WithHint(`write \) for the character itself`)
	}
	return tree, p.warnings, nil
}

func (p *parser) checkEncoding() error {
	if p.flags&UTF8 == 0 {
		return nil
	}
	for at, c := range p.text {
		if c == utf8.RuneError && !strings.HasPrefix(p.text[at:], string(c)) {
			return source.Faultf(source.Span{Start: at, End: at + 1}, "the regex is not valid UTF-8").
				WithHint("save the file as UTF-8, or remove flag 8 to match bytes")
		}
	}
	return nil
}

func (p *parser) rest() string { return p.text[p.at:] }
func (p *parser) done() bool   { return p.at == len(p.text) }

func (p *parser) next() byte {
	p.at++
	return p.text[p.at-1]
}

// nextChar reads a code point in UTF-8 mode, and otherwise a byte.
func (p *parser) nextChar() rune {
	if p.flags&UTF8 == 0 {
		return rune(p.next())
	}
	c, size := utf8.DecodeRuneInString(p.rest())
	p.at += size
	return c
}

func (p *parser) accept(prefix string) bool {
	found := strings.HasPrefix(p.rest(), prefix)
	if found {
		p.at += len(prefix)
	}
	return found
}

// fault blames the text from start to the current place.
func (p *parser) fault(start int, format string, args ...any) *source.Fault {
	return source.Faultf(source.Span{Start: start, End: p.at}, format, args...)
}

func (p *parser) unsupported(start int, what, hint string) error {
	return p.fault(start, "%s is not supported", what).WithHint("%s", hint)
}

func (p *parser) tooDeep(start int) error {
	return p.fault(start, "the regex is nested too deeply: the limit is %d levels", MaxNesting).
		WithHint("remove groups that are not needed, or split it into several patterns")
}

func (p *parser) alternation() (Node, error) {
	var branches Alternate
	for {
		branch, err := p.sequence()
		if err != nil {
			return nil, err
		}
		branches = append(branches, branch)
		if !p.accept("|") {
			break
		}
	}
	return branches.simplest(), nil
}

func (p *parser) sequence() (Node, error) {
	var parts Concat
	for {
		if err := p.skipIgnored(); err != nil {
			return nil, err
		}
		if p.done() || !p.quoting && (p.text[p.at] == '|' || p.text[p.at] == ')') {
			return parts, nil
		}
		part, err := p.repeated()
		if err != nil {
			return nil, err
		}
		parts = append(parts, part)
	}
}

// skipQuotes passes \Q and \E.
func (p *parser) skipQuotes() {
	for {
		switch {
		case p.accept(`\E`):
			p.quoting = false
		case !p.quoting && p.accept(`\Q`):
			p.quoting = true
		default:
			return
		}
	}
}

// skipIgnored passes what may stand even between an atom and its repeat.
func (p *parser) skipIgnored() error {
	for {
		p.skipQuotes()
		start, extended := p.at, p.flags&Extended != 0
		switch {
		case p.done() || p.quoting:
			return nil
		case p.accept("(?#"):
			if !p.skipPast(")") {
				return p.fault(start, "this comment is never closed").WithHint("end it with )")
			}
		case extended && p.accept("#"):
			p.skipPast("\n")
		case extended && space.bytes().Has(p.text[p.at]):
			p.at++
		default:
			return nil
		}
	}
}

// skipPast moves behind the next closer, or to the end if there is none.
func (p *parser) skipPast(closer string) bool {
	_, after, found := strings.Cut(p.rest(), closer)
	p.at = len(p.text) - len(after)
	return found
}

// repeated reads an atom and the repeats that follow it.
func (p *parser) repeated() (Node, error) {
	start := p.at
	if repeat, err := p.repeat(); err != nil {
		return nil, err
	} else if repeat != nil {
		return nil, p.fault(start, "there is nothing before %s to repeat", p.text[start:p.at]).
			WithHint(`write \%c for the character itself, or . before it for any byte`, p.text[start])
	}
	node, err := p.atom()
	if err != nil {
		return nil, err
	}
	if node == nil {
		return Concat{}, nil
	}
	for depth := p.depth; ; depth++ {
		if err := p.skipIgnored(); err != nil {
			return nil, err
		}
		start = p.at
		repeat, err := p.repeat()
		if err != nil || repeat == nil {
			return node, err
		}
		if _, isAssertion := node.(Assertion); isAssertion {
			return nil, p.fault(start, "an anchor or a word boundary cannot be repeated").WithHint("remove the repeat")
		}
		if depth > MaxNesting {
			return nil, p.tooDeep(start)
		}
		repeat.Body, node = node, repeat
	}
}

var (
	bounds         = regexp.MustCompile(`^\{(\d+)(,?)(\d*)\}`)
	mistypedBounds = regexp.MustCompile(`^\{[ ,.;:-]*\d[\d ,.;:-]*(\}|$)`)
)

// repeat reads a repeat if one is next. Its Body is left for the caller.
func (p *parser) repeat() (*Repeat, error) {
	start := p.at
	var repeat *Repeat
	switch {
	case p.quoting:
	case p.accept("*"):
		repeat = &Repeat{Max: Unbounded}
	case p.accept("+"):
		repeat = &Repeat{Min: 1, Max: Unbounded}
	case p.accept("?"):
		repeat = &Repeat{Max: 1}
	case strings.HasPrefix(p.rest(), "{"):
		var err error
		if repeat, err = p.boundedRepeat(); err != nil {
			return nil, err
		}
	}
	if repeat != nil && !p.accept("?") && p.accept("+") {
		return nil, p.unsupported(start, "a possessive repeat", "remove the last +")
	}
	return repeat, nil
}

func (p *parser) boundedRepeat() (*Repeat, error) {
	start := p.at
	found := bounds.FindStringSubmatch(p.rest())
	if found == nil {
		return nil, nil
	}
	p.at += len(found[0])
	// On overflow Atoi returns the largest int, which the limit refuses.
	low, _ := strconv.Atoi(found[1])
	high := low
	if found[3] != "" {
		high, _ = strconv.Atoi(found[3])
	} else if found[2] != "" {
		high = Unbounded
	}
	switch {
	case max(low, high) > MaxRepeat:
		return nil, p.fault(start, "the repeat is too large: the limit is %d", MaxRepeat).
			WithHint("use * or +, or test `payload len` in the rule")
	case high != Unbounded && high < low:
		return nil, p.fault(start, "the repeat's bounds are the wrong way round").WithHint("write {%d,%d}", high, low)
	}
	return &Repeat{Min: low, Max: high}, nil
}

// atom returns nil for a group that only sets flags.
func (p *parser) atom() (Node, error) {
	start := p.at
	c := p.nextChar()
	if p.quoting {
		return p.node(p.cased(char(c))), nil
	}
	switch c {
	case '(':
		return p.group(start)
	case '[':
		return p.class(start)
	case '\\':
		return p.escape(start)
	case '.':
		if p.flags&DotAll != 0 {
			return p.node(charSet{}.complement()), nil
		}
		return p.node(char('\n').complement()), nil
	case '^':
		return p.anchor(TextStart, LineStart), nil
	case '$':
		return p.anchor(LastLineEnd, LineEnd), nil
	case '{':
		if typo := mistypedBounds.FindString(p.text[start:]); typo != "" {
			p.warnings = append(p.warnings,
				source.Faultf(source.Span{Start: start, End: start + len(typo)}, "%s is not a repeat, and matches as plain text", typo).
					WithHint(`a repeat is {3}, {3,} or {3,10}; write \{ if the brace is meant`))
		}
	}
	return p.node(p.cased(char(c))), nil
}

func (p *parser) anchor(plain, multiline Assertion) Assertion {
	if p.flags&Multiline != 0 {
		return multiline
	}
	return plain
}

// node returns the tree that matches one character of a set.
func (p *parser) node(set charSet) Node {
	if p.flags&UTF8 == 0 || !slices.ContainsFunc(set, func(r run) bool { return r.high >= utf8.RuneSelf }) {
		return &Bytes{set.bytes()}
	}
	key := set.key()
	if p.encoded[key] == nil {
		if p.encoded == nil {
			p.encoded = map[string]Node{}
		}
		p.encoded[key] = set.encoded()
	}
	return p.encoded[key]
}

func (p *parser) cased(set charSet) charSet {
	switch {
	case p.flags&Caseless == 0:
		return set
	case p.flags&UTF8 == 0:
		return set.asciiCases()
	}
	return set.allCases()
}

// casedIfSingle leaves alone a named class, such as \w or \p{Lu}.
func (p *parser) casedIfSingle(set charSet) charSet {
	if set.single() {
		return p.cased(set)
	}
	return set
}
