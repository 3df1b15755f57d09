package source

import (
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"
)

// A Quoting is a way in which YAML spells a scalar.
type Quoting uint8

// The quotings.
const (
	verbatim Quoting = iota
	Plain
	SingleQuoted
	DoubleQuoted
	Literal // |
	Folded  // >
)

// Scalar returns the value of the YAML scalar whose first character, quote or block indicator is at start.
func (f *File) Scalar(start int, quoting Quoting, value string) Snippet {
	return Snippet{Text: value, file: f, start: start, quoting: quoting}
}

// A lastWalk is a place in the scalar that was last asked about. Questions mostly come in the order of the text,
// and to start each from the top would take time in the square of a long scalar's length.
type lastWalk struct {
	sync.Mutex
	scalarWalk
	start, produced int
}

// spelling maps a span of a scalar's value to the text that spells it.
func (f *File) spelling(q Quoting, start int, value Span) Span {
	last := &f.walks
	last.Lock()
	defer last.Unlock()
	if last.quoting != q || last.start != start || last.produced > value.Start {
		last.scalarWalk, last.start, last.produced = scalarWalk{quoting: q, text: f.Text, at: start}, start, 0
		last.open()
	}
	walk := last.scalarWalk
	var found Span
	for produced, end := last.produced, walk.at; ; {
		from := walk.at
		if value.Start >= produced {
			found.Start = from
			last.scalarWalk, last.produced = walk, produced
		}
		length := walk.step()
		if value.End <= produced && value.Start < produced+length || walk.at == from {
			return Span{found.Start, max(end, found.Start)}
		}
		if length > 0 {
			produced, end = produced+length, walk.at
		}
	}
}

// A scalarWalk goes through the spelling of a scalar that is known to be valid.
type scalarWalk struct {
	quoting Quoting
	text    string
	at      int
	indent  int // of a block scalar
	// indented says that the current line of a folded scalar starts with extra space, so its break is kept.
	indented bool
	// spaceEnd is the end of a run of spaces that is known not to end its line.
	spaceEnd int
}

// open moves past the quote, or the header of a block scalar.
func (w *scalarWalk) open() {
	switch w.quoting {
	case SingleQuoted, DoubleQuoted:
		w.at++
	case Literal, Folded:
		header, body, _ := strings.Cut(w.text[w.at:], "\n")
		first := len(body) - len(strings.TrimLeft(body, " \n"))
		w.indent = first - (strings.LastIndexByte(body[:first], '\n') + 1)
		if digit := strings.IndexAny(header[:min(len(header), 3)], "123456789"); digit >= 0 {
			w.indent = w.parentIndent() + int(header[digit]-'0')
		}
		w.at = len(w.text) - len(body)
		w.indented = true // so that leading blank lines are kept
		w.skipIndent()
	default:
	}
}

// parentIndent is the indentation of the key or the dash that a block scalar belongs to.
func (w *scalarWalk) parentIndent() int {
	line := w.text[strings.LastIndexByte(w.text[:w.at], '\n')+1 : w.at]
	if key := strings.TrimLeft(line, " -"); key != "" {
		return len(line) - len(key)
	}
	return max(strings.LastIndexByte(line, '-'), 0)
}

func (w *scalarWalk) skipIndent() {
	for end := min(w.at+w.indent, len(w.text)); w.at < end && w.text[w.at] == ' '; {
		w.at++
	}
	if w.at < len(w.text) && w.text[w.at] != '\n' {
		w.indented = w.text[w.at] == ' ' || w.text[w.at] == '\t'
	}
}

// step moves past one unit of spelling, and returns how many bytes of the value it stands for.
func (w *scalarWalk) step() int {
	rest := w.text[w.at:]
	switch {
	case rest == "":
		return 0
	case w.quoting == Literal || w.quoting == Folded:
		return w.stepInBlock()
	case w.quoting == SingleQuoted && strings.HasPrefix(rest, "''"):
		w.at += 2
		return 1
	case w.quoting == DoubleQuoted && rest[0] == '\\' && len(rest) > 1:
		return w.escape(rest)
	case rest[0] == '\n' || (rest[0] == ' ' || rest[0] == '\t') && w.startsTrailingSpace():
		return max(w.skipSpace()-1, 1)
	}
	w.at++
	return 1
}

func (w *scalarWalk) startsTrailingSpace() bool {
	if w.at < w.spaceEnd {
		return false
	}
	rest := strings.TrimLeft(w.text[w.at:], " \t")
	w.spaceEnd = len(w.text) - len(rest)
	return strings.HasPrefix(rest, "\n")
}

// skipSpace moves past white space, and returns the number of line breaks in it.
func (w *scalarWalk) skipSpace() int {
	from := w.at
	w.at = len(w.text) - len(strings.TrimLeft(w.text[from:], " \t\n"))
	return strings.Count(w.text[from:w.at], "\n")
}

func (w *scalarWalk) stepInBlock() int {
	if w.text[w.at] != '\n' {
		w.at++
		return 1
	}
	wasIndented, breaks := w.indented, 0
	for ; w.at < len(w.text) && w.text[w.at] == '\n'; breaks++ {
		w.at++
		w.skipIndent()
	}
	if w.quoting == Folded && !wasIndented && !w.indented {
		return max(breaks-1, 1)
	}
	return breaks
}

func (w *scalarWalk) escape(rest string) int {
	digits := 0
	switch rest[1] {
	case '\n':
		w.at++
		return w.skipSpace() - 1
	case 'x':
		digits = 2
	case 'u':
		digits = 4
	case 'U':
		digits = 8
	}
	length := min(2+digits, len(rest))
	w.at += length
	switch rest[1] {
	case 'N', '_':
		return 2
	case 'L', 'P':
		return 3
	}
	code, _ := strconv.ParseInt(rest[2:length], 16, 32) // 0 for the escapes of one ASCII character
	return max(utf8.RuneLen(rune(code)), 1)
}
