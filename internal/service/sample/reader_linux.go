package sample

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/ringbuf"

	"github.com/baleen-xdp/baleen/internal/packet"
	"github.com/baleen-xdp/baleen/internal/service/sample/bytecode"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// Maps are those of a namespace's filters. Tests and Scratch are nil if no filter there can test.
type Maps struct{ Flags, Slots, Rings, Seen, Tests, Scratch *ebpf.Map }

// A Source is the filters that a reader samples.
type Source struct {
	Maps
	// Labels returns those of the policies in force. It is called again when a sample has a new one.
	Labels func() ([]verdict.Label, error)
	// Check is called now and then, on another goroutine. An error ends the reading.
	Check func() error
}

// A reader is one call of Read.
type reader struct {
	Source
	request Request
	lease   *lease
	ring    *ringbuf.Reader
	labels  map[uint64]verdict.Label
	frame   []byte
	unnamed uint64
}

// Read samples until the context ends or the sink fails, and then hands over what is still in the ring.
func Read(ctx context.Context, source Source, request Request, sink Sink) (Totals, error) {
	if err := request.Check(); err != nil {
		return Totals{}, err
	}
	r := &reader{Source: source, request: request, labels: map[uint64]verdict.Label{}}
	if err := r.learnLabels(); err != nil {
		return Totals{}, err
	}
	ring, err := ebpf.NewMap(ringSpec(ringSize(request)))
	if err != nil {
		return Totals{}, fmt.Errorf("making a ring buffer: %w", err)
	}
	defer release(ring)
	if r.ring, err = ringbuf.NewReader(ring); err != nil {
		return Totals{}, fmt.Errorf("mapping the ring buffer: %w", err)
	}
	defer release(r.ring)
	if r.lease, err = takeLease(source.Maps); err != nil {
		return Totals{}, err
	}
	defer r.lease.unmap()
	defer r.lease.giveUp()
	if err := r.start(ring); err != nil {
		return Totals{}, fmt.Errorf("starting to sample: %w", err)
	}

	ctx, cancel := context.WithCancel(ctx)
	var totals Totals
	ended := make(chan error)
	go func() {
		var err error
		totals, err = r.hold(ctx)
		ended <- errors.Join(err, r.ring.Flush())
	}()
	err = r.drain(sink)
	cancel()
	err = errors.Join(err, <-ended)
	totals.Lost += r.unnamed
	return totals, err
}

func release(descriptor io.Closer) { _ = descriptor.Close() }

// ringSize holds, within bounds, the largest burst of full-size Ethernet frames that the rate allows.
func ringSize(r Request) int {
	const least, most = 1 << 20, 64 << 20
	room := roomSizes[0]
	if r.Snapshot > int(room) {
		room = roomSizes[1]
	}
	size := least
	for size < most && size/int(2*(room+headerSize)) < r.Rate {
		size *= 2
	}
	return size
}

// start sets the ring first, which waits for any program that still serves the slot's last reader.
func (r *reader) start(ring *ebpf.Map) error {
	l := r.lease
	if err := r.Rings.Put(l.number, ring); err != nil {
		return err
	}
	if err := r.removeTest(); err != nil { // of a reader that was killed
		return err
	}
	l.slot.terms, l.slot.due, l.slot.lost = newTerms(r.request), 0, 0
	if err := r.addTest(); err != nil {
		return err
	}
	if err := r.Seen.Put(l.number, make([]uint64, ebpf.MustPossibleCPU())); err != nil {
		return err
	}
	l.turn(1)
	return nil
}

func (r *reader) canTest() bool { return r.Tests != nil && r.Scratch != nil }

func (r *reader) addTest() error {
	if r.request.Test == nil || !r.canTest() {
		return nil
	}
	r.lease.slot.verdicts |= testedBit
	program := bytecode.ProgramSpec()
	program.Contents = []ebpf.MapKV{{Key: uint32(0), Value: r.request.Test.Bytes()}}
	for outer, spec := range map[*ebpf.Map]*ebpf.MapSpec{r.Tests: program, r.Scratch: bytecode.ScratchSpec()} {
		inner, err := ebpf.NewMap(spec)
		if err != nil {
			return err
		}
		err = outer.Put(r.lease.number, inner)
		if release(inner); err != nil {
			return err
		}
	}
	return nil
}

