package addrlist

import (
	"slices"
	"strconv"
	"strings"

	"github.com/baleen-xdp/baleen/internal/source"
)

// A tableChoice finds the columns of a choice by the names in the header, or else by their numbers.
type tableChoice struct {
	separator byte // 0 for spaces
	width     int  // of the header, or 0
	places    []int
	row       row
	cells     []source.Snippet
}

// chooseInTable takes the header, which may be empty, and the first row.
func (l *list) chooseInTable(header string, first source.Snippet) (*tableChoice, error) {
	t := &tableChoice{}
	t.row.splitAny(l.file, first)
	if at := strings.IndexAny(header+first.Text, separators); len(t.row.cells) > 1 {
		t.separator = t.row.separator
	} else if at >= 0 {
		t.separator = (header + first.Text)[at]
	}
	names := strings.Fields(strings.TrimLeft(header, "#; "))
	if header != "" && t.separator != 0 {
		names = nil
		for _, name := range parseHeader(header, t.separator).names {
			names = append(names, name.text)
		}
	}
	t.width = len(names)
	l.choice.columns.add(names...)
	for _, each := range l.choice.conditions {
		isNamed := func(name string) bool { return strings.EqualFold(name, each.name) }
		place := slices.IndexFunc(names, isNamed)
		if number, err := strconv.Atoi(each.name); place < 0 && err == nil {
			place = number - 1
		} else if slices.ContainsFunc(names[place+1:], isNamed) {
			return nil, refuse(each.Column, "name the column by its number, from 1", "%s has two columns of this name", l.file.Name)
		}
		t.places = append(t.places, place)
	}
	return t, nil
}

// passesOverRow judges the row on a line. One that is short has empty cells at its end, as spreadsheets save it.
func (l *list) passesOverRow(header string, line source.Snippet) (_ bool, err error) {
	if !l.choice.isGiven() {
		return false, nil
	}
	if l.choice.table == nil {
		if l.choice.table, err = l.chooseInTable(header, line); err != nil {
			l.stop = err
			return true, nil
		}
	}
	t := l.choice.table
	cells := t.split(l, line)
	if t.width > 0 && len(cells) > t.width && slices.ContainsFunc(cells[t.width:], isFilled) {
		return false, refuse(cells[t.width], "quote a cell that holds the separator", "this row has more columns than the header, so `where` may read the wrong one")
	}
	l.choice.met = 0
	for i, place := range t.places {
		if place >= 0 && place < len(cells) {
			l.choice.show(i, cells[place].Text)
		}
	}
	return l.choice.passesOver(), nil
}

func isFilled(cell source.Snippet) bool { return cell.Text != "" }

func (t *tableChoice) split(l *list, line source.Snippet) []source.Snippet {
	if t.separator == 0 {
		t.cells = t.cells[:0]
		for line.Text != "" && !startsComment(line.Text) && len(t.cells) < maxColumns {
			var word source.Snippet
			word, line = nextWord(line)
			t.cells = append(t.cells, word)
		}
		return t.cells
	}
	if t.separator == '\t' && t.width > 0 {
		line = l.untrimmed(line)
	}
	t.row.verbatim = false
	t.row.split(l.file, line.Extent().Start, t.separator)
	if len(t.row.cells) <= slices.Max(t.places) { // what looked like a comment may be a part of a name, as in "Net #5"
		t.row.verbatim = true
		t.row.split(l.file, line.Extent().Start, t.separator)
	}
	return t.row.cells
}
