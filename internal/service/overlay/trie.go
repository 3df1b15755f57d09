package overlay

import (
	"crypto/sha256"
	"encoding/binary"
	"math"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/cilium/ebpf"

	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/service"
)

// noPreallocation is BPF_F_NO_PREALLOC, which tries require.
const noPreallocation = 1

// TrieMap holds the entries of all sets. A change to Key, ID or Flag needs a new version.
var TrieMap = &service.Map{
	Spec: ebpf.MapSpec{
		Name: "baleen_added", Type: ebpf.LPMTrie, KeySize: uint32(unsafe.Sizeof(Key{})), ValueSize: 8, Flags: noPreallocation,
		MaxEntries: 2*MaxEntries + 1, // new entries go in before old ones go out
	},
	Lifetime: service.PerNamespace, Pin: "added", Version: 1,
}

// An ID stands for a set's name.
type ID [2]uint32

// IDOf returns the ID of a set.
func IDOf(set string) ID {
	sum := sha256.Sum256([]byte(set))
	return ID{binary.BigEndian.Uint32(sum[:]), binary.BigEndian.Uint32(sum[4:])}
}

// firstFlag is the lowest ir.Flag that belongs to sets. All those above it do too.
const firstFlag = 1

// Flag is the ir.Flag that is up while the set has entries. Sets may share one, at the cost of needless lookups.
func (id ID) Flag() uint32 { return firstFlag + id[0]%(ir.Flags-firstFlag) }

// WriteFlags raises the flags of the sets that have entries, and lowers those of the others, in the mapped value of
// service.FlagsMap. It touches no other flag, and one that stays up is never down for a moment.
func (e Entries) WriteFlags(flags []uint32) {
	var want [ir.Flags]uint32
	for i, entry := range e {
		if i == 0 || entry.Set != e[i-1].Set {
			want[IDOf(entry.Set).Flag()] = 1
		}
	}
	for i := firstFlag; i < ir.Flags; i++ {
		atomic.StoreUint32(&flags[i], want[i])
	}
}

// A Key is a key of the trie. Its value is the time, in nanoseconds since boot, at which its addresses leave the set.
type Key struct {
	Bits    uint32 // of the fields below
	Set     ID
	Version uint32 // of IP
	Address [16]byte
}

const (
	fixedBits = 8 * uint32(unsafe.Offsetof(Key{}.Address)-unsafe.Offsetof(Key{}.Set))
	never     = math.MaxUint64
)

// Trie returns what the trie must hold, given one moment on both clocks. A lookup finds only the longest prefix,
// so each gets the latest expiry of those that cover it.
func (e Entries) Trie(now time.Time, sinceBoot time.Duration) map[Key]uint64 {
	type cover struct {
		Entry
		until uint64
	}
	trie := make(map[Key]uint64, len(e))
	var covers []cover
	var id ID
	for i, entry := range e {
		if i == 0 || entry.Set != e[i-1].Set {
			id, covers = IDOf(entry.Set), nil
		}
		until := uint64(never)
		if !entry.Expires.IsZero() {
			until = uint64(sinceBoot) + uint64(max(entry.Expires.Sub(now), 0))
		}
		for len(covers) > 0 && !covers[len(covers)-1].Prefix.Contains(entry.Prefix.Addr()) {
			covers = covers[:len(covers)-1]
		}
		if len(covers) > 0 {
			until = max(until, covers[len(covers)-1].until)
		}
		covers = append(covers, cover{entry, until})

		key := Key{Bits: fixedBits + uint32(entry.Prefix.Bits()), Set: id, Version: 4}
		if entry.Prefix.Addr().Is6() {
			key.Version = 6
		}
		copy(key.Address[:], entry.Prefix.Addr().AsSlice())
		trie[key] = until
	}
	return trie
}
