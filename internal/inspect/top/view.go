package top

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/baleen-xdp/baleen/internal/escape"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// A Screen is where a view is drawn.
type Screen struct {
	// Width and Height are in cells. A Height of 0 is no limit.
	Width, Height int
	Color         bool
	// Title is the first line, and Hint goes at its end.
	Title, Hint string
}

// The most sources and ports on a screen with no height, and the width from which they stand side by side.
const (
	usualTalkers = 10
	wideScreen   = 72
)

var outcomeStyles = map[verdict.Outcome]style{verdict.Passed: green, verdict.Dropped: red, verdict.Answered: cyan}

func verdictStyle(v verdict.Verdict) style {
	if v != v.Enforced() {
		return yellow
	}
	return outcomeStyles[v.Outcome()]
}

// View returns the lines of a screen.
func (b *Board) View(screen Screen) []string {
	clock := b.updated.Format(time.TimeOnly) + "  " + screen.Hint
	lines := []line{{left(screen.Title, screen.Width-len(clock)-1, bold), right(clock, len(clock)+1, faint)}, nil}
	lines = append(append(lines, b.totalLines(screen.Width)...), nil)

	rules := b.busiest()
	ruleRows, talkerRows := len(rules), min(max(len(b.sources), len(b.ports)), usualTalkers)
	if screen.Height > 0 {
		// Rules get what they need of the first half, and more only if the sample leaves it.
		room := max(screen.Height-len(lines)-3, 1)
		ruleRows = min(len(rules), max(room-talkerRows, (room+1)/2))
		talkerRows = room - max(ruleRows, 1)
	}
	lines = append(append(lines, ruleLines(rules, ruleRows, screen.Width)...), nil)
	lines = append(lines, b.talkerLines(talkerRows, screen.Width)...)
	if screen.Height > 0 {
		lines = lines[:min(len(lines), screen.Height)]
	}
	text := make([]string, len(lines))
	for i, l := range lines {
		text[i] = l.render(screen.Width, screen.Color)
	}
	return text
}

func (b *Board) totalLines(width int) (lines []line) {
	for o := range verdict.Undecided {
		if s := b.totals[o]; s != nil {
			color := outcomeStyles[o]
			l := line{left(o.String(), 9, color), right(short(s.now.packets)+" pkt/s", 12, bold), right(short(8*s.now.bytes)+" bit/s", 14, plain)}
			lines = append(lines, l.withSparkline(s.history, width, color))
		}
	}
	return lines
}

func ruleLines(rules []*series, rows, width int) []line {
	const numberWidth, leastSparkline = 8, 12
	shown, hidden := rules[:rows], len(rules)-rows
	if hidden > 0 && rows > 1 {
		shown, hidden = rules[:rows-1], hidden+1
	}
	routeWidth, ruleWidth, verdictWidth := len("ROUTE"), len("RULE"), len("VERDICT")
	for _, s := range shown {
		routeWidth, ruleWidth = max(routeWidth, escape.Width(s.Route)), max(ruleWidth, escape.Width(s.Decider()))
		verdictWidth = max(verdictWidth, len(s.Verdict))
	}
	room := max(width-verdictWidth-3*numberWidth-leastSparkline-6, len("ROUTE")+2*len("RULE"))
	routeWidth = min(routeWidth, max(room-ruleWidth, room/3))
	ruleWidth = min(ruleWidth, room-routeWidth)
	row := func(route, rule, v, packets, bits, total string, base, color style) line {
		return line{
			left(route, routeWidth, base), left("", 2, base), left(rule, ruleWidth, base), left("", 2, base), left(v, verdictWidth, color),
			right(packets, numberWidth, base), right(bits, numberWidth, base), right(total, numberWidth, base),
		}
	}
	heading := row("ROUTE", "RULE", "VERDICT", "PKT/S", "BIT/S", "PACKETS", inverse, inverse)
	lines := []line{append(heading, left("", width-heading.width(), inverse))}
	for _, s := range shown {
		color := verdictStyle(s.Verdict)
		l := row(cmp.Or(s.Route, "-"), s.Decider(), string(s.Verdict), short(s.now.packets), short(8*s.now.bytes), short(float64(s.total)), plain, color)
		lines = append(lines, l.withSparkline(s.history, width, color))
	}
	if len(rules) == 0 {
		lines = append(lines, line{left("no packets yet", width, faint)})
	} else if len(shown) < rows {
		lines = append(lines, line{left(fmt.Sprintf("and %d more", hidden), width, faint)})
	}
	return lines
}

func (b *Board) talkerLines(rows, width int) []line {
	if width < wideScreen {
		return slices.Concat(talkerTable("SOURCE", b.sources, rows/2, width), talkerTable("PORT", b.ports, (rows-1)/2, width))
	}
	const gap = 2
	portsWidth := max(width*2/5, 30)
	sourcesWidth := width - portsWidth - gap
	sources, ports := talkerTable("SOURCE (SAMPLED)", b.sources, rows, sourcesWidth), talkerTable("PORT", b.ports, rows, portsWidth)
	lines := make([]line, max(len(sources), len(ports)))
	copy(lines, sources)
	for i, port := range ports {
		lines[i] = slices.Concat(lines[i], line{left("", sourcesWidth+gap-lines[i].width(), plain)}, port)
	}
	return lines
}

func talkerTable(heading string, talkers []talker, rows, width int) []line {
	const rateWidth, shareWidth = 7, 9
	nameWidth := width - rateWidth - shareWidth
	lines := []line{{left(heading, nameWidth, inverse), right("PKT/S", rateWidth, inverse), right("DROPPED", shareWidth, inverse)}}
	for _, t := range talkers[:max(min(rows, len(talkers)), 0)] {
		color := plain
		if t.dropped > t.packets/2 {
			color = red
		}
		share := fmt.Sprintf("%.0f%%", 100*t.dropped/t.packets)
		lines = append(lines, line{left(t.name, nameWidth, plain), right(short(t.packets), rateWidth, plain), right(share, shareWidth, color)})
	}
	return lines
}

// withSparkline fills the rest of a line with the latest of a history, scaled to their own peak.
func (l line) withSparkline(history []float64, width int, color style) line {
	room := min(width-l.width()-2, historyLength)
	if room < 1 {
		return l
	}
	bars := []rune(" ▁▂▃▄▅▆▇█")
	history = history[max(0, len(history)-room):]
	peak := max(slices.Max(history), math.SmallestNonzeroFloat64)
	var spark strings.Builder
	for _, value := range history {
		spark.WriteRune(bars[int(math.Ceil(value/peak*float64(len(bars)-1)))])
	}
	return append(l, right(spark.String(), room+2, color))
}

// short writes a number in at most five characters.
func short(n float64) string {
	unit := ""
	for _, next := range "kMGTPE" {
		if n < 999.5 {
			break
		}
		n, unit = n/1000, string(next)
	}
	switch {
	case unit == "" && (n >= 1 || n == 0), n >= 99.95:
		return fmt.Sprintf("%.0f%s", n, unit)
	case unit == "", n >= 9.995:
		return fmt.Sprintf("%.1f%s", n, unit)
	default:
		return fmt.Sprintf("%.2f%s", n, unit)
	}
}
