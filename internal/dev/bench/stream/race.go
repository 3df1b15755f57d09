// Package stream times programs on frames that vary, as those of a flood do.
// One frame repeated would flatter them: the processor learns its branches, and keeps its parts of the tables in the cache.
package stream

import (
	"cmp"
	"fmt"
	"runtime"
	"testing"
)

// A Cost is the mean for a frame. The counts are 0 on a machine that hides the processor's counters, as many virtual ones do.
type Cost struct {
	Nanoseconds                             float64
	Instructions, BranchMisses, CacheMisses float64
}

// Plus is the cost of doing both.
func (c Cost) Plus(d Cost) Cost { return c.add(d, 1) }

// Minus is the cost beyond d.
func (c Cost) Minus(d Cost) Cost { return c.add(d, -1) }

func (c Cost) add(d Cost, times float64) Cost {
	return Cost{
		c.Nanoseconds + times*d.Nanoseconds, c.Instructions + times*d.Instructions,
		c.BranchMisses + times*d.BranchMisses, c.CacheMisses + times*d.CacheMisses,
	}
}

// Counted reports whether the cost has counts.
func (c Cost) Counted() bool { return c.Instructions != 0 }

func (c Cost) String() string {
	if !c.Counted() {
		return fmt.Sprintf("%.0f ns", c.Nanoseconds)
	}
	return fmt.Sprintf("%.0f ns, %.0f instructions, %.2f mispredicted branches, %.2f cache misses",
		c.Nanoseconds, c.Instructions, c.BranchMisses, c.CacheMisses)
}

// Report makes the cost the benchmark's result.
func (c Cost) Report(b *testing.B) {
	b.ReportMetric(c.Nanoseconds, "ns/op")
	if c.Counted() {
		b.ReportMetric(c.Instructions, "instructions/op")
		b.ReportMetric(c.BranchMisses, "branch-misses/op")
		b.ReportMetric(c.CacheMisses, "cache-misses/op")
	}
}

// A Timer does some work on each frame of a stream, and starts over at the end.
type Timer struct {
	// Run takes the next frames, and returns the mean nanoseconds of one.
	Run func(frames int) float64
	// Process does the work. It is 0 for the thread that calls Run.
	Process int
	// Fed counts the frames so far, even during Run. Only the timers of a Stream have it.
	Fed func() uint64
	// Frames, unless 0, is the length of this timer's turns in a race.
	Frames int
}

// Race gives the timers turns of so many frames, so that a change in the machine's speed touches all alike.
// It returns the fastest turn of each, since other work only adds time.
func Race(rounds, frames int, timers ...Timer) []Cost {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	best := make([]Cost, len(timers))
	for round := range rounds {
		for i, timer := range timers {
			if cost := timer.turn(cmp.Or(timer.Frames, frames)); round == 0 || cost.Nanoseconds < best[i].Nanoseconds {
				best[i] = cost
			}
		}
	}
	return best
}
