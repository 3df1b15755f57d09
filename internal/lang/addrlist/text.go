package addrlist

import (
	"cmp"
	"slices"
	"strings"

	"github.com/baleen-xdp/baleen/internal/source"
)

// maxTitles is how many lines of prose may come before the first entry.
const maxTitles = 10

// readText reads an entry from each line, or from one column of a table.
func readText(l *list) error {
	r := textReader{list: l}
	err := l.eachLine(func(line source.Snippet) error {
		if line.Extent().Start < r.row.end {
			return nil // inside a quoted cell
		}
		return r.line(line)
	})
	if err != nil {
		return err
	}
	return r.finish()
}

type textReader struct {
	*list
	row row

	titles  []source.Snippet // the lines before the first entry, other than comments
	comment source.Snippet   // the last comment before the first entry, which may be a header

	// The first entry sets the layout.
	started   bool
	header    header
	column    int
	separator byte // 0 if each line may have its own

	levels levelEvidence
	pairs  pairEvidence
}

func (r *textReader) line(line source.Snippet) error {
	text := line.Text
	// Nearly every line of a large list is an entry and nothing else.
	if r.started && r.column == 0 && !r.choice.isGiven() && !strings.ContainsAny(text, separators+` "'#{`) {
		if e, note, fault := parseEntry(text); fault == nil && note == "" {
			return r.add(e, line)
		}
	}
	switch {
	case strings.Trim(text, separators+` "`) == "", text == r.header.text:
		return nil
	case startsComment(strings.TrimPrefix(text, `"`)):
		return r.commentLine(line)
	case text[0] == '{':
		return r.jsonLine(line)
	}
	if r.separator == 0 {
		r.row.splitAny(r.file, line)
	} else {
		r.row.split(r.file, r.rowStart(line), r.separator)
	}
	switch {
	case r.row.address >= 0:
		return r.entryRow(line)
	case !r.started && len(r.titles) < maxTitles && !mayBeMistyped(text):
		r.titles = append(r.titles, line)
		return nil
	}
	return r.noAddress(line)
}

// rowStart takes in the tabs before a line where they stand for empty cells.
func (r *textReader) rowStart(line source.Snippet) int {
	if r.separator == '\t' && (r.column > 0 || r.header.roles != nil) {
		line = r.untrimmed(line)
	}
	return line.Extent().Start
}

func (r *textReader) commentLine(line source.Snippet) error {
	if !r.started && strings.Trim(line.Text, "#;/-= ") != "" {
		r.comment = line
	}
	if line.Text[0] != ';' {
		return nil
	}
	column := r.column
	if !r.started && len(r.titles) > 0 {
		column = slices.IndexFunc(parseHeader(r.titles[len(r.titles)-1].Text, ';').roles, func(r role) bool { return r != otherColumn })
	} else if r.separator != ';' {
		return nil
	}
	var cut row
	cut.split(r.file, line.Extent().Start, ';')
	if column > 0 && cut.address == column {
		return line.Diagnose(source.Faultf(source.Span{End: 1}, "this `;` may start a comment, or follow an empty first cell").
			WithHint(`start a comment with #, or write the empty cell as ""`))
	}
	return nil
}

func (r *textReader) jsonLine(line source.Snippet) error {
	before := r.rows()
	read := r.jsonValues
	if r.asReleased {
		read = r.releasedJSONLine
	}
	err := read(line)
	r.started = r.started || r.rows() > before
	return err
}

func (r *textReader) entryRow(line source.Snippet) error {
	first := !r.started
	if first {
		r.started = true
		r.findHeader()
		if !r.asReleased {
			r.header.refineRoles()
		}
		if r.row.separator == '\t' && r.header.roles != nil {
			r.row.split(r.file, r.untrimmed(line).Extent().Start, '\t')
		}
		if r.row.address < 0 {
			return r.noAddress(line)
		}
	}
	found, err := r.row.read(r.header)
	if first && err == nil {
		err = r.row.checkNamedColumn(r.header, found.column)
	}
	if first {
		r.column = r.row.address
		if err == nil {
			r.column = found.column
		}
		if r.column > 0 || len(r.header.roles) > 1 {
			r.separator = r.row.separator
		}
	}
	switch {
	case err != nil:
		return err
	case r.row.unclosed && r.row.separator != ';':
		return line.Diagnose(source.Faultf(line.Span(), "a quote on this line is never closed").
			WithHint("close it; if the file is cut short, fetch it again"))
	case r.row.address > 0 && r.header.roles == nil && r.column > 0 && isMistypedCell(r.row.cells[0].Text):
		_, _, err = parseCell(r.row.cells[0])
		return err
	case found.column != r.column && (r.header.role(found.column) != addressColumn || r.header.role(r.column) != addressColumn):
		return mistake(r.row.cells[found.column], source.Faultf(source.Span{},
			"this address is in column %d, but the first row has its address in column %d", found.column+1, r.column+1).
			WithHint("give every row the same columns, and quote a cell that holds the separator"))
	}
	if passed, err := r.passesOverRow(r.header.line, line); passed || err != nil {
		return err
	}
	if !r.asReleased {
		if err := r.checkRest(found); err != nil {
			return err
		}
	}
	return r.add(found.entry, r.row.cells[found.column])
}

