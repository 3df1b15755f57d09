package stream

import (
	"runtime"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// Cores returns those that this process may use.
func Cores(tb testing.TB) (cores []int) {
	var allowed unix.CPUSet
	must(tb, unix.SchedGetaffinity(0, &allowed))
	for core := 0; len(cores) < allowed.Count(); core++ {
		if allowed.IsSet(core) {
			cores = append(cores, core)
		}
	}
	return cores
}

// Together runs each timer of a Stream on its own core, all at once, and gives the time of a frame on one core.
// A turn should last a tenth of a second or more.
//
// The timers' own times would mislead: the kernel starts test runs one after the other, milliseconds apart, and a core
// that runs while the other is held up meets no contention. So it counts the frames of all, in short spans, and takes the best span.
func Together(tb testing.TB, cores []int, timers ...Timer) Timer {
	const span = 15 * time.Millisecond
	fed := func() (frames uint64) {
		for _, timer := range timers {
			frames += timer.Fed()
		}
		return frames
	}
	return Timer{Run: func(frames int) float64 {
		done, best := make(chan struct{}), 0.0
		var group sync.WaitGroup
		for i, timer := range timers {
			group.Go(func() {
				pin(tb, cores[i])
				timer.Run(frames)
			})
		}
		go func() {
			group.Wait()
			close(done)
		}()
		for running := true; running; {
			start, before := time.Now(), fed()
			select {
			case <-done:
				running = false
			case <-time.After(span):
			}
			count := fed() - before
			best = max(best, float64(count)/float64(max(time.Since(start), span)))
		}
		return float64(len(timers)) / best
	}}
}

// pin keeps a goroutine to one core. Its thread ends with it.
func pin(tb testing.TB, core int) {
	runtime.LockOSThread()
	var only unix.CPUSet
	only.Set(core)
	if err := unix.SchedSetaffinity(0, &only); err != nil {
		tb.Error(err)
	}
}
