package intake

import (
	"hash/maphash"
	"slices"
	"time"

	"github.com/baleen-xdp/baleen/internal/capture"
	"github.com/baleen-xdp/baleen/internal/packet"
)

const (
	// maxDelay is how long a packet may take from one device or hook to the next. Senders wait longer before they try again.
	maxDelay = 50 * time.Millisecond
	// remembered is how many different packets may come between a packet and its copy.
	remembered = 4096
	// maxPlaces is how many places are told apart for the same bytes. At any more, each packet counts.
	maxPlaces = 8
	// maxStack is how many devices a packet may pass: a card, a bond, a VLAN and a bridge.
	maxStack = 4
	// snappedKeySize is how much is compared of packets that are cut short, since a VLAN tag moves the cut.
	snappedKeySize = 40
)

// repeats finds the packets that a host captured at several places on their way in, such as a card and its bridge.
//
// A flood may be of identical packets, so equal bytes are no proof. But each place sees a packet only once.
// So of equal packets, as many count as the busiest place has seen.
type repeats struct {
	// recent becomes older when it is full.
	recent, older map[uint64]sightings
	hash          maphash.Hash
	// LINUX_SLL names no places. These count its sets of equal packets, but for those too large to be copies of one.
	sets, repeatedSets int64
}

// sightings are those of equal packets, with no long pause between them.
type sightings struct {
	latest   time.Time
	original int64 // the number of the latest that counted
	places   [maxPlaces]uint32
	counts   [maxPlaces]uint32
}

// original returns the number of the packet that p is a copy of, or 0.
func (r *repeats) original(p *Packet) (number int64) {
	link := p.Captured.Link
	if p.Frame.Place == 0 && (link != capture.LinuxSLL || p.Frame.Loopback) {
		return 0
	}
	key := r.key(p.Frame)
	seen, known := r.recent[key]
	if !known {
		seen = r.older[key]
		r.makeRoom()
	}
	if p.Captured.Time.Sub(seen.latest).Abs() > maxDelay {
		seen = sightings{}
	}
	seen.latest = p.Captured.Time
	if seen.add(p.Frame.Place) {
		seen.original = p.Number
	} else {
		number = seen.original
	}
	r.recent[key] = seen
	if link == capture.LinuxSLL {
		r.countSet(seen.counts[0])
	}
	return number
}

// key leaves out what changes from one device to the next: VLAN tags, and the padding of a short frame.
func (r *repeats) key(frame *capture.Frame) uint64 {
	etherType, network := packet.Untagged(frame.Data)
	network = packet.Unpadded(etherType, network)
	if frame.Missing > 0 {
		network = network[:min(len(network), snappedKeySize)]
	}
	r.hash.Reset()
	if len(frame.Data) >= packet.EtherSize {
		_, _ = r.hash.Write(frame.Data[packet.EtherSourceAt:packet.EtherTypeAt])
	}
	_, _ = r.hash.Write(network)
	return r.hash.Sum64()
}

func (r *repeats) makeRoom() {
	if r.recent == nil {
		r.recent, r.older = map[uint64]sightings{}, map[uint64]sightings{}
	} else if len(r.recent) == remembered {
		r.recent, r.older = r.older, r.recent
		clear(r.recent)
	}
}

// add reports whether the packet is one more than any place has seen.
func (s *sightings) add(place uint32) (counts bool) {
	most := slices.Max(s.counts[:])
	for i := range s.places {
		if s.counts[i] == 0 || s.places[i] == place {
			s.places[i] = place
			s.counts[i]++
			return s.counts[i] > most
		}
	}
	return true
}

func (r *repeats) countSet(size uint32) {
	switch size {
	case 1:
		r.sets++
	case 2:
		r.repeatedSets++
	case maxStack + 1:
		r.sets--
		r.repeatedSets--
	}
}

func (r *repeats) mostComeTwice() bool { return 2*r.repeatedSets > r.sets }
