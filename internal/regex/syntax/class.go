package syntax

import (
	"regexp"
	"strings"

	"github.com/baleen-xdp/baleen/internal/source"
)

// Word holds the bytes that \w matches.
var Word = word.bytes()

var (
	digit  = chars("09")
	letter = chars("AZaz")
	word   = chars("09AZ__az")
	space  = chars("\t\r  ")

	posixClasses = map[string]charSet{
		"alnum":  chars("09AZaz"),
		"alpha":  letter,
		"ascii":  chars("\x00\x7f"),
		"blank":  chars("\t\t  "),
		"cntrl":  chars("\x00\x1f\x7f\x7f"),
		"digit":  digit,
		"graph":  chars("!~"),
		"lower":  chars("az"),
		"print":  chars(" ~"),
		"punct":  chars("!/:@[`{~"),
		"space":  space,
		"upper":  chars("AZ"),
		"word":   word,
		"xdigit": chars("09AFaf"),
	}
	posixClass = regexp.MustCompile(`^\[(?::(?:\\\]|[^\]])*?:|\.(?:\\\]|[^\]])*?\.|=(?:\\\]|[^\]])*?=)\]`)
)

// class reads what follows an opening bracket.
func (p *parser) class(start int) (Node, error) {
	if name := posixClass.FindString(p.text[start:]); name != "" {
		p.at = start + len(name)
		return nil, p.fault(start, "a POSIX class must stand inside brackets").WithHint("write [%s]", name)
	}
	p.skipQuotes()
	negated := !p.quoting && p.accept("^")
	var set charSet
	for first := true; ; first = false {
		p.skipQuotes()
		if p.done() {
			return nil, source.Faultf(source.Span{Start: start, End: start + 1}, "this [ is never closed").
				WithHint(`add ], or write \[ for the character itself`)
		}
		if !first && !p.quoting && p.accept("]") {
			break
		}
		members, err := p.classRange()
		if err != nil {
			return nil, err
		}
		set = append(set, members...)
	}
	if negated {
		set = set.complement()
	}
	return p.node(set), nil
}

// classRange reads one member, or two with a dash between them.
func (p *parser) classRange() (charSet, error) {
	start := p.at
	low, err := p.classMember()
	if err != nil {
		return low, err
	}
	p.skipQuotes()
	if !low.single() || p.quoting || !p.accept("-") {
		return p.casedIfSingle(low), nil
	}
	p.skipQuotes()
	if p.done() || !p.quoting && p.text[p.at] == ']' {
		return append(p.cased(low), char('-')...), nil
	}
	high, err := p.classMember()
	switch {
	case err != nil:
		return low, err
	case !high.single():
		return low, p.fault(start, "a range cannot end in a class").WithHint(`write \- for a dash`)
	case high[0].low < low[0].low:
		return low, p.fault(start, "the range's ends are the wrong way round").WithHint(`swap them, or write \- for a dash`)
	}
	return p.cased(charSet{{low[0].low, high[0].low}}), nil
}

func (p *parser) classMember() (charSet, error) {
	start := p.at
	if p.quoting {
		return char(p.nextChar()), nil
	}
	if p.accept(`\`) {
		return p.escapedSet(start)
	}
	if p.text[start] != '[' {
		return char(p.nextChar()), nil
	}
	written := posixClass.FindString(p.rest())
	if written == "" {
		return char(p.nextChar()), nil
	}
	p.at += len(written)
	if written[1] != ':' {
		return nil, p.unsupported(start, "a POSIX collating element", "write the character itself")
	}
	name, negated := strings.CutPrefix(written[2:len(written)-2], "^")
	set, known := posixClasses[name]
	if !known {
		return set, p.fault(start, "unknown POSIX class %s", written).
			WithHint("the classes are alnum, alpha, ascii, blank, cntrl, digit, graph, lower, print, punct, space, upper, word and xdigit")
	}
	if p.flags&Caseless != 0 {
		set = set.asciiCases()
	}
	if negated {
		set = set.complement()
	}
	return set, nil
}
