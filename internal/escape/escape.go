// Package escape makes text from outside safe to show.
//
// A name in a policy, a path or a node's report may hold control sequences that a terminal obeys, or marks that hide or
// reorder text. Each function replaces those in the notation that suits one kind of output.
package escape

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// Line makes text safe for one line of a terminal, with Go's escapes: \x1b, \n, \u202e.
func Line(text string) string { return Except(text, "") }

// Except is Line, but leaves the characters in keep as they are.
func Except(text, keep string) string {
	safe := func(r rune) bool { return unicode.IsGraphic(r) || strings.ContainsRune(keep, r) }
	return replace(text, safe, func(char string) string { return strings.Trim(strconv.Quote(char), `"`) })
}

// Quoted returns safe text as it is, and other text as a Go string, in quotes.
func Quoted(text string) string {
	if Line(text) == text {
		return text
	}
	return strconv.QuoteToGraphic(text)
}

// Masked puts U+FFFD for each unsafe character, where there is no room for an escape.
func Masked(text string) string {
	return replace(text, unicode.IsGraphic, func(string) string { return string(unicode.ReplacementChar) })
}

// Source is for quoting a user's file, where a backslash would be taken for the file's own: <1B>, <U+202E>.
// It also shows unusual spaces, which may be the very mistake, and turns a tab into four spaces.
func Source(text string) string {
	return replace(text, unicode.IsPrint, func(char string) string {
		switch {
		case char == "\t":
			return "    "
		case len(char) == 1:
			return fmt.Sprintf("<%02X>", char[0])
		}
		return fmt.Sprintf("<%U>", []rune(char)[0])
	})
}

// JSON takes encoded JSON, and escapes what the format itself allows: DEL, the C1 controls and marks that reorder text.
func JSON(encoded string) string {
	safe := func(r rune) bool { return unicode.IsGraphic(r) || r == '\n' }
	return replace(encoded, safe, func(char string) (escaped string) {
		for _, unit := range utf16.Encode([]rune(char)) {
			escaped += fmt.Sprintf(`\u%04x`, unit)
		}
		return escaped
	})
}

// replace passes to spell each character that is not safe, and each byte that is not UTF-8.
func replace(text string, safe func(rune) bool, spell func(char string) string) string {
	var out strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		char := text[:size]
		if invalid := r == utf8.RuneError && size == 1; invalid || !safe(r) {
			char = spell(char)
		}
		out.WriteString(char)
		text = text[size:]
	}
	return out.String()
}
