package patterns

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/dev/bench/chart"
)

func (r row) series(name string, dashed bool, of func(c cell, frameSize int) float64) chart.Series {
	s := chart.Series{Name: name, Dashed: dashed}
	for i, value := range r.values(of) {
		s.Points = append(s.Points, chart.Point{X: float64(frameSizes[i]), Y: value})
	}
	return s
}

// kernelSeries has a line for no regex, and one for each workload.
func kernelSeries(rows []row, of func(c cost, frameSize int) float64) []chart.Series {
	all := []chart.Series{rows[0].series("no regex", false, func(c cell, size int) float64 { return of(c.noRegex, size) })}
	for _, r := range rows {
		all = append(all, r.series(r.Name, false, func(c cell, size int) float64 { return of(c.kernel, size) }))
	}
	return all
}

// engineSeries charges each scan in user space with the test run of the policy without a regex, as the kernel's is.
func engineSeries(r row, allCores bool) []chart.Series {
	line := func(name string, peer bool, of func(cell) cost) chart.Series {
		return r.series(name, peer, func(c cell, _ int) float64 { return of(c).millionsASecond(allCores) })
	}
	return []chart.Series{
		line("no regex", false, func(c cell) cost { return c.noRegex }),
		line("Baleen, in the kernel", false, func(c cell) cost { return c.kernel }),
		line("Baleen, package rex", false, func(c cell) cost { return c.noRegex.plus(c.rex) }),
		line("Hyperscan", true, func(c cell) cost { return c.noRegex.plus(c.hyperscan) }),
		line("Go's regexp", true, func(c cell) cost { return c.noRegex.plus(c.regexp) }),
	}
}

func drawCharts(b *testing.B, folder string, rows []row) {
	must(b, os.MkdirAll(folder, 0o755))
	var ticks []float64
	for _, size := range frameSizes {
		ticks = append(ticks, float64(size))
	}
	draw := func(name, title, unit string, series []chart.Series) {
		lines := chart.Lines{
			Title: title, Series: series,
			X: chart.Axis{Label: "bytes in a frame", Log: true, Ticks: ticks}, Y: chart.Axis{Label: unit, Log: true},
		}
		name = strings.NewReplacer(" ", "-", ",", "").Replace(name)
		must(b, os.WriteFile(filepath.Join(folder, "regex-"+name+".svg"), lines.SVG(), 0o644))
	}
	const rate = "millions of packets a second"
	for _, allCores := range []bool{false, true} {
		name, where := "one core", "one core"
		if allCores {
			name, where = "all cores", fmt.Sprintf("all %d cores", runtime.NumCPU())
		}
		draw(name, "A policy in the kernel, on "+where, rate,
			kernelSeries(rows, func(c cost, _ int) float64 { return c.millionsASecond(allCores) }))
		for _, r := range rows {
			draw(name+" "+r.Name, fmt.Sprintf("Patterns: %s, on %s", r.Name, where), rate, engineSeries(r, allCores))
		}
	}
	draw("100gbe", "Cores for 100 GbE: a projection from test runs, without the driver", "cores", kernelSeries(rows, cost.coresFor100GbE))
}
