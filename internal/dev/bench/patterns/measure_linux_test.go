// Package patterns measures the regex engines beside Hyperscan and Go's regexp. It holds only a benchmark.
package patterns

import (
	"flag"
	"math"
	"math/rand/v2"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/regex/regextest"
	"github.com/baleen-xdp/baleen/rex"
)

var chartFolder = flag.String("charts", "", "write SVG charts into this `folder`, relative to the repository")

var frameSizes = []int{64, 128, 256, 512, 1024, 1500}

const (
	headers         = 42 // Ethernet, IPv4 and UDP
	payloadsPerKind = 2
	// An engine runs for a turn on each payload. Its best of some turns counts, since other work only adds time.
	turn  = 6 * time.Millisecond
	turns = 3
)

// A cost is the mean nanoseconds of a packet on a core.
type cost struct {
	alone    float64
	together float64 // while every core does the same
}

func (c cost) plus(d cost) cost { return cost{c.alone + d.alone, c.together + d.together} }

// A cell is one workload at one size of frame.
type cell struct {
	empty, noRegex, kernel cost // whole test runs
	rex, hyperscan, regexp cost // scans alone
}

// A row is a workload's cells, by frameSizes.
type row struct {
	regextest.Workload
	cells []cell
}

func onCores(cores int, work func(core int)) {
	var group sync.WaitGroup
	for core := range cores {
		group.Go(func() { work(core) })
	}
	group.Wait()
}

// runsPerTurn also returns the verdict.
func runsPerTurn(run engine, payload []byte) (runs int, matched bool) {
	const warm = 200
	matched, ns := run(0, payload, 1)
	if warm*ns < float64(turn) {
		_, ns = run(0, payload, warm)
	}
	return int(float64(turn)/max(ns, 1)) + 1, matched
}

// measure also returns the verdict.
func measure(run engine, payload []byte) (cost, bool) {
	runs, matched := runsPerTurn(run, payload)
	best := func(cores int) float64 {
		least, times := math.Inf(1), make([]float64, cores)
		for range turns {
			onCores(cores, func(core int) { _, times[core] = run(core, payload, runs) })
			least = min(least, mean(times))
		}
		return least
	}
	return cost{best(1), best(runtime.NumCPU())}, matched
}

func mean(values []float64) (sum float64) {
	for _, value := range values {
		sum += value
	}
	return sum / float64(len(values))
}

func measureWorkload(b *testing.B, rng *rand.Rand, w regextest.Workload, peers hyperscans, baseline []cell) row {
	r := row{Workload: w}
	engines := []engine{peers.engine(b, w.Lines), policyEngine(b, w.Lines), rexEngine(b, w.Lines), goEngine(b, w.Lines)}
	count := len(w.Traffic) * payloadsPerKind
	for i, size := range frameSizes {
		c := baseline[i]
		for n := range count {
			payload := w.Traffic[n%len(w.Traffic)](rng, size-headers)
			var want bool
			for e, sum := range []*cost{&c.hyperscan, &c.kernel, &c.rex, &c.regexp} {
				took, matched := measure(engines[e], payload)
				if e == 0 {
					want = matched
				} else if matched != want {
					b.Fatalf("%s: engine %d and Hyperscan differ on %q", w.Name, e, payload)
				}
				*sum = sum.plus(cost{took.alone / float64(count), took.together / float64(count)})
			}
		}
		r.cells = append(r.cells, c)
	}
	return r
}

func bestTime(work func()) time.Duration {
	least := time.Duration(math.MaxInt64)
	for range turns {
		start := time.Now()
		work()
		least = min(least, time.Since(start))
	}
	return least
}

// BenchmarkPatterns prints tables in Markdown, and draws the charts. It takes its own samples: use -benchtime 1x.
func BenchmarkPatterns(b *testing.B) {
	testbed.NeedRoot(b)
	rng, peers := testbed.Rand(b), newHyperscans(b)
	empty, noRegex := emptyEngine(b), policyEngine(b, nil)
	baseline := make([]cell, len(frameSizes))
	for i, size := range frameSizes {
		payload := regextest.Noise(rng, size-headers)
		baseline[i].empty, _ = measure(empty, payload)
		baseline[i].noRegex, _ = measure(noRegex, payload)
	}
	var rows []row
	for _, w := range regextest.Workloads(rng) {
		rows = append(rows, measureWorkload(b, rng, w, peers, baseline))
	}
	printTables(rows)

	lines := regextest.RandomSignatures(rng, 1000)
	printCompileTimes(len(lines), bestTime(func() {
		db, err := rex.Compile(lines...)
		must(b, err)
		db.Match(nil) // the first scan finishes the tables of user space
	}), bestTime(func() { must(b, peers[0].Compile(lines...)) }))

	if *chartFolder != "" {
		drawCharts(b, testbed.Root(b, *chartFolder), rows)
	}
}
