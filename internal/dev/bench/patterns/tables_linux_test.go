package patterns

import (
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/baleen-xdp/baleen/internal/dev/bench/stream"
)

// kernelOverHyperscan charges Hyperscan for finding the payload as the policy without a regex does.
func (c cell) kernelOverHyperscan() float64 {
	return max(c.kernel.alone-c.empty.alone, 1) / (max(c.noRegex.alone-c.empty.alone, 0) + c.hyperscan.alone)
}

// millionsASecond is the rate of packets on one core, or on all together.
func (c cost) millionsASecond(allCores bool) float64 {
	if allCores {
		return float64(runtime.NumCPU()) * 1e3 / c.together
	}
	return 1e3 / c.alone
}

// coresFor100GbE assumes that the rate grows in step with the cores, and that the driver costs nothing.
func (c cost) coresFor100GbE(frameSize int) float64 {
	const bitsPerNanosecond, preambleAndGap = 100, 20
	return c.together * bitsPerNanosecond / (8 * float64(frameSize+preambleAndGap))
}

func printHead(title string, more ...string) {
	fmt.Printf("\n%s\n\n| Patterns |", title)
	for _, size := range frameSizes {
		fmt.Printf(" %d B |", size)
	}
	for _, column := range more {
		fmt.Printf(" %s |", column)
	}
	fmt.Printf("\n|---|%s\n", strings.Repeat("--:|", len(frameSizes)+len(more)))
}

func figure(value float64) string {
	switch {
	case value >= 100:
		return fmt.Sprintf("%.0f", value)
	case value >= 10:
		return fmt.Sprintf("%.1f", value)
	}
	return fmt.Sprintf("%.2f", value)
}

func printRow(name string, values []float64) {
	fmt.Printf("| %s |", name)
	for _, value := range values {
		fmt.Printf(" %s |", figure(value))
	}
	fmt.Println()
}

// values returns a figure for each size of frame.
func (r row) values(of func(c cell, frameSize int) float64) (values []float64) {
	for i, c := range r.cells {
		values = append(values, of(c, frameSizes[i]))
	}
	return values
}

func geometricMean(values []float64) float64 {
	sum := 0.0
	for _, value := range values {
		sum += math.Log(value)
	}
	return math.Exp(sum / float64(len(values)))
}

func printRatios(title string, rows []row, ratio func(cell) float64) {
	printHead(title, "Mean")
	var all []float64
	for _, r := range rows {
		ratios := r.values(func(c cell, _ int) float64 { return ratio(c) })
		all = append(all, ratios...)
		printRow(r.Name, append(ratios, geometricMean(ratios)))
	}
	fmt.Printf("\nGeometric mean %s, from %s to %s.\n", figure(geometricMean(all)), figure(slices.Min(all)), figure(slices.Max(all)))
}

func printKernel(title string, rows []row, of func(c cost, frameSize int) float64) {
	printHead(title)
	printRow("no regex", rows[0].values(func(c cell, size int) float64 { return of(c.noRegex, size) }))
	for _, r := range rows {
		printRow(r.Name, r.values(func(c cell, size int) float64 { return of(c.kernel, size) }))
	}
}

func printTables(rows []row) {
	printKernel("Millions of packets a second in the kernel, on one core:", rows,
		func(c cost, _ int) float64 { return c.millionsASecond(false) })
	printKernel(fmt.Sprintf("On all %d cores:", runtime.NumCPU()), rows,
		func(c cost, _ int) float64 { return c.millionsASecond(true) })
	printKernel("Cores for 100 GbE, a projection that leaves out the driver:", rows, cost.coresFor100GbE)
	printRatios("Time in the kernel over Hyperscan's (lower is better):", rows, cell.kernelOverHyperscan)
	printRatios("Time of package rex over Hyperscan's (lower is better):", rows, func(c cell) float64 { return c.rex.alone / c.hyperscan.alone })
	printRatios("Times as fast as Go's regexp, for package rex:", rows, func(c cell) float64 { return c.regexp.alone / c.rex.alone })
	printCosts("Nanoseconds", rows, func(c stream.Cost) float64 { return c.Nanoseconds })
	if !rows[0].cells[0].kernelCounts.Counted() {
		fmt.Println("\nThis machine does not offer the processor's counters.")
		return
	}
	printCosts("Instructions", rows, func(c stream.Cost) float64 { return c.Instructions })
	printCosts("Mispredicted branches", rows, func(c stream.Cost) float64 { return c.BranchMisses })
	printCosts("Cache misses", rows, func(c stream.Cost) float64 { return c.CacheMisses })
}

func printCosts(what string, rows []row, of func(stream.Cost) float64) {
	printHead(what + " for a frame, as the policy in the kernel / Hyperscan's scan:")
	for _, r := range rows {
		fmt.Printf("| %s |", r.Name)
		for _, c := range r.cells {
			fmt.Printf(" %s / %s |", figure(of(c.kernelCounts)), figure(of(c.hyperscanCounts)))
		}
		fmt.Println()
	}
}

func printCompileTimes(patterns int, ours, theirs time.Duration) {
	fmt.Printf("\n%d signatures compile in %d ms, and in Hyperscan in %d ms: a ratio of %s.\n\n",
		patterns, ours.Milliseconds(), theirs.Milliseconds(), figure(float64(ours)/float64(theirs)))
}
