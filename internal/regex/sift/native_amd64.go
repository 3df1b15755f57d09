//go:build !purego

package sift

import (
	"golang.org/x/sys/cpu"

	"github.com/baleen-xdp/baleen/internal/regex/prefilter"
)

var hasAVX2 = cpu.X86.HasAVX2 && cpu.X86.HasBMI1 && cpu.X86.HasBMI2

func probeNative(f *prefilter.Filter, data []byte, probes int) uint64 {
	_ = data[(probes-1)*f.Stride+3]
	return probeBMI2(&f.Marks[0], &data[0], probes, f.Stride, f.Mask(), f.Multiplier, f.MarkShift)
}

// next returns the first block of windows in [from, to) that has hits, or else the last, and a bit for each hit.
func (w *windows) next(data []byte, from, to int) (block int, hits uint32) {
	_, _ = data[to-vector], data[to+w.width-2]
	switch w.width {
	case 2:
		return nibbles2AVX2(&w.nibbles, &data[0], from, to)
	case 3:
		return nibbles3AVX2(&w.nibbles, &data[0], from, to)
	}
	return nibbles4AVX2(&w.nibbles, &data[0], from, to)
}
