package main

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/baleen-xdp/baleen/internal/dev/bench/chart"
)

// paperSize is the most predicates in the paper's experiments. Longer lists would flatter the means.
const paperSize = 30

var (
	userEngines   = []engine{jit, jitUnoptimized, interpreter, interpUnopt, plainC, libpcap, netVM}
	kernelEngines = []engine{ourEBPF, cbpfcEBPF}
)

func markdown(rows []*row) string {
	var out strings.Builder
	columns := slices.Concat(userEngines[:1], []engine{jitLinear}, userEngines[1:], kernelEngines)
	out.WriteString("Nanoseconds for a frame:\n\n| Filter |")
	for _, e := range columns {
		fmt.Fprintf(&out, " %s |", e)
	}
	out.WriteString("\n|---|" + strings.Repeat("--:|", len(columns)))
	for _, r := range rows {
		fmt.Fprintf(&out, "\n| %s |", r)
		for _, e := range columns {
			if t, timed := r.times[e]; timed {
				fmt.Fprintf(&out, " %.1f", t)
			}
			out.WriteString(" |")
		}
	}
	fmt.Fprintf(&out, "\n\nRatios of times, up to %d predicates:\n\n", paperSize)
	fmt.Fprintf(&out, "| Ratio | Geometric mean | Lowest | Highest | At %d hosts |\n|---|--:|--:|--:|--:|\n", paperSize)
	for _, pair := range [][2]engine{{libpcap, jit}, {netVM, jit}, {jit, plainC}, {ourEBPF, cbpfcEBPF}} {
		out.WriteString(ratioLine(rows, pair[0], pair[1]))
	}
	return out.String()
}

func ratioLine(rows []*row, over, under engine) string {
	var ratios []float64
	var logSum, atPaperSize float64
	for _, r := range rows {
		if _, timed := r.times[over]; !timed || r.size > paperSize {
			continue
		}
		ratio := r.times[over] / r.times[under]
		ratios, logSum = append(ratios, ratio), logSum+math.Log(ratio)
		if r.size == paperSize {
			atPaperSize = ratio
		}
	}
	if len(ratios) == 0 {
		return ""
	}
	return fmt.Sprintf("| %s / %s | %.2f | %.2f | %.2f | %.2f |\n",
		over, under, math.Exp(logSum/float64(len(ratios))), slices.Min(ratios), slices.Max(ratios), atPaperSize)
}

var figures = []struct {
	file, title string
	family      family
	maxSize     int
	x           chart.Axis
	engines     []engine
}{
	{"filter-dependent", "Dependent predicates: a list of source hosts", dependent, paperSize, chart.Axis{Label: "hosts"}, userEngines},
	{
		"filter-independent", "Independent predicates: one test for each field", independent, paperSize,
		chart.Axis{Label: "fields", Ticks: []float64{1, 2, 3, 4, 5}}, userEngines,
	},
	{
		"filter-tables", "Linear search against hashing", dependent, math.MaxInt, chart.Axis{Label: "hosts", Log: true},
		[]engine{jit, jitLinear, interpreter, interpLinear, plainC, libpcap},
	},
	{"filter-kernel", "In the kernel: a list of source hosts", dependent, math.MaxInt, chart.Axis{Label: "hosts", Log: true}, kernelEngines},
}

// draw leaves out a chart whose engines did not run.
func draw(rows []*row, dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for _, figure := range figures {
		lines := chart.Lines{Title: figure.title, X: figure.x, Y: chart.Axis{Label: "nanoseconds for a frame", Log: true}}
		for _, e := range figure.engines {
			series := chart.Series{Name: string(e), Dashed: e.isPeer()}
			for _, r := range rows {
				if t := r.times[e]; t > 0 && r.family == figure.family && r.size <= figure.maxSize {
					series.Points = append(series.Points, chart.Point{X: float64(r.size), Y: t})
				}
			}
			if len(series.Points) > 0 {
				lines.Series = append(lines.Series, series)
			}
		}
		if len(lines.Series) == 0 {
			continue
		}
		if err := os.WriteFile(filepath.Join(dir, figure.file+".svg"), lines.SVG(), 0o644); err != nil {
			return err
		}
	}
	return nil
}
