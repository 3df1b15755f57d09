package limit

import (
	"encoding/binary"
	"iter"
	"net/netip"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/verdict"
)

// A ban is a seat whose time, in nanoseconds, is its end. After the sets and the marks comes a record for each seat, which only
// says whom the ban is for, and which packets do not read.
const (
	banSets     = 1 << 13
	banMarksAt  = headerWords + banSets*setWords
	recordsAt   = banMarksAt + banSets
	recordWords = int(unsafe.Sizeof(record{}) / wordSize)
	bansSize    = recordsAt + banSets*seats*recordWords
)

var banHall = hall{banSets, banMarksAt}

type record struct {
	id      uint64
	subject subject
	bits    uint32
}

// A sentence is the ban that a rule imposes.
type sentence struct {
	id     uint64
	length uint64
	masks  masks
	bits   [2]uint32 // of an IPv4 and an IPv6 prefix
}

// newSentence keeps the bans of a rule that only monitors apart, so that they do not come into force with the rule.
func newSentence(label verdict.Label, b *BanSpec) sentence {
	var monitors uint64
	if !label.Verdict.Final() {
		monitors = 1
	}
	return sentence{
		id:     identity(label, monitors, uint64(b.Prefixes.IPv4), uint64(b.Prefixes.IPv6)),
		length: uint64(b.For), masks: newMasks(b.Prefixes), bits: [2]uint32{uint32(b.Prefixes.IPv4), uint32(b.Prefixes.IPv6)},
	}
}

func (s Store) record(at seat) *record {
	return (*record)(unsafe.Pointer(&s[recordsAt+seatNumber(at)*recordWords]))
}

func sentenceField(dst asm.Register, offset uintptr, size asm.Size) asm.Instruction {
	return asm.LoadMem(dst, regRow, int16(unsafe.Offsetof(row{}.ban)+offset), size)
}

// findBan is findMarked for the subject on the stack.
func (c coder) findBan(absent string) {
	c.Emit(sentenceField(regTag, unsafe.Offsetof(sentence{}.id), asm.DWord))
	c.hash()
	c.findMarked(banHall, absent)
}

func (c coder) readBanSubject() {
	c.readSubject(int16(unsafe.Offsetof(row{}.ban) + unsafe.Offsetof(sentence{}.masks)))
}

func (s Store) banned(b *sentence, who subject, now uint64) bool {
	at, found := s.findMarked(banHall, s.hash(b.id, who.masked(&b.masks)))
	if !found || s.left(at, now) <= 0 {
		return false
	}
	s.hit(at)
	return true
}

// banned reads the clock only for a source that has a seat.
func (c coder) banned() {
	c.readBanSubject()
	c.findBan(c.no)
	c.Emit(asm.StoreMem(asm.RFP, spareAt, asm.R0, asm.DWord))
	c.readClock()
	c.Emit(
		asm.LoadMem(asm.R0, regSet, timeAt, asm.DWord),
		asm.Sub.Reg(asm.R0, regNow),
		asm.JSLE.Imm(asm.R0, 0, c.no),
		asm.LoadMem(asm.R0, asm.RFP, spareAt, asm.DWord),
	)
	c.hit()
	c.Emit(asm.Ja.Label(c.yes))
}

func (s Store) impose(b *sentence, who subject, now uint64) {
	who = who.masked(&b.masks)
	hash := s.hash(b.id, who)
	at, seated := s.findMarked(banHall, hash)
	if seated {
		*s.key(at), *s.time(at) = hash|1, now+b.length
	} else if at, seated = s.claimMarked(banHall, hash, now, now+b.length); !seated {
		return
	}
	bits := b.bits[0]
	if who.family == IPv6 {
		bits = b.bits[1]
	}
	*s.record(at) = record{b.id, who, bits}
}

func (c coder) impose() {
	var r record
	absent, seated, sized := c.NewLabel(), c.NewLabel(), c.NewLabel()
	c.readBanSubject()
	c.readClock()
	c.Emit(sentenceField(asm.R5, unsafe.Offsetof(sentence{}.length), asm.DWord), asm.Add.Reg(asm.R5, regNow))
	c.findBan(absent)
	c.Emit(
		asm.Or.Imm(regTag, 1),
		asm.StoreMem(regSet, 0, regTag, asm.DWord),
		asm.StoreMem(regSet, timeAt, asm.R5, asm.DWord),
		asm.Ja.Label(seated),
	)
	c.Bind(absent)
	c.claimMarked(banHall)

	c.Bind(seated)
	const to, offset = asm.R2, asm.R3
	put := func(at uintptr, size asm.Size) asm.Instruction { return asm.StoreMem(to, int16(at), asm.R0, size) }
	c.seatNumber(banHall)
	c.Emit(
		c.storeFrom(to, recordsAt),
		asm.Mul.Imm(offset, int32(recordWords*wordSize)),
		asm.Add.Reg(to, offset),
		sentenceField(asm.R0, unsafe.Offsetof(sentence{}.id), asm.DWord),
		put(unsafe.Offsetof(r.id), asm.DWord),
	)
	for at := range uintptr(addressWords) {
		c.Emit(
			asm.LoadMem(asm.R0, asm.RFP, addressAt+int16(4*at), asm.Word),
			put(unsafe.Offsetof(r.subject)+unsafe.Offsetof(r.subject.address)+4*at, asm.Word),
		)
	}
	c.Emit(
		asm.LoadMem(asm.R0, asm.RFP, familyAt, asm.Word),
		put(unsafe.Offsetof(r.subject)+unsafe.Offsetof(r.subject.family), asm.Word),
		asm.Mov.Reg(asm.R1, asm.R0),
		sentenceField(asm.R0, unsafe.Offsetof(sentence{}.bits), asm.Word),
		asm.JNE.Imm(asm.R1, int32(IPv6), sized),
		sentenceField(asm.R0, unsafe.Offsetof(sentence{}.bits)+4, asm.Word),
	)
	c.Bind(sized)
	c.Emit(put(unsafe.Offsetof(r.bits), asm.Word))
}

// A Ban is one that has not ended.
type Ban struct {
	// Banner is the ID of the rule that imposed it.
	Banner uint64
	Source netip.Prefix
	Left   time.Duration

	end *uint64
}

// Bans yields the bans of a store, which the kernel may be changing, at a time in nanoseconds.
func (s Store) Bans(now uint64) iter.Seq[Ban] {
	return func(yield func(Ban) bool) {
		for i := range banSets * seats {
			at := seat(headerWords + i/seats*setWords + i%seats)
			left := s.left(at, now)
			if left <= 0 {
				continue
			}
			// A record that does not fit its key is being written.
			if r := *s.record(at); s.hash(r.id, r.subject)^*s.key(at) <= maxHits && !yield(Ban{r.id, r.prefix(), time.Duration(left), s.time(at)}) {
				return
			}
		}
	}
}

// Lift ends the ban. Its store must still be at hand.
func (b Ban) Lift() { atomic.StoreUint64(b.end, 0) }

func (r record) prefix() netip.Prefix {
	var bytes [addressSize]byte
	for i, word := range r.subject.address {
		binary.BigEndian.PutUint32(bytes[4*i:], word)
	}
	if r.subject.family == IPv4 {
		return netip.PrefixFrom(netip.AddrFrom4([4]byte(bytes[:])), int(r.bits))
	}
	return netip.PrefixFrom(netip.AddrFrom16(bytes), int(r.bits))
}
