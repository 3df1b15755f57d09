package overlay

import (
	"crypto/sha256"
	"encoding/binary"
	"math"
	"time"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/ir"
)

// TrieMap names the trie. It is pinned, so a change to Key, ID or Flag is a change of format.
const TrieMap = "baleen_added"

// An ID stands for a set's name.
type ID [2]uint32

// IDOf returns the ID of a set.
func IDOf(set string) ID {
	sum := sha256.Sum256([]byte(set))
	return ID{binary.BigEndian.Uint32(sum[:]), binary.BigEndian.Uint32(sum[4:])}
}

// FirstFlag is the lowest ir.Flag that belongs to sets. All those above it do too.
const FirstFlag = 1

// Flag is the ir.Flag that is up while the set has entries. Sets may share one, at the cost of needless lookups.
func (id ID) Flag() uint32 { return FirstFlag + id[0]%(ir.Flags-FirstFlag) }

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

// A Service answers 1 if an added entry covers an address, else 0. It takes the two words of a set's ID, and then
// the IPv4 address or the offset of the IPv6 one. Flags are down in user space, so only the kernel provides it.
type Service struct{ IP6 bool }

func (s Service) String() string {
	if s.IP6 {
		return "added6"
	}
	return "added4"
}

// Generate adds the service's function.
func (s Service) Generate(b *bpfasm.Builder) *bpfasm.Func {
	const (
		noPreallocation = 1 // BPF_F_NO_PREALLOC, which tries require
		keyAt           = -int16(unsafe.Sizeof(Key{}))
		setAt           = keyAt + int16(unsafe.Offsetof(Key{}.Set))
		versionAt       = keyAt + int16(unsafe.Offsetof(Key{}.Version))
		addressAt       = keyAt + int16(unsafe.Offsetof(Key{}.Address))
		addressSize     = int32(len(Key{}.Address))
	)
	trie := b.AddMap(&ebpf.MapSpec{
		Name: TrieMap, Type: ebpf.LPMTrie, KeySize: uint32(-keyAt), ValueSize: 8, Flags: noPreallocation,
		MaxEntries: 2*MaxEntries + 1, // new entries go in before old ones go out
	})
	f := b.Global(s.String(), bpfasm.Context, bpfasm.Scalar, bpfasm.Scalar, bpfasm.Scalar)
	no := f.NewLabel()
	f.Emit(
		asm.StoreImm(asm.RFP, keyAt, int64(fixedBits)+8*int64(addressSize), asm.Word),
		asm.StoreMem(asm.RFP, setAt, asm.R2, asm.Word),
		asm.StoreMem(asm.RFP, setAt+4, asm.R3, asm.Word),
		asm.Mov.Imm(asm.R0, 0),
		asm.StoreMem(asm.RFP, addressAt, asm.R0, asm.DWord),
		asm.StoreMem(asm.RFP, addressAt+8, asm.R0, asm.DWord),
	)
	if s.IP6 {
		f.Emit(
			asm.StoreImm(asm.RFP, versionAt, 6, asm.Word),
			asm.Mov.Reg32(asm.R2, asm.R4),
			asm.Mov.Reg(asm.R3, asm.RFP),
			asm.Add.Imm(asm.R3, int32(addressAt)),
			asm.Mov.Imm(asm.R4, addressSize),
			asm.FnXdpLoadBytes.Call(),
			asm.JNE.Imm32(asm.R0, 0, no),
		)
	} else {
		f.Emit(
			asm.StoreImm(asm.RFP, versionAt, 4, asm.Word),
			asm.HostTo(asm.BE, asm.R4, asm.Word),
			asm.StoreMem(asm.RFP, addressAt, asm.R4, asm.Word),
		)
	}
	f.Emit(
		trie,
		asm.Mov.Reg(asm.R2, asm.RFP),
		asm.Add.Imm(asm.R2, int32(keyAt)),
		asm.FnMapLookupElem.Call(),
		asm.JEq.Imm(asm.R0, 0, no),
		asm.LoadMem(asm.R6, asm.R0, 0, asm.DWord),
	)
	yes := f.NewLabel()
	f.Emit(
		asm.JEq.Imm(asm.R6, -1, yes), // never, which saves reading the clock
		asm.FnKtimeGetBootNs.Call(),
		asm.JGE.Reg(asm.R0, asm.R6, no),
	)
	f.Bind(yes)
	f.Emit(asm.Mov.Imm(asm.R0, 1), asm.Return())
	f.Bind(no)
	f.Emit(asm.Mov.Imm(asm.R0, 0), asm.Return())
	return f
}
