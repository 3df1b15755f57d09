package source

import (
	"regexp"
	"strings"
)

// secretParts has in a group what follows a URL's scheme, or all of a `url` that has none.
var secretParts = regexp.MustCompile(`(?i)(?:\burl["']?: *["']?(?:\w+://)?|://)([^\s'"]+)`)

// HideURLs puts asterisks in place of each URL but for its scheme, since it may hold a token. The length stays the same.
func HideURLs(text string) string {
	if !strings.Contains(text, "://") && !strings.Contains(strings.ToLower(text), "url") {
		return text
	}
	hidden := []byte(text)
	for _, at := range secretParts.FindAllStringSubmatchIndex(text, -1) {
		copy(hidden[at[2]:], strings.Repeat("*", len(strings.TrimRight(text[at[2]:at[3]], ",}]"))))
	}
	return string(hidden)
}

// KeepURLsSecret makes the file's diagnostics hide them.
func (f *File) KeepURLsSecret() {
	if hidden := HideURLs(f.lines()); hidden != f.lines() {
		f.shown = hidden
	}
}