// removeTest frees the memory of the slot's test, if it has one.
func (r *reader) removeTest() error {
	if r.lease.slot.verdicts&testedBit == 0 || !r.canTest() {
		return nil
	}
	for _, outer := range []*ebpf.Map{r.Tests, r.Scratch} {
		if err := outer.Delete(r.lease.number); err != nil && !errors.Is(err, ebpf.ErrKeyNotExist) {
			return err
		}
	}
	r.lease.slot.verdicts &^= testedBit
	return nil
}

var errEvicted = errors.New("the process was stopped for a while, and another reader has taken its place")

// hold renews the lease until the reading ends, and then turns the slot off.
func (r *reader) hold(ctx context.Context) (Totals, error) {
	ticker := time.NewTicker(renewalEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
		if !r.lease.extend() {
			return Totals{}, errEvicted
		}
		if err := r.Check(); err != nil || ctx.Err() != nil {
			totals, stopErr := r.stop()
			return totals, errors.Join(err, stopErr)
		}
		r.lease.turn(1)
	}
}

func (r *reader) stop() (Totals, error) {
	r.lease.turn(0)
	var seen []uint64
	err := errors.Join(r.Rings.Delete(r.lease.number), r.removeTest(), r.Seen.Lookup(r.lease.number, &seen))
	totals := Totals{Lost: atomic.LoadUint64(&r.lease.slot.lost)}
	for _, count := range seen {
		totals.Seen += count
	}
	return totals, err
}

func (r *reader) drain(sink Sink) error {
	var record ringbuf.Record
	for first := true; ; first = false {
		if first || r.ring.AvailableBytes() == 0 {
			if err := sink.Idle(); err != nil {
				return err
			}
		}
		if err := r.ring.ReadInto(&record); errors.Is(err, ringbuf.ErrFlushed) {
			return nil
		} else if err != nil {
			return fmt.Errorf("reading samples: %w", err)
		}
		if err := r.deliver(record.RawSample, sink); err != nil {
			return err
		}
	}
}

func (r *reader) deliver(record []byte, sink Sink) error {
	var h header
	copy(unsafe.Slice((*byte)(unsafe.Pointer(&h)), headerSize), record)
	data := record[headerSize:][:h.captured]
	label, labelErr := r.label(h.label)
	route, routeErr := r.label(h.route)
	if err := errors.Join(labelErr, routeErr); err != nil {
		return err
	}
	if label.Verdict == "" || route.Verdict == "" {
		r.unnamed++
		return nil
	}
	label.Route = route.Route
	if !r.request.Holds(label) { // another name has the same hash
		return nil
	}
	p := Packet{label, time.Now().Add(time.Duration(h.time) - monotonicNow()), data, int(h.length), 1 << h.halvings}
	if h.tagType != 0 {
		const tagAt = packet.EtherTypeAt
		p.WireLength += packet.VLANSize
		if len(data) >= tagAt {
			r.frame = append(r.frame[:0], data[:tagAt]...)
			r.frame = binary.NativeEndian.AppendUint16(binary.NativeEndian.AppendUint16(r.frame, h.tagType), h.tag)
			r.frame = append(r.frame, data[tagAt:]...)
			p.Frame = r.frame[:min(len(r.frame), r.request.Snapshot)]
		}
	}
	return sink.Take(p)
}

// label returns the zero label for a rule of a policy that came and went while the sample was in the ring.
func (r *reader) label(id uint64) (verdict.Label, error) {
	if _, known := r.labels[id]; !known {
		r.labels[id] = verdict.Label{}
		if err := r.learnLabels(); err != nil {
			return verdict.Label{}, err
		}
	}
	return r.labels[id], nil
}

func (r *reader) learnLabels() error {
	labels, err := r.Labels()
	for _, label := range labels {
		r.labels[labelID(label)] = label
	}
	return err
}
