package learn

import (
	"fmt"
	"strings"
)

// An atom is one byte of a pattern, as regex text.
type atom = string

const anyByte atom = "."

func literalAtom(b byte) atom {
	switch {
	case strings.IndexByte(`\/.+*?()[]{}|^$`, b) >= 0:
		return `\` + string(b)
	case b == '\r':
		return `\r`
	case b == '\n':
		return `\n`
	case b < ' ' || b > '~' || b == '\'' || b == '#':
		return hexAtom(b)
	}
	return string(b)
}

func hexAtom(b byte) atom { return fmt.Sprintf(`\x%02x`, b) }

func isText(b byte) bool { return ' ' <= b && b <= '~' || b == '\r' || b == '\n' || b == '\t' }

// literalAtoms spells bytes as text if most of them are, and else all in hexadecimal.
func literalAtoms(bytes []byte) []atom {
	text := 0
	for _, b := range bytes {
		if isText(b) {
			text++
		}
	}
	spell := hexAtom
	if 3*text >= 2*len(bytes) && (text == len(bytes) || text >= 3) {
		spell = literalAtom
	}
	atoms := make([]atom, len(bytes))
	for i, b := range bytes {
		atoms[i] = spell(b)
	}
	return atoms
}

// unknown marks a place in a row of bytes that may hold anything.
const unknown = -1

// rowAtoms spells each run of known bytes as a literal.
func rowAtoms(row []int) (atoms []atom) {
	var literal []byte
	for _, b := range row {
		if b == unknown {
			atoms, literal = append(append(atoms, literalAtoms(literal)...), anyByte), nil
		} else {
			literal = append(literal, byte(b))
		}
	}
	return append(atoms, literalAtoms(literal)...)
}

// join writes atoms in a row, with a count wherever that is shorter.
func join(atoms []atom) string {
	var out strings.Builder
	for len(atoms) > 0 {
		same := 1
		for same < len(atoms) && atoms[same] == atoms[0] {
			same++
		}
		out.WriteString(repeat(atoms[0], same, same))
		atoms = atoms[same:]
	}
	return out.String()
}

const unbounded = -1

func repeat(a atom, least, most int) string {
	counted := fmt.Sprintf("%s{%d}", a, least)
	switch {
	case least == most && least*len(a) <= len(counted):
		return strings.Repeat(a, least)
	case least == most:
		return counted
	case most != unbounded:
		return fmt.Sprintf("%s{%d,%d}", a, least, most)
	case least <= 1:
		return a + []string{"*", "+"}[least]
	}
	return fmt.Sprintf("%s{%d,}", a, least)
}

// A class is a set of bytes that tools and protocols often keep to.
type class struct {
	atom    atom
	members *[256]bool
}

func newClass(a atom, ranges string) class {
	c := class{a, new([256]bool)}
	for i := 0; i < len(ranges); i += 2 {
		for b := int(ranges[i]); b <= int(ranges[i+1]); b++ {
			c.members[b] = true
		}
	}
	return c
}

var (
	alphanumeric = newClass("[0-9A-Za-z]", "09AZaz")
	textClass    = newClass(`[\t\n\r -~]`, "\t\n\r\r ~")
	// classes are in the order of their sizes.
	classes = []class{
		newClass("[0-9]", "09"), newClass("[0-9a-f]", "09af"), newClass("[0-9A-F]", "09AF"),
		newClass("[a-z]", "az"), newClass("[A-Z]", "AZ"), newClass("[0-9a-z]", "09az"), newClass("[0-9A-Z]", "09AZ"),
		newClass("[A-Za-z]", "AZaz"), alphanumeric, textClass, newClass(`[\x80-\xff]`, "\x80\xff"),
	}
)

func (c class) holds(bytes []byte) bool {
	for _, b := range bytes {
		if !c.members[b] {
			return false
		}
	}
	return true
}

func (c class) longestRun(bytes []byte) (longest int) {
	length := 0
	for _, b := range bytes {
		length++
		if !c.members[b] {
			length = 0
		}
		longest = max(longest, length)
	}
	return longest
}

func payloadMatches(regex, flags string) string { return "payload ~ /" + regex + "/" + flags }
