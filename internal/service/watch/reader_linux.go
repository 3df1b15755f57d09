package watch

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/ringbuf"
	"golang.org/x/sys/unix"
)

// A Reader takes the samples of a namespace's filters. There can be only one at a time. Its clock is CLOCK_MONOTONIC.
type Reader struct {
	*Pace
	mapped []byte
	array  *ebpf.Map
	ring   *ringbuf.Reader
	record ringbuf.Record
}

// NewReader starts the sampling. It keeps neither map's descriptor.
func NewReader(pace, ring *ebpf.Map) (_ *Reader, err error) {
	r := &Reader{}
	if r.mapped, err = unix.Mmap(pace.FD(), 0, int(pace.ValueSize()), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED); err == nil {
		r.Pace = (*Pace)(unsafe.Pointer(&r.mapped[0]))
		r.array, err = ring.Clone()
	}
	if err == nil {
		r.ring, err = ringbuf.NewReader(r.array)
	}
	if err == nil {
		r.ring.SetDeadline(time.Now())
		_, err = r.Read() // what was taken for a reader that has died
	}
	if err != nil {
		r.Close()
		return nil, fmt.Errorf("starting to sample: %w", err)
	}
	r.Start()
	return r, nil
}

// Read returns the samples that wait.
func (r *Reader) Read() (samples []Sample, err error) {
	for {
		if err := r.ring.ReadInto(&r.record); errors.Is(err, os.ErrDeadlineExceeded) {
			return samples, nil
		} else if err != nil {
			return samples, err
		}
		var h header
		copy(unsafe.Slice((*byte)(unsafe.Pointer(&h)), headerSize), r.record.RawSample)
		frame := slices.Clone(r.record.RawSample[headerSize:][:h.captured])
		samples = append(samples, Sample{time.Duration(h.time), frame, int(h.length), h.weight, RouteID(h.route)})
	}
}

// Close ends the sampling.
func (r *Reader) Close() {
	if r.Pace != nil {
		r.Stop()
		_ = unix.Munmap(r.mapped) // fails only for what is not mapped
	}
	if r.ring != nil {
		_ = r.ring.Close() // nothing is buffered
	}
	_ = r.array.Close()
}
