package syntax

import (
	"strconv"
	"strings"
)

var (
	escapedAssertions = map[byte]Assertion{
		'A': TextStart, 'z': TextEnd, 'Z': LastLineEnd, 'b': WordBoundary, 'B': NotWordBoundary,
	}
	escapedBytes = map[byte]byte{'a': '\a', 'b': '\b', 'e': 0x1b, 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

	// In upper case, each of these letters means the complement.
	escapedClasses = map[byte]ByteSet{
		'd': digit, 's': space, 'w': Word, 'h': ranges("\t\t  \xa0\xa0"), 'v': ranges("\n\r\x85\x85"),
	}

	refusedEscapes = []struct{ letters, what, hint string }{
		{"gk", "a back-reference", spellOutHint},
		{"pP", "a Unicode property", "list the bytes in a class, such as [A-Za-z]"},
		{"X", "a Unicode grapheme", `write the bytes, such as \xc3\xa9`},
		{"R", "a line break", `write (?:\r\n|\v)`},
		{"N", "a named character or non-newline", `write [^\n], or the bytes of the character`},
		{"K", "a reset of the match's start", "remove it"},
		{"G", "the end of an earlier match", `write \A for the start of the payload`},
		{"lLuU", "a change of case or a code point", `use flag i, or write the bytes, such as \xc3\xa9`},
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
	// As in PCRE, a number is octal only if it cannot be that of a group.
	if number := p.peekDigits(10, MaxLength); number != "" && number[0] != '0' {
		if group, _ := strconv.Atoi(number); group < 10 || group <= p.captures || number[0] > '7' {
			p.at += len(number)
			return nil, p.unsupported(start, "a back-reference", spellOutHint+`; a byte is written \x01`)
		}
	}
	set, err := p.escapedSet(start)
	return p.bytes(set), err
}

// escapedSet reads the escapes that may stand in a class.
func (p *parser) escapedSet(start int) (ByteSet, error) {
	if p.done() {
		return ByteSet{}, p.fault(start, "the regex ends in a backslash").WithHint(`write \\ for the character itself`)
	}
	if octal := p.peekDigits(8, 3); octal != "" {
		p.at += len(octal)
		return p.byteValue(start, octal, 8)
	}
	c := p.next()
	if b, found := escapedBytes[c]; found {
		return Single(b), nil
	}
	if !letter.Has(c) {
		return Single(c), nil
	}
	const lowerCase = 0x20
	if set, found := escapedClasses[c|lowerCase]; found {
		if c&lowerCase == 0 {
			set = set.Complement()
		}
		return set, nil
	}
	switch c {
	case 'x':
		return p.hexEscape(start)
	case 'o':
		return p.bracedValue(start, 8)
	case 'c':
		return p.controlEscape(start)
	}
	for _, refused := range refusedEscapes {
		if strings.IndexByte(refused.letters, c) >= 0 {
			return ByteSet{}, p.unsupported(start, p.text[start:p.at]+", "+refused.what+",", refused.hint)
		}
	}
	p.warnings = append(p.warnings,
		p.fault(start, `\%c has no meaning here, and matches the letter %[1]c`, c).WithHint("remove the backslash"))
	return Single(c), nil
}

func (p *parser) hexEscape(start int) (ByteSet, error) {
	if strings.HasPrefix(p.rest(), "{") {
		return p.bracedValue(start, 16)
	}
	digits := p.peekDigits(16, 2)
	if p.at += len(digits); digits == "" {
		p.warnings = append(p.warnings,
			p.fault(start, `\x has no digits, and matches a zero byte`).WithHint(`write two hex digits, such as \x00`))
	}
	return p.byteValue(start, "0"+digits, 16)
}

func (p *parser) controlEscape(start int) (ByteSet, error) {
	if p.done() || p.text[p.at] > 0x7f {
		return ByteSet{}, p.fault(start, `\c needs an ASCII character after it`).WithHint(`\cA is the byte \x01`)
	}
	return Single(strings.ToUpper(string(p.next()))[0] ^ 0x40), nil
}

func (p *parser) bracedValue(start, base int) (ByteSet, error) {
	if p.accept("{") {
		if digits := p.peekDigits(base, MaxLength); digits != "" && p.accept(digits+"}") {
			return p.byteValue(start, digits, base)
		}
	}
	return ByteSet{}, p.fault(start, "%s needs a number in braces", p.text[start:start+2]).
		WithHint(`write \x{ff} in hex, or \o{377} in octal`)
}

func (p *parser) byteValue(start int, digits string, base int) (ByteSet, error) {
	value, err := strconv.ParseUint(digits, base, 8)
	if err != nil {
		return ByteSet{}, p.fault(start, "%s does not fit in a byte", p.text[start:p.at]).
			WithHint(`patterns match bytes: write a character as its encoding, such as \xe2\x82\xac`)
	}
	return Single(byte(value)), nil
}

// peekDigits returns the digits that come next, up to limit of them.
func (p *parser) peekDigits(base, limit int) string {
	digits := posixClasses["xdigit"]
	if base <= 10 {
		digits = Range('0', byte('0'+base-1))
	}
	rest, n := p.rest(), 0
	for n < min(limit, len(rest)) && digits.Has(rest[n]) {
		n++
	}
	return rest[:n]
}
