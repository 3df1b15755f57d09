package syntax

import (
	"regexp"
	"strings"

	"github.com/baleen-xdp/baleen/internal/source"
)

// Word holds the bytes that \w matches.
var Word = ranges("09AZ__az")

var (
	digit  = ranges("09")
	letter = ranges("AZaz")
	space  = ranges("\t\r  ")

	posixClasses = map[string]ByteSet{
		"alnum":  letter.Union(digit),
		"alpha":  letter,
		"ascii":  ranges("\x00\x7f"),
		"blank":  ranges("\t\t  "),
		"cntrl":  ranges("\x00\x1f\x7f\x7f"),
		"digit":  digit,
		"graph":  ranges("!~"),
		"lower":  ranges("az"),
		"print":  ranges(" ~"),
		"punct":  ranges("!/:@[`{~"),
		"space":  space,
		"upper":  ranges("AZ"),
		"word":   Word,
		"xdigit": ranges("09AFaf"),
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
	var set ByteSet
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
		set = set.Union(members)
	}
	if set = p.cased(set); negated {
		set = set.Complement()
	}
	return &Bytes{set}, nil
}

// classRange reads one member, or two with a dash between them.
func (p *parser) classRange() (ByteSet, error) {
	start := p.at
	low, err := p.classMember()
	if err != nil {
		return low, err
	}
	p.skipQuotes()
	if low.Len() != 1 || p.quoting || !p.accept("-") {
		return low, nil
	}
	p.skipQuotes()
	if p.done() || !p.quoting && p.text[p.at] == ']' {
		return low.Union(Single('-')), nil
	}
	high, err := p.classMember()
	switch {
	case err != nil:
		return low, err
	case high.Len() != 1:
		return low, p.fault(start, "a range cannot end in a class").WithHint(`write \- for a dash`)
	case high.Min() < low.Min():
		return low, p.fault(start, "the range's ends are the wrong way round").WithHint(`swap them, or write \- for a dash`)
	}
	return Range(low.Min(), high.Min()), nil
}

func (p *parser) classMember() (ByteSet, error) {
	start := p.at
	if p.quoting {
		return Single(p.next()), nil
	}
	if p.accept(`\`) {
		return p.escapedSet(start)
	}
	if p.text[start] != '[' {
		return Single(p.next()), nil
	}
	written := posixClass.FindString(p.rest())
	if written == "" {
		return Single(p.next()), nil
	}
	p.at += len(written)
	if written[1] != ':' {
		return ByteSet{}, p.unsupported(start, "a POSIX collating element", "write the character itself")
	}
	name, negated := strings.CutPrefix(written[2:len(written)-2], "^")
	set, known := posixClasses[name]
	if !known {
		return set, p.fault(start, "unknown POSIX class %s", written).
			WithHint("the classes are alnum, alpha, ascii, blank, cntrl, digit, graph, lower, print, punct, space, upper, word and xdigit")
	}
	if set = p.cased(set); negated {
		set = set.Complement()
	}
	return set, nil
}
