package cli

import (
	"fmt"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/baleen-xdp/baleen/internal/escape"
)

// counted returns "1 packet" or "2 packets".
func counted[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// A table aligns columns: text to the left, and the last few, which are numbers, to the right.
type table struct {
	numbers int
	rows    [][]string
}

func newTable(numbers int, heading ...string) *table { return &table{numbers, [][]string{heading}} }

func (t *table) add(cells ...any) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		if row[i] = escape.Line(fmt.Sprint(cell)); row[i] == "" {
			row[i] = "-"
		}
	}
	t.rows = append(t.rows, row)
}

func (t *table) String() string {
	// A route that is named by a long expression must not push every other row off the screen.
	const widest = 60
	widths := make([]int, len(t.rows[0]))
	for _, row := range t.rows {
		for i, cell := range row {
			widths[i] = max(widths[i], min(utf8.RuneCountInString(cell), widest))
		}
	}
	var b strings.Builder
	for _, row := range t.rows {
		var line []byte
		for i, cell := range row {
			if i < len(row)-t.numbers {
				line = fmt.Appendf(line, "%-*s  ", widths[i], cell)
			} else {
				line = fmt.Appendf(line, "%*s  ", widths[i], cell)
			}
		}
		b.WriteString(strings.TrimRight(string(line), " ") + "\n")
	}
	return b.String()
}
