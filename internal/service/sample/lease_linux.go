package sample

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/baleen-xdp/baleen/internal/verdict"
)

const (
	// leaseTime is how long the kernel goes on sampling for a reader that was killed.
	leaseTime    = 3 * time.Second
	renewalEvery = leaseTime / 6
)

// A lease is the right to a slot. Whoever wrote the slot's time of expiry holds it, so it is taken and kept by compare-and-swap.
type lease struct {
	slots, flags []byte // mapped
	number       uint32
	slot         *slot
	until        uint64
}

func monotonicNow() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // fails only for a bad argument
	return time.Duration(now.Nano())
}

func mapValue(array *ebpf.Map) ([]byte, error) {
	return unix.Mmap(array.FD(), 0, int(array.ValueSize()), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
}

// takeLease returns a slot that is still off.
func takeLease(maps Maps) (*lease, error) {
	slots, slotsErr := mapValue(maps.Slots)
	flags, flagsErr := mapValue(maps.Flags)
	l := &lease{slots: slots, flags: flags}
	if err := errors.Join(slotsErr, flagsErr); err != nil {
		l.unmap()
		return nil, fmt.Errorf("mapping the sampler's slots: %w", err)
	}
	for l.number = range uint32(MaxReaders) {
		l.slot = (*slot)(unsafe.Pointer(&slots[l.number*uint32(slotSize)]))
		l.until = atomic.LoadUint64(&l.slot.lease)
		if l.until >= uint64(monotonicNow()) {
			continue
		}
		if l.extend() {
			l.turn(0)
			return l, nil
		}
	}
	l.unmap()
	return nil, fmt.Errorf("%d runs of `capture` and `top` are sampling already: end one", MaxReaders)
}

// extend fails if the lease ran out and another reader has taken the slot.
func (l *lease) extend() bool {
	until := uint64(monotonicNow() + leaseTime)
	if !atomic.CompareAndSwapUint64(&l.slot.lease, l.until, until) {
		return false
	}
	l.until = until
	return true
}

// turn sets the slot's byte of the flag, which the kernel clears when it finds the lease over.
func (l *lease) turn(on byte) { l.flags[4*Flag+l.number] = on }

func (l *lease) giveUp() { atomic.CompareAndSwapUint64(&l.slot.lease, l.until, 0) }

func (l *lease) unmap() {
	_, _ = unix.Munmap(l.slots), unix.Munmap(l.flags) // fail only for what was never mapped
}

func newTerms(r Request) terms {
	t := terms{cost: uint64(time.Second) / uint64(r.Rate), snapshot: uint32(r.Snapshot)}
	t.step = max(t.cost, uint64(burstTime)/(maxHalvings+1))
	for _, v := range verdict.All {
		if r.allows(v) {
			t.verdicts |= verdictBit(v)
		}
	}
	if len(r.Verdicts)+len(r.Rules) > 0 {
		t.verdicts |= t.verdicts << goesOnShift
	}
	for i, name := range r.Routes {
		t.routes[i] = nameID(name)
	}
	for i, name := range r.Rules {
		t.rules[i] = nameID(name)
	}
	return t
}
