package report

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/baleen-xdp/baleen/internal/verdict"
)

// The plot of a chart, in the units of its SVG. The template leaves margins around it for the labels.
const (
	plotWidth  = 900
	plotHeight = 160
	yTicks     = 4
	maxXTicks  = 8
)

type chart struct {
	Title   string
	Columns []column
	X, Y    []tick
}

type column struct {
	Tip    string
	Blocks []block
}

// A block is one outcome's rectangle in a column or a bar.
type block struct {
	Outcome             string
	X, Y, Width, Height float64
}

type tick struct {
	At    float64
	Label string
}

// chart draws a value of each slot as a rate. The value is multiplied by scale, such as 8 for bytes to bits.
func (r *Report) chart(title string, scale float64, value func(slot) split) chart {
	c := chart{Title: title, X: r.timeTicks()}
	scale /= r.slotWidth.Seconds()
	var peak uint64
	for _, s := range r.slots {
		peak = max(peak, value(s).total())
	}
	step := roundUp(float64(max(peak, 1)) * scale / yTicks)
	ticks := math.Ceil(float64(max(peak, 1)) * scale / step)
	for i := 0.0; i <= ticks; i++ {
		c.Y = append(c.Y, tick{rounded(plotHeight * (1 - i/ticks)), metric(i * step)})
	}

	width := plotWidth / float64(len(r.slots))
	for i, s := range r.slots {
		col, y := column{Tip: "at " + (time.Duration(i) * r.slotWidth).Round(time.Millisecond).String()}, float64(plotHeight)
		for o, n := range value(s) {
			if n > 0 {
				height := plotHeight * float64(n) * scale / (ticks * step)
				y -= height
				col.Blocks = append(col.Blocks, block{verdict.Outcome(o).String(), rounded(float64(i) * width), rounded(y), rounded(width), rounded(height)})
				col.Tip += fmt.Sprintf(", %s %s", metric(float64(n)*scale), verdict.Outcome(o).String())
			}
		}
		if col.Blocks != nil {
			c.Columns = append(c.Columns, col)
		}
	}
	return c
}

// plotted is the time that the width of a plot stands for.
func (r *Report) plotted() float64 { return r.slotWidth.Seconds() * float64(len(r.slots)) }

func (r *Report) timeTicks() (ticks []tick) {
	span := r.plotted()
	for i, step := 0.0, timeStep(span/maxXTicks); i*step <= span; i++ {
		ticks = append(ticks, tick{rounded(plotWidth * i * step / span), time.Duration(math.Round(i*step*1e6) * 1e3).String()})
	}
	return ticks
}

// bar draws a count, in percent of the width that the largest gets.
func bar(packets split, largest uint64) (blocks []block) {
	x := 0.0
	for o, n := range packets {
		if n > 0 {
			width := 100 * float64(n) / float64(largest)
			blocks, x = append(blocks, block{Outcome: verdict.Outcome(o).String(), X: rounded(x), Width: rounded(width)}), x+width
		}
	}
	return blocks
}

func rounded(x float64) float64 { return math.Round(100*x) / 100 }

// roundUp returns 1, 2 or 5 times a power of 10.
func roundUp(x float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(x)))
	for _, factor := range []float64{1, 2, 5} {
		if factor*power >= x {
			return factor * power
		}
	}
	return 10 * power
}

// timeStep rounds seconds up to what is round on a clock.
func timeStep(seconds float64) float64 {
	const minute, hour = 60, 3600
	for _, unit := range []float64{1, minute} {
		if seconds <= 20*unit {
			return unit * roundUp(max(seconds/unit, 1-1/unit))
		}
	}
	return hour * roundUp(max(seconds/hour, 1))
}

// metric writes 1500 as 1.5k.
func metric(x float64) string {
	suffix := ""
	for _, next := range []string{"k", "M", "G", "T"} {
		if x >= 999.5 {
			x, suffix = x/1000, next
		}
	}
	return strconv.FormatFloat(x, 'g', 3, 64) + suffix
}

// grouped writes 1500 as 1,500.
func grouped(n uint64) string {
	if n < 1000 {
		return fmt.Sprint(n)
	}
	return fmt.Sprintf("%s,%03d", grouped(n/1000), n%1000)
}

func percent(part, whole uint64) string {
	switch share := 100 * float64(part) / float64(max(whole, 1)); {
	case part > 0 && share < 0.1:
		return "<0.1%"
	case part < whole && share > 99.9:
		return ">99.9%"
	default:
		return fmt.Sprintf("%.1f%%", share)
	}
}
