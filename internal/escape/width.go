package escape

import (
	"unicode"

	"golang.org/x/text/width"
)

// Width returns how many cells of a terminal safe text takes.
func Width(text string) (cells int) {
	for _, r := range text {
		cells += runeWidth(r)
	}
	return cells
}

// runeWidth is 0 for a combining mark, 2 for a wide East Asian character, and else 1.
func runeWidth(r rune) int {
	switch kind := width.LookupRune(r).Kind(); {
	case unicode.In(r, unicode.Mn, unicode.Me):
		return 0
	case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
		return 2
	}
	return 1
}
