package limit

import (
	"encoding/binary"
	"iter"
	"net/netip"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// A ban is a slot whose time, in nanoseconds, is its end. After the sets and the fingerprints comes a record for each
// slot. It says whom the ban is for, so that bans can be listed. No packet reads it.
const (
	banSets           = 1 << 13
	banFingerprintsAt = headerWords + banSets*setWords
	recordsAt         = banFingerprintsAt + banSets
	recordWords       = int(unsafe.Sizeof(record{}) / wordSize)
	bansSize          = recordsAt + banSets*setSlots*recordWords
)

var mainBans = mainTable{banSets, banFingerprintsAt}

type record struct {
	id   uint64
	key  key
	bits uint32
}

// banParams describes the bans that a rule imposes.
type banParams struct {
	id     uint64
	length uint64
	masks  masks
	bits   [2]uint32 // of an IPv4 and an IPv6 prefix
}

// newBanParams keeps the bans of a rule that only monitors apart, so that they do not come into force with the rule.
func newBanParams(label verdict.Label, b *BanSpec) banParams {
	var monitors uint64
	if !label.Verdict.Final() {
		monitors = 1
	}
	return banParams{
		id:     stateID(label, monitors, uint64(b.Prefixes.IPv4), uint64(b.Prefixes.IPv6)),
		length: uint64(b.For), masks: newMasks(b.Prefixes), bits: [2]uint32{uint32(b.Prefixes.IPv4), uint32(b.Prefixes.IPv6)},
	}
}

func (s Store) record(at slot) *record {
	return (*record)(unsafe.Pointer(&s[recordsAt+slotNumber(at)*recordWords]))
}

// findBan is findInMain for the key on the stack.
func (e emitter) findBan(absent string) {
	e.Emit(rowField(&anyRow.ban.id).Load(regHash, regRow))
	e.hash()
	e.findInMain(mainBans, absent)
}

func (s Store) banned(b *banParams, k key, now uint64) bool {
	at, found := s.findInMain(mainBans, s.hash(b.id, k.masked(&b.masks)))
	if !found || s.left(at, now) <= 0 {
		return false
	}
	s.hit(at)
	return true
}

// banned reads the clock only for a source that has a slot.
func (e emitter) banned() {
	e.readKey(&anyRow.ban.masks)
	e.findBan(e.No)
	hits := e.Keep(asm.R0)
	e.readClock()
	e.Emit(
		slotTime.Load(asm.R0, regSlot),
		asm.Sub.Reg(asm.R0, regNow),
		asm.JSLE.Imm(asm.R0, 0, e.No),
		hits.Load(asm.R0, asm.RFP),
	)
	e.hit()
	e.Emit(asm.Ja.Label(e.Yes()))
}

func (s Store) impose(b *banParams, k key, now uint64) {
	k = k.masked(&b.masks)
	hash := s.hash(b.id, k)
	at, found := s.findInMain(mainBans, hash)
	if found {
		*s.tag(at), *s.time(at) = hash|1, now+b.length
	} else {
		at, found = s.claimInMain(mainBans, hash, now, now+b.length)
	}
	if !found {
		return
	}
	bits := b.bits[0]
	if k.family == IPv6 {
		bits = b.bits[1]
	}
	*s.record(at) = record{b.id, k, bits}
}

func (e emitter) impose() {
	absent, placed := e.NewLabel(), e.NewLabel()
	e.readKey(&anyRow.ban.masks)
	e.readClock()
	e.Emit(rowField(&anyRow.ban.length).Load(asm.R5, regRow), asm.Add.Reg(asm.R5, regNow))
	e.findBan(absent)
	e.Emit(asm.Or.Imm(regHash, 1), slotTag.Store(regSlot, regHash), slotTime.Store(regSlot, asm.R5), asm.Ja.Label(placed))
	e.Bind(absent)
	e.claimInMain(mainBans)
	e.Bind(placed)
	e.writeRecord()
}

// writeRecord describes the ban in regSlot.
func (e emitter) writeRecord() {
	const to, offset = asm.R2, asm.R3
	var r record
	e.slotNumber(mainBans)
	e.Emit(
		e.storeAddress(to, recordsAt),
		asm.Mul.Imm(offset, int32(recordWords*wordSize)),
		asm.Add.Reg(to, offset),
		rowField(&anyRow.ban.id).Load(asm.R0, regRow),
		bpfasm.FieldOf(&r, &r.id).Store(to, asm.R0),
	)
	for i := range int16(addressWords) {
		e.Emit(e.address.Plus(4*i).Load(asm.R0, asm.RFP), bpfasm.FieldOf(&r, &r.key.address[i]).Store(to, asm.R0))
	}
	e.Emit(
		e.family.Load(asm.R0, asm.RFP),
		bpfasm.FieldOf(&r, &r.key.family).Store(to, asm.R0),
		asm.Mov.Reg(asm.R1, asm.R0),
		rowField(&anyRow.ban.bits[0]).Load(asm.R0, regRow),
	)
	e.Unless(asm.JNE.Imm(asm.R1, int32(IPv6), ""), func() { e.Emit(rowField(&anyRow.ban.bits[1]).Load(asm.R0, regRow)) })
	e.Emit(bpfasm.FieldOf(&r, &r.bits).Store(to, asm.R0))
}

// A Ban is one that has not ended.
type Ban struct {
	// RuleID is the ID of the BanRule that imposed it.
	RuleID uint64
	Source netip.Prefix
	Left   time.Duration

	slotTime *uint64
	end      uint64
}

// Bans yields the bans of a store, which the kernel may be changing, at a time in nanoseconds.
func (s Store) Bans(now uint64) iter.Seq[Ban] {
	return func(yield func(Ban) bool) {
		for i := range banSets * setSlots {
			at := slot(headerWords + i/setSlots*setWords + i%setSlots)
			end := atomic.LoadUint64(s.time(at))
			left := int64(end - now)
			if left <= 0 {
				continue
			}
			r := *s.record(at)
			if s.hash(r.id, r.key)^*s.tag(at) > maxHits { // the kernel is still writing the record
				continue
			}
			if !yield(Ban{r.id, r.prefix(), time.Duration(left), s.time(at), end}) {
				return
			}
		}
	}
}

// Lift ends the ban. Its store must still be mapped. If the kernel has since given the slot to another ban, that one stays.
func (b Ban) Lift() { atomic.CompareAndSwapUint64(b.slotTime, b.end, 0) }

func (r record) prefix() netip.Prefix {
	var bytes [addressSize]byte
	for i, word := range r.key.address {
		binary.BigEndian.PutUint32(bytes[4*i:], word)
	}
	if r.key.family == IPv4 {
		return netip.PrefixFrom(netip.AddrFrom4([4]byte(bytes[:])), int(r.bits))
	}
	return netip.PrefixFrom(netip.AddrFrom16(bytes), int(r.bits))
}
