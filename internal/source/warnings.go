package source

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// A generated file can repeat a mistake a million times, and that must not hide a different one.
const (
	maxWarningsAlike = 5
	maxWarnings      = 25
)

// Warnings keeps the first few warnings of each wording, and counts the others. The zero value is empty.
type Warnings struct {
	kept         []*Diagnostic
	byWording    map[string]int
	omitted      int
	firstOmitted *Diagnostic
}

// Add takes warnings in the order in which they are to be shown.
func (w *Warnings) Add(warnings ...*Diagnostic) {
	for _, warning := range warnings {
		if w.keeps(warning) {
			w.kept = append(w.kept, warning)
			continue
		}
		if w.omitted == 0 {
			w.firstOmitted = warning
		}
		w.omitted += 1 + warning.standsFor
	}
}

func (w *Warnings) keeps(warning *Diagnostic) bool {
	if len(w.kept) == maxWarnings || warning.standsFor > 0 {
		return false
	}
	if w.byWording == nil {
		w.byWording = map[string]int{}
	}
	words := wording(warning.Message)
	w.byWording[words]++
	return w.byWording[words] <= maxWarningsAlike
}

// wording is a message without the numbers, addresses and quoted names in it.
func wording(message string) string {
	return strings.Join(slices.DeleteFunc(strings.Fields(message), func(word string) bool {
		return strings.ContainsFunc(word, func(r rune) bool { return !unicode.IsLetter(r) })
	}), " ")
}

// List returns the warnings that were kept. If there were others, it ends with the first of those, which says how many.
func (w *Warnings) List() []*Diagnostic {
	if w.omitted == 0 {
		return w.kept
	}
	last := *w.firstOmitted
	if last.standsFor = w.omitted - 1; last.standsFor > 0 {
		message, _, _ := strings.Cut(last.Message, omissionNote)
		last.Message = fmt.Sprintf("%s%s%d more)", message, omissionNote, last.standsFor)
	}
	return append(slices.Clip(w.kept), &last)
}

const omissionNote = " (warnings not shown: "
