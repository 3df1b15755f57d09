package top

import (
	"fmt"
	"slices"

	"github.com/charmbracelet/x/ansi"
)

// A table has columns as wide as their text. On a narrow screen, the last is cut first, and then the widest.
type table struct {
	headings []string
	numbers  []int // the columns that are aligned to the right, and never cut
	rows     []tableRow
}

type tableRow struct {
	cells []string
	style ansi.Style
}

func (t *table) add(style ansi.Style, cells ...string) {
	t.rows = append(t.rows, tableRow{cells, style})
}

const columnGap, leastLastColumn = 2, 12

// lines returns the heading and at most so many lines more, or nothing for an empty table.
func (t *table) lines(most, width int) (lines []line) {
	if len(t.rows) == 0 {
		return nil
	}
	shown := rowsShown(len(t.rows), most)
	rows := append([]tableRow{{t.headings, inverse}}, t.rows[:shown]...)
	widths := t.widths(rows, width)
	for _, row := range rows {
		var l line
		for i, cell := range row.cells {
			align := left
			if slices.Contains(t.numbers, i) {
				align = right
			}
			l = append(l, align(cell, widths[i], row.style), left("", columnGap, row.style))
		}
		lines = append(lines, append(l, left("", width-l.width(), row.style)))
	}
	if shown < min(len(t.rows), most) {
		lines = append(lines, moreLine(len(t.rows)-shown, width))
	}
	return lines
}

func (t *table) widths(rows []tableRow, room int) []int {
	widths := make([]int, len(t.headings))
	excess := columnGap*(len(widths)-1) - room
	for i := range widths {
		for _, row := range rows {
			widths[i] = max(widths[i], min(cells(row.cells[i]), room))
		}
		excess += widths[i]
	}
	last := &widths[len(widths)-1]
	for ; excess > 0 && *last > leastLastColumn; excess-- {
		*last--
	}
	for ; excess > 0; excess-- {
		widest := 0
		for i, width := range widths {
			if width >= widths[widest] && !slices.Contains(t.numbers, i) {
				widest = i
			}
		}
		widths[widest]--
	}
	return widths
}

// rowsShown leaves one of the lines for moreLine, if some rows do not fit.
func rowsShown(rows, lines int) int {
	if rows > lines && lines > 1 {
		return lines - 1
	}
	return min(rows, lines)
}

func moreLine(hidden, width int) line {
	return line{left(fmt.Sprintf("and %d more", hidden), width, faint)}
}
