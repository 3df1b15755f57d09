package source

import (
	"iter"
	"strings"
	"sync"
)

// A File is decoded text. Its lines end in "\n" alone. Bytes that are not UTF-8 are kept as they are.
type File struct {
	Name string
	Text string
	// Transcoded says that the file was saved as UTF-16 or UTF-32, so Text does not hold its bytes.
	Transcoded bool

	indexOnce sync.Once
	marks     []mark // built for the first diagnostic
	walks     lastWalk
	// shown, unless nil, returns the text as diagnostics quote it, or "" if that is the text itself.
	shown func() string
}

// Read reads and decodes a file. The error is the system's, or a *Diagnostic if the file is not text.
func Read(path string) (*File, error) {
	content, err := ReadFile(path)
	if err != nil {
		return nil, err
	}
	return Decode(path, string(content))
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