// isMistypedCell reports whether a cell before the address may be the first end of a range, as in "192.0.2,192.0.2.9".
func isMistypedCell(text string) bool {
	parts := strings.Split(text, ".")
	return len(parts) == 3 && consistsOf(text, digits+".") && len(parts[0]) <= 3 && len(parts[2]) <= 3
}

// findHeader takes the line before the first row as its header, if the two agree.
func (r *textReader) findHeader() {
	if last := len(r.titles) - 1; last >= 0 {
		title, separator := r.titles[last], r.row.separator
		if at := strings.IndexAny(title.Text, separators); at >= 0 && len(r.row.cells) == 1 {
			separator = title.Text[at] // the row has none to go by
		}
		if separator == '\t' {
			title = r.untrimmed(title)
		}
		h := parseHeader(title.Text, separator)
		if len(h.roles) > 1 && len(h.roles) == len(r.row.cells) || namesAddresses(h.text) {
			r.titles, r.header, r.row.separator = r.titles[:last], h, separator
			if len(h.roles) == 1 {
				r.header.roles = nil
			}
			return
		}
	}
	// A comment is a header only if it has as many cells as the row, and they are not sentences.
	h := parseHeader(r.comment.Text, r.row.separator)
	if len(h.roles) > 1 && len(h.roles) == len(r.row.cells) && len(strings.Fields(h.text)) <= 2*len(h.roles) {
		r.header = h
	}
}

func (r *textReader) noAddress(line source.Snippet) error {
	const skipHint = "; put # before a line that is no entry"
	switch {
	case strings.HasPrefix(line.Text, "```"):
		return line.Diagnose(source.Faultf(line.Span(), "this is a Markdown fence").WithHint("delete the lines with ``` around the list"))
	case line.Text[0] == '<':
		return notAList(line)
	case line.Text[0] == '[' && !consistsOf(line.Text[1:min(len(line.Text), 2)], hexDigits+":"):
		return refuse(line, "keep JSON in a file of its own", "this is a JSON array, among lines of text")
	case dottedQuad.MatchString(line.Text):
		return line.Diagnose(source.Faultf(line.Span(), "the address on this line is not in a column of its own").
			WithHint("start the line with the address, or separate the columns with commas or tabs" + skipHint))
	}
	cell := line
	if r.column < len(r.row.cells) && r.row.end > line.Extent().Start {
		cell = r.row.cells[r.column]
	}
	_, _, fault := parseEntry(cell.Text)
	if fault == nil || cell.Text == "" {
		return line.Diagnose(source.Faultf(line.Span(), "this row has no address in column %d", r.column+1).WithHint(entryHint + skipHint))
	}
	if integerPair.MatchString(line.Text) {
		fault.Hint = "if these are the ends of a range, as integers, give the set `format: ranges`"
	}
	fault.Hint += skipHint
	return mistake(cell, fault)
}

func (r *textReader) finish() error {
	if err := cmp.Or(r.levels.verdict(), r.pairs.verdict()); err != nil {
		return err
	}
	for _, title := range r.titles {
		switch {
		case r.rows() == 0 && !namesAddresses(r.titles[len(r.titles)-1].Text):
			r.row = row{}
			return r.noAddress(title)
		case r.rows() > 0 && !strings.HasPrefix(strings.ToLower(title.Text), "sep="): // Excel's note of its separator
			r.warn(title, "put # before it", "this line has no address, and is skipped as a title")
		}
	}
	return nil
}
