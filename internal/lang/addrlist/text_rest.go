package addrlist

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/baleen-xdp/baleen/internal/source"
)

var hostsName = regexp.MustCompile(`(?i)hosts|addresses|ips`)

// checkRest looks in the rest of a row, outside comments, for anything that changes the meaning of its entry.
func (r *textReader) checkRest(found reading) error {
	cells := r.row.cells
	switch {
	case r.row.overflows:
		return refuse(cells[len(cells)-1], "keep only the columns that matter", "this row exceeds the limit of %d columns", maxColumns)
	case found.column == startField && isAddressType(cells[typeField].Text) && found.lone &&
		(r.row.separator == '|' && r.header.roles == nil || len(cells) > statusField && isDelegatedStatus(cells[statusField].Text)):
		return refuse(cells[found.column], "keep such rows as the registry wrote them, in a file of their own", "this is a row of a delegation file, in a file that does not start as one")
	case found.second != found.column && r.header.role(found.second) == addressColumn && hostsName.MatchString(r.header.name(found.second).text):
		return refuse(cells[found.second], "give the set `format: counts`, `format: lengths` or `format: lines`", "this may be a count of addresses, or a prefix length")
	case strings.HasPrefix(found.note.Text, ". "):
		return refuse(found.note, "a set holds only addresses; test the rest in the rule's match", "the address is joined to another value")
	}
	if err := r.checkNote(found, found.note); err != nil {
		return err
	}
	for column, cell := range cells {
		if column != found.column && column != found.second && cell.Text != "" {
			if err := r.checkCell(found, column); err != nil {
				return err
			}
		}
	}
	if r.header.roles == nil && found.second == found.column+1 && !isNetmask(found.first, cells[found.second].Text) && startsWithAddress(cells[found.second].Text) {
		r.pairs.observe(r.list, found, cells)
	}
	if next := max(found.column, found.second) + 1; next < len(cells) && !found.lone && !strings.Contains(cells[found.column].Text, "/") {
		r.levels.observe(cells[next], r.header.name(next).text)
	}
	return nil
}

// checkNote takes the words after an entry for columns that spaces set apart.
func (r *textReader) checkNote(found reading, note source.Snippet) error {
	const mostPlaces = 8
	var word source.Snippet
	for place := 1; note.Text != ""; place++ {
		word, note = nextWord(note)
		// A sentence may use any word, so only one at its start counts.
		if s := senseOf(word.Text); word.Text == "nomatch" || place == 1 && (note.Text == "" || s == excepting) {
			if err := r.senses.observe(s, word); err != nil {
				return err
			}
		}
		if place == 1 && !found.lone && !strings.Contains(r.row.cells[found.column].Text, "/") {
			r.levels.observe(word, r.header.afterFirstWord())
		}
		if found.lone && consistsOf(word.Text, digits+"/") && place <= mostPlaces {
			r.sizes.observe(found.first, "", sizeKey{r.header.afterFirstWord(), -place}, word)
		}
	}
	return nil
}

func (r *textReader) checkCell(found reading, column int) error {
	cell, name := r.row.cells[column], r.header.name(column)
	s := senseOf(cell.Text)
	if name.sense == excepting && (isYes(cell.Text) || startsWithAddress(cell.Text)) {
		s = excepting
	}
	if err := r.senses.observe(s, cell); err != nil || !found.lone {
		return err
	}
	r.sizes.observe(found.first, r.header.name(found.column).text, sizeKey{name.text, column}, cell)
	if r.header.roles == nil || !startsWithAddress(cell.Text) {
		return nil
	}
	switch {
	case column >= len(r.header.roles) && r.row.separator != ';':
		return refuse(cell, headerHint, "this second address is in a column that the header does not name")
	case isNetmask(found.first, cell.Text) || strings.HasPrefix(cell.Text, "0.0.") && cell.Text != "0.0.0.0":
		return refuse(cell, "name the column `netmask`, or write ADDRESS/LENGTH", "this may be a mask for the address in column %d", found.column+1)
	case name.mayEndRange:
		return refuse(cell, "name the columns `start` and `end` if it is, and give this one another name if not",
			"this may be the end of a range that starts in column %d", found.column+1)
	}
	return nil
}

func isYes(text string) bool {
	return slices.ContainsFunc([]string{"true", "yes", "y", "x", "1"}, func(yes string) bool { return strings.EqualFold(text, yes) })
}

// levelEvidence watches the numbers after ranges, which ipfilter.dat uses to allow some of them.
type levelEvidence struct {
	refuted bool
	likely  bool // the column has no other name, or is padded as levels are
	allows  source.Snippet
}

func (l *levelEvidence) observe(cell source.Snippet, name string) {
	l.likely = l.likely || name == "" || strings.Contains(strings.ToLower(name), "level") || len(cell.Text) == 3 && cell.Text[0] == '0'
	level, err := strconv.ParseUint(cell.Text, 10, 8)
	if l.refuted = l.refuted || err != nil; level >= allowingLevel && l.allows.Text == "" {
		l.allows = cell
	}
}

func (l *levelEvidence) verdict() error {
	if l.refuted || !l.likely || l.allows.Text == "" {
		return nil
	}
	return refuse(l.allows, "give the set `format: ipfilter` if it is, and `format: ranges` if not",
		"this may be a level of ipfilter.dat, which allows the range")
}

// pairEvidence watches two addresses with no header, that are read as a range but do not lie on the edges of blocks.
// A wrapped list of addresses looks the same, but for a space after each comma, or a comma at the end of its lines.
type pairEvidence struct {
	table   bool // some row has more in it
	wrapped source.Snippet
}

func (p *pairEvidence) observe(l *list, found reading, cells []source.Snippet) {
	after := cells[found.second+1:]
	spaced := strings.HasSuffix(l.file.Text[:cells[found.second].Extent().Start], ", ")
	switch {
	case slices.ContainsFunc(cells[:found.column], isFilled) || slices.ContainsFunc(after, isFilled):
		p.table = true
	case found.first == found.last, found.first.As16()[15]&lowBits == 0 && found.last.As16()[15]&lowBits == lowBits:
	case (spaced || len(after) == 1 || found.note.Text == "}") && p.wrapped.Text == "":
		p.wrapped = cells[found.second]
	default:
		l.doubt(pairAsRange, found.entry, cells[found.second])
	}
}

func (p *pairEvidence) verdict() error {
	if p.table || p.wrapped.Text == "" {
		return nil
	}
	return refuse(p.wrapped, "give the set `format: words` if each address is an entry, and `format: ranges` if each line is a range",
		"this second address may be another entry, or the end of a range")
}
