package dnsname

import (
	"crypto/rand"
	"math"
	"slices"
	"strings"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
)

// MemoryPerName is the most that a name takes while its Table is built.
const MemoryPerName = 32

const (
	// slotsPerName leaves so much room that most searches end in their first cache line.
	slotsPerName = 2
	// window is the most slots that a search reads. With random fingerprints, one name in 10^17 would need more.
	window = 32
	// mixer is odd, so that multiplying by it loses nothing.
	mixer = 0x9e3779b97f4a7c15
)

// A Table holds the fingerprints of the names of all the lists of a policy. Add each list, and then call Finish.
//
// A name's hash is the sum of its bytes on the wire, in lower case, each times a random key for its distance from the
// name's end. So the hash of a name extends that of its parent, and one pass from the right gives that of every suffix.
// Two given names have the same hash for at most one choice of keys in 2^57, and each table draws its own keys.
type Table struct {
	keys keys
	// slots is sorted. A fingerprint is at its home or soon after, and a free slot repeats the next one.
	slots []uint64
	homes uint64
	lists uint32

	// These describe the listed names, and so bound what is read of a packet's.
	mostLabels, longestLabel int
	hasWildcards             bool
}

type keys struct {
	list, wildcard uint64
	// byDistance is longer than a name, for the verifier, which adds the largest distance and the longest label.
	byDistance [bufferSize + maxLabel + 1]uint64
}

var lowerCase = func() (lower [256]byte) {
	for c := range lower {
		if lower[c] = byte(c); 'A' <= c && c <= 'Z' {
			lower[c] += 'a' - 'A'
		}
	}
	return lower
}()

// NewTable returns a table with no lists.
func NewTable() *Table {
	drawn := make([]keys, 1)
	_, _ = rand.Read(bpfasm.BytesOf(drawn)) // never fails
	return &Table{keys: drawn[0], mostLabels: 1, longestLabel: 1}
}

// Add takes valid names without a last dot, of which some may start with "*.", and returns the number of their list.
func (t *Table) Add(names []string) uint32 {
	t.lists++
	t.slots = slices.Grow(t.slots, len(names))
	for _, name := range names {
		hash := t.keys.list * uint64(t.lists)
		name, isWildcard := strings.CutPrefix(name, "*.")
		if isWildcard {
			hash, t.hasWildcards = hash+t.keys.wildcard, true
		}
		labels := 0
		for end := len(name); end > 0; labels++ {
			start := strings.LastIndexByte(name[:end], '.') + 1
			hash += hashLabel(&t.keys, name[start:end], len(name)-end)
			t.longestLabel, end = max(t.longestLabel, end-start), start-1
		}
		t.slots, t.mostLabels = append(t.slots, fingerprint(hash)), max(t.mostLabels, labels)
	}
	return t.lists
}

// hashLabel returns the share of a label and its length byte, after which the name has so many bytes before the root.
func hashLabel[T string | []byte](k *keys, label T, after int) uint64 {
	hash := k.byDistance[after+len(label)] * uint64(len(label))
	for i := range len(label) {
		hash += k.byDistance[after+i] * uint64(lowerCase[label[len(label)-1-i]])
	}
	return hash
}

// fingerprint is one to one. Without it, the hashes of numbered hosts would form a lattice, and could crowd together.
func fingerprint(hash uint64) uint64 {
	hash = (hash ^ hash>>32) * mixer
	return (hash ^ hash>>32) * mixer
}

func (t *Table) home(mark uint64) int { return int((mark >> 32) * t.homes >> 32) }

// Finish arranges the table for searching.
func (t *Table) Finish() {
	slices.Sort(t.slots)
	marks := slices.Compact(t.slots)
	t.homes = uint64(slotsPerName * len(marks))
	for !t.place(marks) {
		t.homes += t.homes / 2
	}
}

// place reports whether each of the sorted fingerprints found a slot in its window.
func (t *Table) place(marks []uint64) bool {
	t.slots = make([]uint64, 0, t.homes+window)
	for _, mark := range marks {
		home := t.home(mark)
		if len(t.slots) >= home+window {
			return false
		}
		for t.slots = append(t.slots, mark); len(t.slots) <= home; {
			t.slots = append(t.slots, mark)
		}
	}
	for len(t.slots) < cap(t.slots) {
		t.slots = append(t.slots, math.MaxUint64)
	}
	return true
}

func (t *Table) has(hash uint64) bool {
	mark := fingerprint(hash)
	for _, slot := range t.slots[t.home(mark):][:window] {
		if slot >= mark {
			return slot == mark
		}
	}
	return false
}

// Bytes is the size of the finished table.
func (t *Table) Bytes() int { return 8 * len(t.slots) }
