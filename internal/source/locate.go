package source

import (
	"sort"
	"strings"
	"unicode/utf8"
)

const (
	// markSpacing is about the most text that is read to find a position, however long the file or its lines.
	markSpacing = 1024
	// keptOfLine is the most bytes of its line that a diagnostic keeps on each side of the mistake's start. It shows fewer.
	keptOfLine = 512
	// longestMessage is in characters. A message may quote a word of the input, which can be of any length.
	longestMessage = 500
)

// A mark is the line and column of an offset at which a character starts.
type mark struct{ offset, line, column int }

// advance returns the mark of a later offset.
func (m mark) advance(text string, to int) mark {
	passed := text[m.offset:to]
	if last := strings.LastIndexByte(passed, '\n'); last >= 0 {
		m.line, m.column, passed = m.line+strings.Count(passed, "\n"), 1, passed[last+1:]
	}
	return mark{to, m.line, m.column + utf8.RuneCountInString(passed)}
}

func marksOf(text string) []mark {
	marks := []mark{{0, 1, 1}}
	for at := markSpacing; at < len(text); at += markSpacing {
		for end := min(at+utf8.UTFMax, len(text)); at < end && !utf8.RuneStart(text[at]); {
			at++
		}
		marks = append(marks, marks[len(marks)-1].advance(text, at))
	}
	return marks
}

// lines is the text without its last line break, after which no line starts.
func (f *File) lines() string { return strings.TrimSuffix(f.Text, "\n") }

func (f *File) locate(offset int) Position {
	text := f.lines()
	offset = min(offset, len(text))
	f.indexOnce.Do(func() { f.marks = marksOf(text) })
	after := sort.Search(len(f.marks), func(i int) bool { return f.marks[i].offset > offset })
	found := f.marks[after-1].advance(text, offset)
	return Position{File: f.Name, Line: found.line, Column: found.column}
}

// Diagnose places a fault whose span is in the file's text.
func (f *File) Diagnose(fault *Fault) *Diagnostic {
	text, message, hint := f.lines(), fault.Message, fault.Hint
	if f.shown != nil && f.shown() != "" {
		text, message, hint = f.shown(), HideURLs(message), HideURLs(hint)
	}
	start := min(max(fault.Start, 0), len(text))
	before := text[max(start-keptOfLine, 0):start]
	before = before[strings.LastIndexByte(before, '\n')+1:]
	rest, _, _ := strings.Cut(text[start:min(start+keptOfLine, len(text))], "\n")
	return &Diagnostic{
		Position: f.locate(start),
		Message:  firstRunes(message, longestMessage),
		Hint:     firstRunes(hint, longestMessage),
		line:     strings.Clone(text[start-len(before) : start+len(rest)]), // so that the file can be freed
		marked:   Span{len(before), len(before) + min(max(fault.End-start, 0), len(rest))},
	}
}
