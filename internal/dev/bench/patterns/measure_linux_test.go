// Package patterns measures the regex engines beside Hyperscan and Go's regexp. It holds only a benchmark.
package patterns

import (
	"flag"
	"math"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/baleen-xdp/baleen/internal/dev/bench/stream"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/regex/regextest"
	"github.com/baleen-xdp/baleen/rex"
)

var chartFolder = flag.String("charts", "", "write SVG charts into this `folder`, relative to the repository")

var frameSizes = []int{64, 128, 256, 512, 1024, 1500}

const (
	// A stream is too long for a branch predictor to learn.
	streamBytes, fewestFrames = 1 << 20, 2048
	// The engines take turns of about this length. The fastest turn of each counts, since other work only adds time.
	turn  = 5 * time.Millisecond
	turns = 5
	// On all cores, test runs take longer turns, as stream.Together asks.
	sharedTurns, longer = 2, 20
	// The verdicts on so many frames of each stream are compared with Hyperscan's.
	compared = 20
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
	// The processor's counts for the kernel's program beyond an empty one, and for Hyperscan's scan.
	kernelCounts, hyperscanCounts stream.Cost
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

// paced gives a timer turns of about one length, whatever its speed.
func paced(timer stream.Timer) stream.Timer {
	const warm = 200
	ns := timer.Run(1)
	if warm*ns < float64(turn) {
		ns = timer.Run(warm)
	}
	timer.Frames = int(float64(turn)/max(ns, 1)) + 1
	return timer
}

// A result is an engine's cost on a stream.
type result struct {
	whole, empty cost
	net          stream.Cost
}

func (r result) scan() cost {
	return cost{r.whole.alone - r.empty.alone, r.whole.together - r.empty.alone}
}

// atOnce times a turn of so many frames on each core.
func atOnce(tb testing.TB, each []stream.Timer, frames int) stream.Timer {
	if each[0].Fed != nil {
		all := stream.Together(tb, stream.Cores(tb), each...)
		all.Frames = longer * frames
		return all
	}
	return stream.Timer{Run: func(int) float64 {
		times := make([]float64, len(each))
		onCores(len(each), func(core int) { times[core] = each[core].Run(frames) })
		return mean(times)
	}}
}

// race has the engines take turns on one core, and then on each of so many at once.
func race(tb testing.TB, s *stream.Stream, cores int, engines ...engine) []result {
	var alone, together []stream.Timer
	for _, e := range engines {
		whole, empty := e.timers(0, s)
		each := []stream.Timer{whole}
		for core := 1; core < cores; core++ {
			other, _ := e.timers(core, s)
			each = append(each, other)
		}
		whole = paced(whole)
		alone = append(alone, whole, paced(empty))
		together = append(together, atOnce(tb, each, whole.Frames))
	}
	costs := stream.Race(turns, 1, alone...)
	var shared []stream.Cost
	if cores > 1 {
		shared = stream.Race(sharedTurns, 1, together...)
	}
	results := make([]result, len(engines))
	for i := range results {
		whole, empty := costs[2*i], costs[2*i+1]
		results[i] = result{cost{whole.Nanoseconds, whole.Nanoseconds}, cost{empty.Nanoseconds, empty.Nanoseconds}, whole.Minus(empty)}
		if cores > 1 {
			results[i].whole.together = shared[i].Nanoseconds
		}
	}
	return results
}

// compare fails unless each engine gives the peer's verdicts.
func compare(tb testing.TB, frames [][]byte, peer engine, engines ...engine) {
	for _, frame := range frames {
		want := peer.match(frame)
		for i, e := range engines {
			if e.match(frame) != want {
				tb.Fatalf("engine %d and Hyperscan differ on %q", i, frame[headers:])
			}
		}
	}
}

func mean(values []float64) (sum float64) {
	for _, value := range values {
		sum += value
	}
	return sum / float64(len(values))
}

func measureWorkload(b *testing.B, rng *rand.Rand, w regextest.Workload, peers hyperscans, noRegex engine) row {
	r := row{Workload: w}
	peer, kernel, library, standard := peers.engine(b, w.Lines), policyEngine(b, w.Lines), rexEngine(b, w.Lines), goEngine(b, w.Lines)
	for _, size := range frameSizes {
		frames := make([][]byte, max(streamBytes/size, fewestFrames))
		for i := range frames {
			frames[i] = frameOf(w.Traffic[rng.IntN(len(w.Traffic))](rng, size-headers))
		}
		compare(b, frames[:compared], peer, kernel, library, standard)
		s := stream.New(b, frames)
		took := race(b, s, len(peers), noRegex, kernel, peer, library, standard)
		s.Close()
		r.cells = append(r.cells, cell{
			empty: took[1].empty, noRegex: took[0].whole, kernel: took[1].whole,
			hyperscan: took[2].scan(), rex: took[3].scan(), regexp: took[4].scan(),
			kernelCounts: took[1].net, hyperscanCounts: took[2].net,
		})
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
	rng, peers, noRegex := testbed.Rand(b), newHyperscans(b), policyEngine(b, nil)
	var rows []row
	for _, w := range regextest.Workloads(rng) {
		rows = append(rows, measureWorkload(b, rng, w, peers, noRegex))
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
