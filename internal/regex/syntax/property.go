package syntax

import (
	"strings"
	"unicode"
)

// compoundProperties are PCRE's own names. Each stands for some categories, and some more characters.
var compoundProperties = map[string]struct{ categories, more string }{
	"Any": {"", "\x00\U0010ffff"},
	"L&":  {"Lu Ll Lt", ""},
	"Xan": {"L N", ""},
	"Xwd": {"L N", "__"},
	"Xps": {"Z", "\t\r\u0085\u0085\u180e\u180e"},
	"Xsp": {"Z", "\t\r\u0085\u0085\u180e\u180e"},
}

// maxPropertyRuns bounds the time of parsing: a property of three bytes can stand for hundreds of ranges.
const maxPropertyRuns = 1 << 18

// property reads what follows \p or \P.
func (p *parser) property(start int, negated bool) (charSet, error) {
	const hint = `write a category or a script, such as \pL, \p{Nd} or \p{Greek}`
	var name string
	if p.accept("{") {
		negated = negated != p.accept("^")
		from := p.at
		if !p.skipPast("}") {
			return nil, p.fault(start, "this property is never closed").WithHint(hint)
		}
		name = p.text[from : p.at-1]
	} else if !p.done() {
		name = string(p.nextChar())
	}
	set := propertySet(name)
	if set == nil {
		return nil, p.fault(start, "unknown Unicode property %q", name).WithHint(hint)
	}
	if negated {
		set = set.complement()
	}
	if p.flags&UTF8 != 0 {
		if p.propertyRuns += len(set); p.propertyRuns > maxPropertyRuns {
			return nil, p.fault(start, "the regex is too large: its properties pass the limit of %d ranges", maxPropertyRuns).
				WithHint("write a property once, with a repeat, or split it into several patterns")
		}
		return set, nil
	}
	return set.within(0, 0xff, 0), nil
}

// propertySet returns nil for an unknown name.
func propertySet(name string) charSet {
	if compound, known := compoundProperties[name]; known {
		set := chars(compound.more)
		for category := range strings.FieldsSeq(compound.categories) {
			set = append(set, propertySet(category)...)
		}
		return set
	}
	table := unicode.Categories[name]
	if table == nil {
		if table = unicode.Scripts[name]; table == nil {
			return nil
		}
	}
	var set charSet
	add := func(low, high, stride rune) {
		if stride == 1 {
			set = append(set, run{low, high})
			return
		}
		for c := low; c <= high; c += stride {
			set = append(set, run{c, c})
		}
	}
	for _, r := range table.R16 {
		add(rune(r.Lo), rune(r.Hi), rune(r.Stride))
	}
	for _, r := range table.R32 {
		add(rune(r.Lo), rune(r.Hi), rune(r.Stride))
	}
	return set
}
