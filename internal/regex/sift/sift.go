// Package sift runs a prefilter in user space, with the vector instructions of the processor if it has them.
//
// A prefilter with few factors is run as a search for one short window of each, 32 places at a time (nibbles.go).
// Any other is probed as the plan says, 64 probes to a branch.
package sift

//go:generate go run -C gen . -out ../kernels_amd64.s -stubs ../kernels_amd64.go -pkg sift

import (
	"encoding/binary"
	"math/bits"

	"github.com/baleen-xdp/baleen/internal/regex/prefilter"
)

// A Sink is told where a factor may begin, and reports whether to go on.
type Sink interface {
	Hit(factor uint32, at int) bool
}

// A Sieve finds the factors of one prefilter. It is safe for concurrent use.
type Sieve struct {
	filter    *prefilter.Filter
	native    bool
	perStride int      // divides what is left of a block by the stride, in units of 2^-16
	windows   *windows // nil if probing is quicker
}

// New prepares a prefilter, given what each of its factors holds. If portable, the sieve uses no assembly.
func New(filter *prefilter.Filter, factorOf func(number uint32) prefilter.Factor, portable bool) Sieve {
	s := Sieve{filter: filter, native: hasAVX2 && !portable, perStride: 1<<16/filter.Stride + 1}
	if s.native {
		s.windows = newWindows(filter, factorOf)
	}
	return s
}

// Sift tells sink of every factor in data that begins at an offset in [from, to), and of some false alarms
// in that range, in no fixed order. It reports whether it came to the end.
func (s *Sieve) Sift(data []byte, from, to int, sink Sink) bool {
	if s.windows != nil && len(data)-from >= s.windows.width-1+vector {
		return s.windows.sift(data, from, to, sink)
	}
	f := s.filter
	// Both are offsets at which a gram ends.
	end, last := from+f.Span(), min(to-1+f.Span(), len(data))
	for ; end < 4 && end <= last; end += f.Stride {
		if gram := uint32(wordBefore(data, end)>>32) & f.Mask(); f.Marked(gram) && !s.tryBucket(gram, data, end, to, sink) {
			return false
		}
	}
	for ; end <= last; end += 64 * f.Stride {
		probes := 64
		if last-end < 63*f.Stride {
			probes = (last-end)*s.perStride>>16 + 1
		}
		var marked uint64
		if s.native {
			marked = probeNative(f, data[end-4:], probes)
		} else {
			marked = probePortable(f, data[end-4:], probes)
		}
		for ; marked != 0; marked &= marked - 1 {
			at := end + f.Stride*bits.TrailingZeros64(marked)
			if !s.tryBucket(binary.LittleEndian.Uint32(data[at-4:at])&f.Mask(), data, at, to, sink) {
				return false
			}
		}
	}
	return true
}

// probePortable returns a bit for each probe whose gram is marked. The first reads the first four bytes of data.
func probePortable(f *prefilter.Filter, data []byte, probes int) (marked uint64) {
	marks, mask, multiplier, shift, stride := f.Marks, f.Mask(), f.Multiplier, f.MarkShift&31, f.Stride
	for at := (probes - 1) * stride; at >= 0; at -= stride {
		i := binary.LittleEndian.Uint32(data[at:at+4]) & mask * multiplier >> shift
		marked = marked<<1 | marks[i/64]>>(i%64)&1
	}
	return marked
}

func (s *Sieve) tryBucket(gram uint32, data []byte, end, to int, sink Sink) bool {
	entries := s.filter.Bucket(gram)
	for i := range entries {
		e := &entries[i]
		checkEnd := end - int(e.CheckBack) + prefilter.CheckSize
		if e.Gram != gram || checkEnd > len(data) || wordBefore(data, checkEnd)&e.Mask != e.Value {
			continue
		}
		if at := end - int(e.FactorBack); at < to && !sink.Hit(e.Factor, at) {
			return false
		}
	}
	return true
}

// wordBefore reads the eight bytes that end at end, with zeros for any before the data.
func wordBefore(data []byte, end int) (word uint64) {
	if end >= 8 {
		return binary.LittleEndian.Uint64(data[end-8 : end])
	}
	for _, b := range data[:end] {
		word = word>>8 | uint64(b)<<56
	}
	return word
}
