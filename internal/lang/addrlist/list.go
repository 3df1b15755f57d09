// Package addrlist reads lists of addresses in the forms that feeds publish and spreadsheets save.
//
// A list decides whose packets are dropped, so nothing is guessed in silence. What has one likely meaning
// is read; what is skipped or adjusted gets a warning; what has two meanings is an error that names both.
package addrlist

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/baleen-xdp/baleen/internal/source"
)

const (
	// maxErrors is how many bad lines are reported before the rest of a file is left unread.
	maxErrors = 5
	// maxTitles is how many lines of prose may come before the first entry.
	maxTitles = 10
	// progressStep is the number of bytes between two reports of progress.
	progressStep = 1 << 20
)

// A Summary describes a file that was read without error.
type Summary struct {
	Entries  int
	Warnings []*source.Diagnostic
}

// Read adds the entries of a list to a builder. Progress, which may be nil, is told how many bytes are read.
// The error joins one *source.Diagnostic for each of the first few bad lines.
func Read(file *source.File, into *Builder, progress func(done, total int64)) (Summary, error) {
	if progress == nil {
		progress = func(_, _ int64) {}
	}
	r := reader{file: file, into: into}
	var errs []error
	reported, total := 0, int64(len(file.Text))
	for line := range file.Lines() {
		start := line.Extent().Start
		if start-reported >= progressStep {
			reported = start
			progress(int64(start), total)
		}
		if start < r.row.end {
			continue // inside a quoted cell
		}
		if err := r.line(line); err != nil {
			errs = append(errs, err)
			if len(errs) == maxErrors {
				break
			}
		}
	}
	progress(total, total)
	if len(errs) > 0 {
		return Summary{}, errors.Join(errs...)
	}
	return r.finish()
}

type reader struct {
	file    *source.File
	into    *Builder
	summary Summary
	row     row

	titles  []source.Snippet // the lines before the first entry, other than comments
	comment source.Snippet   // the last comment before the first entry, which may be a header

	// The first entry sets the layout.
	started   bool
	header    header
	column    int
	namesNext bool // the header explains the column after the address
	separator byte // 0 if each line may have its own

	lengths lengthEvidence
	doubts  [doubtKinds]struct {
		first *source.Diagnostic
		count int
	}
}

func (r *reader) line(line source.Snippet) error {
	text := line.Text
	// Nearly every line of a large list is an entry and nothing else.
	if r.started && r.column == 0 && !strings.ContainsAny(text, separators+` "'#{`) {
		if e, note, fault := parseEntry(text); fault == nil && note == "" {
			r.add(e, line)
			return nil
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
func (r *reader) rowStart(line source.Snippet) int {
	if r.separator == '\t' && (r.column > 0 || r.header.roles != nil) {
		line = r.untrimmed(line)
	}
	return line.Extent().Start
}

func (r *reader) untrimmed(line source.Snippet) source.Snippet {
	at := line.Extent()
	at.Start = strings.LastIndexByte(r.file.Text[:at.Start], '\n') + 1
	return r.file.Slice(at)
}

func (r *reader) commentLine(line source.Snippet) error {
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

func (r *reader) jsonLine(line source.Snippet) error {
	text, err := jsonEntry(line)
	if err != nil || text.Text == "" {
		return err
	}
	e, _, err := parseCell(text)
	if err == nil {
		r.started = true
		r.add(e, text)
	}
	return err
}

func (r *reader) entryRow(line source.Snippet) error {
	first := !r.started
	if first {
		r.started = true
		r.findHeader()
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
		r.namesNext = r.header.namesNext(r.column)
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
	if !r.namesNext {
		r.lengths.observe(found)
	}
	r.add(found.entry, r.row.cells[found.column])
	return nil
}

// isMistypedCell reports whether a cell before the address may be the first end of a range, as in "192.0.2,192.0.2.9".
func isMistypedCell(text string) bool {
	parts := strings.Split(text, ".")
	return len(parts) == 3 && consistsOf(text, digits+".") && len(parts[0]) <= 3 && len(parts[2]) <= 3
}

// findHeader takes the line before the first row as its header, if the two agree.
func (r *reader) findHeader() {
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

func (r *reader) noAddress(line source.Snippet) error {
	const skipHint = "; put # before a line that is no entry"
	switch {
	case strings.HasPrefix(line.Text, "```"):
		return line.Diagnose(source.Faultf(line.Span(), "this is a Markdown fence").WithHint("delete the lines with ``` around the list"))
	case line.Text[0] == '<':
		return line.Diagnose(source.Faultf(line.Span(), "this is HTML or XML, not a list of addresses").
			WithHint("the download may have saved an error page"))
	case line.Text[0] == '[' && !consistsOf(line.Text[1:min(len(line.Text), 2)], hexDigits+":"):
		return line.Diagnose(source.Faultf(line.Span(), "this is a JSON array, not a list with one entry a line").WithHint(jsonHint))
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
	fault.Hint += skipHint
	return mistake(cell, fault)
}

func (r *reader) add(e entry, at source.Snippet) {
	r.into.AddEntry(e.addresses(), at)
	r.summary.Entries++
	if e.doubt != certain {
		doubt := &r.doubts[e.doubt]
		doubt.count++
		if doubt.count == 1 {
			doubt.first = at.Warn(e.warning(at.Text))
		}
	}
}

func (r *reader) finish() (Summary, error) {
	if err := r.lengths.verdict(); err != nil {
		return Summary{}, err
	}
	for _, title := range r.titles {
		switch {
		case r.summary.Entries == 0 && !namesAddresses(r.titles[len(r.titles)-1].Text):
			r.row = row{}
			return Summary{}, r.noAddress(title)
		case r.summary.Entries > 0 && !strings.HasPrefix(strings.ToLower(title.Text), "sep="): // Excel's note of its separator
			r.summary.Warnings = append(r.summary.Warnings, title.Warn(
				source.Faultf(title.Span(), "this line has no address, and is skipped as a title").WithHint("put # before it")))
		}
	}
	for _, doubt := range r.doubts {
		if doubt.count > 1 {
			doubt.first.Message += fmt.Sprintf(" (and %d more like it)", doubt.count-1)
		}
		if doubt.count > 0 {
			r.summary.Warnings = append(r.summary.Warnings, doubt.first)
		}
	}
	return r.summary, nil
}
