package source

import (
	"regexp"
	"strings"
	"sync"
)

// secretParts has in a group what follows a URL's scheme, or all of a `url` that has none.
var secretParts = regexp.MustCompile(`(?i)(?:\burl["']?: *["']?(?:\w+://)?|://)([^\s'"]+)`)

// HideURLs puts asterisks in place of each URL but for its scheme, since it may hold a token. The length stays the same.
func HideURLs(text string) string {
	hidden, start := []byte(text), 0
	for line := range strings.Lines(text) {
		if strings.Contains(line, "://") || strings.Contains(strings.ToLower(line), "url") { // the regex is slow
			for _, at := range secretParts.FindAllStringSubmatchIndex(line, -1) {
				copy(hidden[start+at[2]:], strings.Repeat("*", len(strings.TrimRight(line[at[2]:at[3]], ",}]"))))
			}
		}
		start += len(line)
	}
	return string(hidden)
}

// KeepURLsSecret makes the file's diagnostics hide them.
func (f *File) KeepURLsSecret() {
	f.shown = sync.OnceValue(func() string {
		if hidden := HideURLs(f.lines()); hidden != f.lines() {
			return hidden
		}
		return ""
	})
}
