package source

import (
	"io"
	"iter"
	"os"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"
)

// A File is decoded text. Its lines end in "\n" alone. Bytes that are not UTF-8 are kept as they are.
type File struct {
	Name string
	Text string
	// Transcoded says that the file was saved as UTF-16 or UTF-32, so Text does not hold its bytes.
	Transcoded bool

	indexOnce  sync.Once
	lineStarts []int // built for the first diagnostic
}

// Read reads and decodes a file. The error is the system's, or a *Diagnostic if the file is not text.
func Read(path string) (*File, error) {
	in, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = in.Close() }()

	// A builder hands over its bytes as a string without a second copy.
	var content strings.Builder
	if info, err := in.Stat(); err == nil && info.Mode().IsRegular() {
		content.Grow(int(info.Size()))
	}
	if _, err := io.Copy(&content, in); err != nil {
		return nil, err
	}
	return Decode(path, content.String())
}

// Slice returns a part of the file's text.
func (f *File) Slice(at Span) Snippet {
	return Snippet{Text: f.Text[at.Start:at.End], file: f, start: at.Start}
}

// Lines yields the lines that are not blank, without the white space around them.
func (f *File) Lines() iter.Seq[Snippet] {
	return func(yield func(Snippet) bool) {
		start := 0
		for line := range strings.Lines(f.Text) {
			trimmed := f.Slice(Span{start, start + len(line)}).Trim()
			if trimmed.Text != "" && !yield(trimmed) {
				return
			}
			start += len(line)
		}
	}
}

// locate returns the position of an offset, and the span of its line.
func (f *File) locate(offset int) (Position, Span) {
	f.indexOnce.Do(func() {
		f.lineStarts = make([]int, 1, strings.Count(f.Text, "\n")+1)
		for line := range strings.Lines(strings.TrimSuffix(f.Text, "\n")) {
			if strings.HasSuffix(line, "\n") {
				f.lineStarts = append(f.lineStarts, f.lineStarts[len(f.lineStarts)-1]+len(line))
			}
		}
	})
	number, _ := slices.BinarySearch(f.lineStarts, offset+1)
	line := Span{f.lineStarts[number-1], len(strings.TrimSuffix(f.Text, "\n"))}
	if number < len(f.lineStarts) {
		line.End = f.lineStarts[number] - 1
	}
	column := utf8.RuneCountInString(f.Text[line.Start:min(offset, line.End)]) + 1
	return Position{File: f.Name, Line: number, Column: column}, line
}

// Diagnose places a fault whose span is in the file's text.
func (f *File) Diagnose(fault *Fault) *Diagnostic {
	start := min(max(fault.Start, 0), len(f.Text))
	position, line := f.locate(start)
	start = min(start, line.End)
	end := min(max(fault.End, start), line.End)
	return &Diagnostic{
		Position: position,
		Message:  fault.Message,
		Hint:     fault.Hint,
		line:     f.Text[line.Start:line.End],
		marked:   Span{start - line.Start, end - line.Start},
	}
}
