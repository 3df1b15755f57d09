package top

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/baleen-xdp/baleen/internal/verdict"
)

// A screen is where a view is drawn. One for plain text has only a width.
type screen struct {
	width, height int // in cells
	focus
	keys line
}

func (s screen) interactive() bool { return s.keys != nil }

// The most sources and ports on a screen with no height, and the width from which they stand side by side.
const (
	usualTalkers = 10
	wideScreen   = 72
)

var outcomeStyles = map[verdict.Outcome]ansi.Style{verdict.Passed: green, verdict.Dropped: red, verdict.Answered: cyan}

func verdictStyle(v verdict.Verdict) ansi.Style {
	if v != v.Enforced() {
		return yellow
	}
	return outcomeStyles[v.Outcome()]
}

// Text returns the whole board as plain text.
func (b *Board) Text(width int) string {
	var text strings.Builder
	for _, l := range b.layOut(screen{width: width}) {
		text.WriteString(l.render(width, false) + "\n")
	}
	return text.String()
}

func (b *Board) layOut(s screen) []line {
	clock := b.state.Time.Format(time.TimeOnly)
	lines := []line{{left(b.state.Title, s.width-len(clock)-1, bold), right(clock, len(clock)+1, faint)}, nil}
	defenceRows := math.MaxInt
	if s.interactive() {
		lines[1], defenceRows = line{left(s.summary(), s.width, cyan)}, max(s.height/8, 1)
	}
	for _, part := range [][]line{b.totalLines(s.route, s.width), b.attackLines(s.focus, defenceRows, s.width), b.addedLines(s.focus, defenceRows, s.width)} {
		if len(part) > 0 {
			lines = append(append(lines, part...), nil)
		}
	}

	rules, sources, ports := b.listed(s.focus, s.interactive()), s.admitted(b.sources), s.admitted(b.ports)
	ruleRows, talkerRows := len(rules), min(max(len(sources), len(ports)), usualTalkers)
	if s.interactive() {
		// Rules get what they need of the first half, and more only if the sample leaves it.
		const headingsGapAndKeys = 4
		room := max(s.height-len(lines)-headingsGapAndKeys, 1)
		ruleRows = min(len(rules), max(room-talkerRows, (room+1)/2))
		talkerRows = room - max(ruleRows, 1)
	}
	lines = slices.Concat(lines, ruleLines(rules, ruleRows, s), []line{nil}, talkerLines(sources, ports, talkerRows, s.width))
	if !s.interactive() {
		return lines
	}
	full := make([]line, max(s.height-1, 0))
	copy(full, lines)
	return append(full, s.keys)
}

func (b *Board) totalLines(route string, width int) (lines []line) {
	for o := range verdict.Undecided {
		if s := b.totals[total{route, o}]; s != nil {
			color := outcomeStyles[o]
			l := line{left(o.String(), 9, color), right(short(s.now.packets)+" pkt/s", 12, bold), right(short(8*s.now.bytes)+" bit/s", 14, plain)}
			lines = append(lines, l.withSparkline(s.history, width, color))
		}
	}
	return lines
}

func ruleLines(rules []*series, rows int, on screen) []line {
	const numberWidth, leastSparkline = 8, 12
	width, cursor, page := on.width, on.cursorRow(rules), rowsShown(len(rules), rows)
	first := max(min(cursor-page/2, len(rules)-page), 0)
	shown := rules[first : first+page]
	routeWidth, ruleWidth, verdictWidth := len("ROUTE"), len("RULE"), len("VERDICT")
	for _, s := range shown {
		routeWidth, ruleWidth = max(routeWidth, cells(s.Route)), max(ruleWidth, cells(s.name()))
		verdictWidth = max(verdictWidth, len(s.Verdict))
	}
	room := max(width-verdictWidth-3*numberWidth-leastSparkline-6, len("ROUTE")+2*len("RULE"))
	routeWidth = min(routeWidth, max(room-ruleWidth, room/3))
	ruleWidth = min(ruleWidth, room-routeWidth)
	row := func(route, rule, v, packets, bits, total string, base, color ansi.Style) line {
		return line{
			left(route, routeWidth, base), left("", 2, base), left(rule, ruleWidth, base), left("", 2, base), left(v, verdictWidth, color),
			right(packets, numberWidth, base), right(bits, numberWidth, base), right(total, numberWidth, base),
		}
	}
	heading := row("ROUTE", "RULE", "VERDICT", "PKT/S", "BIT/S", "PACKETS", inverse, inverse)
	if on.interactive() {
		heading = append(line{whole("  ", inverse)}, heading...)
	}
	lines := []line{append(heading, left("", width-heading.width(), inverse))}
	for i, s := range shown {
		base, color := plain, verdictStyle(s.Verdict)
		if s.Kind() == verdict.OfSharedRules { // other rows have these packets too
			base = faint
		}
		l := row(cmp.Or(s.Route, "-"), s.name(), string(s.Verdict), short(s.now.packets), short(8*s.now.bytes), short(float64(s.total)), base, color)
		if on.interactive() {
			l = marked(l, first+i == cursor)
		}
		lines = append(lines, l.withSparkline(s.history, width, color))
	}
	switch {
	case len(rules) == 0 && on.filter != "":
		lines = append(lines, line{left("no rule fits the filter", width, faint)})
	case len(rules) == 0:
		lines = append(lines, line{left("no packets yet", width, faint)})
	case page < rows:
		lines = append(lines, moreLine(len(rules)-page, width))
	}
	return lines
}

// marked puts the cursor before a row, or the room for it.
func marked(l line, selected bool) line {
	if !selected {
		return append(line{whole("  ", plain)}, l...)
	}
	for i := range l {
		l[i].style = slices.Concat(l[i].style, bold)
	}
	return append(line{whole("> ", bold)}, l...)
}

func talkerLines(allSources, allPorts []talker, rows, width int) []line {
	if width < wideScreen {
		return slices.Concat(talkerTable("SOURCE", allSources, rows/2, width), talkerTable("PORT", allPorts, (rows-1)/2, width))
	}
	const gap = 2
	portsWidth := max(width*2/5, 30)
	sourcesWidth := width - portsWidth - gap
	sources, ports := talkerTable("SOURCE (SAMPLED)", allSources, rows, sourcesWidth), talkerTable("PORT", allPorts, rows, portsWidth)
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
func (l line) withSparkline(history []float64, width int, color ansi.Style) line {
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
