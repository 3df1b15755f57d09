package stream

import (
	"encoding/binary"
	"unsafe"

	"golang.org/x/sys/unix"
)

func (t Timer) turn(frames int) Cost {
	count := func(event uint64) func() float64 { return startCounter(t.Process, unix.PERF_TYPE_HARDWARE, event) }
	instructions := count(unix.PERF_COUNT_HW_INSTRUCTIONS)
	branchMisses := count(unix.PERF_COUNT_HW_BRANCH_MISSES)
	cacheMisses := count(unix.PERF_COUNT_HW_CACHE_MISSES)
	nanoseconds, n := t.Run(frames), float64(frames)
	return Cost{nanoseconds, instructions() / n, branchMisses() / n, cacheMisses() / n}
}

// startCounter counts a process's events, in the kernel too, until stop. The count is 0 if the machine does not offer it.
func startCounter(process int, kind uint32, event uint64) (stop func() float64) {
	// A pinned counter either runs all the time or cannot be read, so no count needs scaling.
	attr := unix.PerfEventAttr{Type: kind, Config: event, Bits: unix.PerfBitPinned, Size: uint32(unsafe.Sizeof(unix.PerfEventAttr{}))}
	fd, err := unix.PerfEventOpen(&attr, process, -1, -1, unix.PERF_FLAG_FD_CLOEXEC)
	if err != nil {
		return func() float64 { return 0 }
	}
	return func() float64 {
		var count [8]byte
		_, _ = unix.Read(fd, count[:])
		_ = unix.Close(fd)
		return float64(binary.NativeEndian.Uint64(count[:]))
	}
}
