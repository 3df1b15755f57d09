package addrlist

import (
	"strings"

	"github.com/baleen-xdp/baleen/internal/source"
)

// separators are the characters that may stand between columns.
const separators = ",;\t|"

// A row is a line cut into cells. encoding/csv cannot do that here: the separator is not known
// in advance, comments may follow an entry, and a message needs the place of each cell.
type row struct {
	separator byte
	cells     []source.Snippet // without quotes or the space around them
	address   int              // the first cell that starts with something like an address, or -1
	end       int              // in the file; past the line, if a quoted cell holds line breaks
	unclosed  bool             // the last cell's quote
	overflows bool             // it has text past maxColumns, which cells leaves out
	verbatim  bool             // nothing in it is taken for a comment
	ranges    rangeRun         // of this row and those before it
}

// split cuts the row that starts at an offset of the file.
func (r *row) split(file *source.File, start int, separator byte) {
	*r = row{separator: separator, cells: r.cells[:0], address: -1, end: start, verbatim: r.verbatim, ranges: r.ranges}
	for more := true; more; r.end++ {
		var cell source.Snippet
		cell, more = r.nextCell(file)
		if r.address < 0 && startsWithAddress(cell.Text) {
			r.address = len(r.cells)
		}
		if len(r.cells) < maxColumns || r.address == len(r.cells) {
			r.cells = append(r.cells, cell)
		} else {
			r.overflows = r.overflows || cell.Text != ""
		}
	}
}

// nextCell reads a cell, and leaves r.end on the character that ends it.
func (r *row) nextCell(file *source.File) (cell source.Snippet, more bool) {
	text := file.Text
	for r.end < len(text) && text[r.end] == ' ' {
		r.end++
	}
	start := r.end
	content, quoted := quotedCell(text, start, r.separator)
	if quoted && r.followsCommentMark(text) && strings.Contains(text[content.Start:content.End], "\n") {
		quoted = false
	}
	if quoted {
		r.end = content.End + 1
	}
	comment := -1
	for ; r.end < len(text) && text[r.end] != '\n' && (comment >= 0 || text[r.end] != r.separator); r.end++ {
		if comment < 0 && !r.verbatim && startsComment(text[r.end:]) && (r.address >= 0 || startsWithAddress(strings.Trim(head(text[start:r.end], maxEntryLength), `"'`))) {
			comment = r.end
		}
	}
	if !quoted {
		content = source.Span{Start: start, End: r.end}
		if comment >= 0 {
			content.End = comment
		}
		r.unclosed = r.unclosed || strings.HasPrefix(text[start:r.end], `"`) && strings.Count(text[start:r.end], `"`) == 1
	}
	return file.Slice(content).Trim(), r.end < len(text) && text[r.end] != '\n'
}

// followsCommentMark reports whether the next cell comes after " ;", where a stray quote must not swallow lines.
func (r *row) followsCommentMark(text string) bool {
	before, found := strings.CutSuffix(strings.TrimRight(text[:r.end], " "), ";")
	return found && (strings.HasSuffix(before, " ") || strings.HasSuffix(before, "\t"))
}

// maxQuotedCell bounds the search for a closing quote, so that stray quotes cost linear time.
const maxQuotedCell = 1 << 14

// quotedCell finds the inside of the quotes that open at start, if they enclose a whole cell.
func quotedCell(text string, start int, separator byte) (source.Span, bool) {
	if start == len(text) || text[start] != '"' && text[start] != '\'' {
		return source.Span{}, false
	}
	quote := text[start]
	for at := start + 1; at < min(len(text), start+maxQuotedCell); at++ {
		switch {
		case text[at] == '\n' && quote == '\'':
			return source.Span{}, false
		case text[at] != quote:
		case at+1 < len(text) && text[at+1] == quote:
			at++
		default:
			after := strings.TrimLeft(text[at+1:], " ")
			closes := after == "" || after[0] == '\n' || after[0] == '\t' || after[0] == separator || startsComment(after)
			return source.Span{Start: start + 1, End: at}, closes
		}
	}
	return source.Span{}, false
}

func startsComment(text string) bool {
	return text != "" && (text[0] == '#' || text[0] == ';' || strings.HasPrefix(text, "//"))
}

func startsWithAddress(text string) bool {
	word, _ := cutWord(head(text, maxEntryLength), "")
	return resemblesAddress(word)
}

func head(text string, length int) string { return text[:min(len(text), length)] }

// splitAny cuts a line at the separator that first shows an address. It tries them in the order of the line.
func (r *row) splitAny(file *source.File, line source.Snippet) {
	start := line.Extent().Start
	var tried [256]bool
	quoted := false
	for _, c := range []byte(line.Text) {
		quoted = quoted != (c == '"')
		if quoted || tried[c] || strings.IndexByte(separators, c) < 0 {
			continue
		}
		tried[c] = true
		r.split(file, start, c)
		if r.address >= 0 {
			return
		}
	}
	r.split(file, start, ',')
}
