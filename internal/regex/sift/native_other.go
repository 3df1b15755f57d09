//go:build !amd64 || purego

package sift

import "github.com/baleen-xdp/baleen/internal/regex/prefilter"

const hasAVX2 = false

func probeNative(f *prefilter.Filter, data []byte, probes int) uint64 {
	return probePortable(f, data, probes)
}

func (*windows) next([]byte, int, int) (int, uint32) { panic("sift: windows need AVX2") }
