// Package watch samples, for the guard, the packets that a policy passes or that only a shared limit drops.
//
// It takes one packet in an interval that the reader sets at each tick, so a packet that is not taken costs no clock.
// Between ticks the kernel doubles the interval whenever it has taken its share. So a sudden flood cannot swamp the reader,
// and sampling dies away if there is none.
package watch

import (
	"hash/crc32"
	"sync/atomic"
	"time"
)

// The reader gets about Rate samples a second, of at most Snapshot bytes, and calls Pace.Tick every Tick.
const (
	Rate     = 3000
	Snapshot = 2000
	Tick     = 100 * time.Millisecond
)

const (
	// After mostTaken samples since a tick, the interval doubles with each further takenPerDoubling.
	mostTaken        = 2 * Rate * int32(Tick/time.Millisecond) / 1000
	takenPerDoubling = mostTaken / 8
	// Past this interval, no packet is taken.
	longestInterval = 1 << 30
	// step is 2^32 over the golden ratio, whose multiples are spread more evenly than random numbers.
	step = 0x9e3779b9
)

// A Sample is one packet.
type Sample struct {
	// At is on the reader's clock.
	At         time.Duration
	Frame      []byte
	WireLength int
	// Weight is the number of packets that it stands for.
	Weight uint32
	Route  RouteID
}

// A RouteID stands for the name of a route. It is 0 for none.
type RouteID uint32

// RouteIDOf leaves the lowest bit clear.
func RouteIDOf(name string) RouteID { return RouteID(crc32.ChecksumIEEE([]byte(name)) &^ 1) }

// A Pace is shared by the sampler and its reader. An interval of 0 takes no packet.
type Pace struct{ interval, taken uint64 }

// Tick sets the interval, given how many packets the samples since the last tick stood for, and over what time.
func (p *Pace) Tick(packets uint64, elapsed time.Duration) {
	was := min(atomic.LoadUint64(&p.interval), longestInterval)
	wanted := uint64(float64(packets)/max(elapsed, Tick).Seconds()/Rate + 0.75)
	// So few samples may mean that the interval is far too long, but not by how much.
	atomic.StoreUint64(&p.interval, min(max(wanted, was/16, 1), longestInterval))
	atomic.StoreUint64(&p.taken, 0)
}

// Start takes every packet, until that is too many. Stop takes none.
func (p *Pace) Start() {
	atomic.StoreUint64(&p.taken, 0)
	atomic.StoreUint64(&p.interval, 1)
}

// Stop is the opposite of Start.
func (p *Pace) Stop() { atomic.StoreUint64(&p.interval, 0) }

// A Sampler chooses packets in user space, as the kernel does.
type Sampler struct {
	Pace
	phase uint32
}

// Take returns the weight of the next packet, or 0 if it is not taken.
func (s *Sampler) Take() (weight uint32) {
	interval := s.interval
	if s.phase += step; interval-1 >= longestInterval || uint64(s.phase)*interval>>32 != 0 {
		return 0
	}
	if s.taken++; s.taken > uint64(mostTaken) {
		s.interval, s.taken = 2*interval, uint64(mostTaken-takenPerDoubling)
	}
	return uint32(interval)
}
