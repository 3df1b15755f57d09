package syntax

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

var (
	escapedAssertions = map[byte]Assertion{
		'A': TextStart, 'z': TextEnd, 'Z': LastLineEnd, 'b': WordBoundary, 'B': NotWordBoundary,
	}
	hexDigits    = posixClasses["xdigit"].bytes()
	escapedBytes = map[rune]rune{'a': '\a', 'b': '\b', 'e': 0x1b, 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

	// In upper case, each of these letters means the complement.
	escapedClasses = map[rune]charSet{
		'd': digit, 's': space, 'w': word,
		'h': chars("\t\t  \u00a0\u00a0\u1680\u1680\u180e\u180e\u2000\u200a\u202f\u202f\u205f\u205f\u3000\u3000"),
		'v': chars("\n\r\u0085\u0085\u2028\u2029"),
	}

	refusedEscapes = []struct{ letters, what, hint string }{
		{"gk", "a back-reference", spellOutHint},
		{"X", "a Unicode grapheme", `with flag 8, write \PM\pM*`},
		{"R", "a line break", `write (?:\r\n|\v)`},
		{"N", "a named character or non-newline", `write [^\n], or the bytes of the character`},
		{"K", "a reset of the match's start", "remove it"},
		{"G", "the end of an earlier match", `write \A for the start of the payload`},
		{"lLuU", "a change of case or a code point", `use flag i, or with flag 8 write \x{20ac}`},
	}
)

// escape reads what follows a backslash outside a class.
func (p *parser) escape(start int) (Node, error) {
	if !p.done() {
		if assertion, found := escapedAssertions[p.text[p.at]]; found {
			p.at++
			return assertion, nil
		}
	}
	if p.accept("C") {
		return &Bytes{AnyByte}, nil
	}
	// As in PCRE, a number is octal only if it cannot be that of a group. To Hyperscan, \8 and \9 are then digits.
	if number := p.peekDigits(10, MaxLength); number != "" && number[0] != '0' {
		if group, _ := strconv.Atoi(number); group < 8 || group <= p.captures || group > 9 && number[0] > '7' {
			p.at += len(number)
			return nil, p.unsupported(start, "a back-reference", spellOutHint+`; a byte is written \x01`)
		}
	}
	set, err := p.escapedSet(start)
	return p.node(p.casedIfSingle(set)), err
}

// escapedSet reads the escapes that may stand in a class.
func (p *parser) escapedSet(start int) (charSet, error) {
	if p.done() {
		return nil, p.fault(start, "the regex ends in a backslash").WithHint(`write \\ for the character itself`)
	}
	if octal := p.peekDigits(8, 3); octal != "" {
		p.at += len(octal)
		return p.charValue(start, octal, 8)
	}
	c := p.nextChar()
	if b, found := escapedBytes[c]; found {
		return char(b), nil
	}
	if c > unicode.MaxASCII || !unicode.IsLetter(c) {
		return char(c), nil
	}
	const lowerCase = 0x20
	if set, found := escapedClasses[c|lowerCase]; found {
		if c&lowerCase == 0 {
			set = set.complement()
		}
		return set, nil
	}
	switch c {
	case 'x':
		return p.hexEscape(start)
	case 'o':
		return p.bracedValue(start, 8)
	case 'p', 'P':
		return p.property(start, c == 'P')
	case 'c':
		return p.controlEscape(start)
	}
	for _, refused := range refusedEscapes {
		if strings.ContainsRune(refused.letters, c) {
			return nil, p.unsupported(start, p.text[start:p.at]+", "+refused.what+",", refused.hint)
		}
	}
	p.warnings = append(p.warnings,
		p.fault(start, `\%c has no meaning here, and matches the letter %[1]c`, c).WithHint("remove the backslash"))
	return char(c), nil
}

func (p *parser) hexEscape(start int) (charSet, error) {
	if strings.HasPrefix(p.rest(), "{") {
		return p.bracedValue(start, 16)
	}
	digits := p.peekDigits(16, 2)
	if p.at += len(digits); digits == "" {
		p.warnings = append(p.warnings,
			p.fault(start, `\x has no digits, and matches a zero byte`).WithHint(`write two hex digits, such as \x00`))
	}
	return p.charValue(start, "0"+digits, 16)
}

func (p *parser) controlEscape(start int) (charSet, error) {
	if p.done() || p.text[p.at] > 0x7f {
		return nil, p.fault(start, `\c needs an ASCII character after it`).WithHint(`\cA is the byte \x01`)
	}
	return char(unicode.ToUpper(p.nextChar()) ^ 0x40), nil
}

func (p *parser) bracedValue(start, base int) (charSet, error) {
	if p.accept("{") {
		if digits := p.peekDigits(base, MaxLength); digits != "" && p.accept(digits+"}") {
			return p.charValue(start, digits, base)
		}
	}
	return nil, p.fault(start, "%s needs a number in braces", p.text[start:start+2]).
		WithHint(`write \x{ff} in hex, or \o{377} in octal`)
}

func (p *parser) charValue(start int, digits string, base int) (charSet, error) {
	value, err := strconv.ParseInt(digits, base, 32)
	switch {
	case p.flags&UTF8 == 0 && (err != nil || value > 0xff):
		return nil, p.fault(start, "%s does not fit in a byte", p.text[start:p.at]).
			WithHint(`add flag 8 to match characters, or write the encoding, such as \xe2\x82\xac`)
	case err != nil || !utf8.ValidRune(rune(value)):
		return nil, p.fault(start, "%s is not a Unicode character", p.text[start:p.at]).
			WithHint(`characters end at \x{10ffff}, and leave out \x{d800} to \x{dfff}`)
	}
	return char(rune(value)), nil
}

// peekDigits returns the digits that come next, up to limit of them.
func (p *parser) peekDigits(base, limit int) string {
	digits := hexDigits
	if base <= 10 {
		digits = Range('0', byte('0'+base-1))
	}
	rest, n := p.rest(), 0
	for n < min(limit, len(rest)) && digits.Has(rest[n]) {
		n++
	}
	return rest[:n]
}
