package scanner

import (
	"math/bits"

	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/regex/nfa"
)

// Packs are a fallback scan for payloads that are too long for bitstream programs. Most patterns are strands: each position
// follows the one before it, and may loop or be skipped. A pack holds the NFAs of several strands in one register, and advances
// them all without a branch. For each byte:
//
//	active = (active<<1 | active&Loops | (active&Skips + Skips)&Landings) & Reads[byte]

// A packRecord has a bit for each position of its strands. An Accept stays active once it is reached, so it need not be
// tested after each byte.
type packRecord struct {
	Members         uint64 // its patterns, as bits of their word of the pending set
	Starts, Accepts uint64
	Loops           uint64
	// Skips has runs of positions that all lead to the one after the run, which is in Landings.
	// Adding a run to those of its positions that are active carries into that bit.
	Skips, Landings uint64
	Owners          [64]uint8 // by the bitHash of an Accept: its pattern, as a bit of Members
	Reads           [256]uint64
}

// isPack tags the offset of a packRecord in a database's list of NFAs.
const isPack = 1

// asStrand returns a pack of m alone, if m is a strand.
func asStrand(m *nfa.BitParallel) (strand packRecord, ok bool) {
	if m.Words > 1 || m.Bounded() || m.Loops[0]&1 == 0 || bits.OnesCount64(m.Shifts[0]) != int(m.Accept) {
		return strand, false
	}
	var sources [64]uint64
	for _, jump := range m.Jumps {
		if jump.When != nfa.Anywhere {
			return strand, false
		}
		for to := jump.To; to != 0; to &= to - 1 {
			sources[bits.TrailingZeros64(to)] |= jump.From
		}
	}
	for p, run := range sources {
		if run == 0 {
			continue
		}
		landing := uint64(1) << p
		if run |= landing >> 1; run+run&-run != landing || run&(strand.Skips|strand.Landings) != 0 {
			return strand, false
		}
		strand.Skips, strand.Landings = strand.Skips|run, strand.Landings|landing
	}
	strand.Starts, strand.Accepts = 1<<nfa.Start, 1<<m.Accept
	strand.Loops = m.Loops[0] | strand.Accepts
	for b, class := range m.ClassOf {
		if strand.Reads[b] = m.Reads[class]; strand.Reads[b]&strand.Accepts == 0 {
			return strand, false
		}
	}
	return strand, true
}

// take adds a strand if there is room.
func (p *packRecord) take(strand *packRecord) bool {
	used := bits.Len64(p.Accepts)
	if used+bits.Len64(strand.Accepts) > 64 {
		return false
	}
	p.Members |= strand.Members
	p.Owners[bitHash(strand.Accepts<<used)] = uint8(bits.TrailingZeros64(strand.Members))
	p.Starts |= strand.Starts << used
	p.Accepts |= strand.Accepts << used
	p.Loops |= strand.Loops << used
	p.Skips |= strand.Skips << used
	p.Landings |= strand.Landings << used
	for b, reads := range strand.Reads {
		p.Reads[b] |= reads << used
	}
	return true
}

// addPacks packs the strands among the NFAs of one word of the pending set, and notes their places.
func (t *tables) addPacks(nfas []*nfa.BitParallel, places []offset) {
	var packs []*packRecord
strands:
	for i, m := range nfas {
		strand, ok := asStrand(m)
		if !ok {
			continue
		}
		strand.Members = 1 << i
		for _, pack := range packs {
			if pack.take(&strand) {
				continue strands
			}
		}
		packs = append(packs, &packRecord{})
		packs[len(packs)-1].take(&strand)
	}
	for _, p := range packs {
		// In parts, since encoding a struct goes through reflection for each of its numbers.
		at := t.add([]uint64{p.Members, p.Starts, p.Accepts, p.Loops, p.Skips, p.Landings}, p.Owners[:], p.Reads[:])
		for members := p.Members; members != 0; members &= members - 1 {
			places[bits.TrailingZeros64(members)] = at | isPack
		}
	}
}

// bytesPerCopy is how much of the payload a pack reads from one copy.
const bytesPerCopy = 512

// pack generates the stage (pack), which runs it over the whole payload.
func (g *generator) pack() *bpfasm.Func {
	const active = asm.R8
	feed := g.feedPack()
	f := g.stage("pack", 1)
	pack := f.Keep(r3)
	f.locate(r1, r3)
	f.Emit(packStarts.Load(active, r1), packAccepts.Load(r1, r1), scanStart.Load(r2, scan), scanCursor.Store(scan, r2))
	accepts := f.Keep(r1)
	f.findScratch()
	scratch := f.Keep(r0)
	f.loop(MaxFrame/bytesPerCopy+1, func(done string) {
		// One byte more than the payload has is read, of any value, to reach Accept.
		f.Emit(scanCursor.Load(r2, scan), scanEnd.Load(r4, scan), asm.Sub.Reg(r4, r2), asm.JSLT.Imm(r4, 0, done))
		f.Emit(asm.Mov.Reg(r0, r2), asm.Add.Imm(r0, bytesPerCopy), scanCursor.Store(scan, r0))
		f.Emit(asm.Mov.Reg(r1, ctx), scratch.Load(r3, stack), asm.Mov.Reg(r5, active), pack.Load(r0, stack))
		f.Emit(f.scratch.pack.Store(r3, r0), feed.Call(), asm.Mov.Reg(active, r0))
		f.Emit(accepts.Load(r1, stack), asm.And.Reg(r0, r1))
		f.onMatch(asm.JNE.Imm(r0, 0, ""), func() { f.attributeToMember(pack) })
	})
	return f.Finish()
}

// feedPack generates (ctx, from, scratch, bytes left, active), which reads up to bytesPerCopy and returns the
// positions that are active then.
func (g *generator) feedPack() *bpfasm.Func {
	const count, active, bytes = asm.R6, asm.R7, asm.R8
	f := g.function("feed_pack", bpfasm.Context, scalar, g.scratch.param, scalar, scalar)
	f.Emit(asm.JEq.Imm(r3, 0, f.No), asm.Mov.Reg(active, r5), asm.Mov.Reg(count, r4), asm.Add.Imm(count, 1), g.scratch.pack.Load(r0, r3))
	pack, copied := f.Keep(r0), f.Slot()
	f.Emit(asm.Mov.Reg(bytes, r3))
	f.Unless(asm.JLT.Imm(r4, bytesPerCopy, ""), func() { f.Emit(asm.Mov.Imm(r4, bytesPerCopy), asm.Mov.Imm(count, bytesPerCopy)) })
	f.Unless(asm.JLT.Imm(r4, 1, ""), func() {
		f.copyToBuffer(copied)
		f.Emit(copied.Load(bytes, stack))
	})
	for _, size := range [...]int{64, 8, 1} {
		advance := g.advance(size)
		f.loop(8, func(done string) {
			f.Emit(
				asm.JSLT.Imm(count, int32(size), done),
				pack.Load(r1, stack), asm.Mov.Reg(r2, active), asm.Mov.Reg(r3, bytes), advance.Call(),
				asm.Mov.Reg(active, r0), asm.Sub.Imm(count, int32(size)), asm.Add.Imm(bytes, int32(size)),
			)
		})
	}
	f.Emit(asm.Mov.Reg(r0, active), asm.Return())
	return f.Finish()
}

// advance generates (pack, active, bytes), which reads so many of them and returns the positions that are active.
func (g *generator) advance(size int) *bpfasm.Func {
	const looping, active, bytes, skipping, pack, loops, skips, landings = r1, r2, r3, r4, r5, asm.R6, asm.R7, asm.R8
	f := g.function("advance", scalar, scalar, bpfasm.Memory(size))
	f.Emit(asm.JEq.Imm(bytes, 0, f.No))
	f.locate(pack, r1)
	f.Emit(packLoops.Load(loops, pack), packSkips.Load(skips, pack), packLandings.Load(landings, pack))
	for i := range int16(size) {
		f.Emit(
			asm.LoadMem(r0, bytes, i, asm.Byte), asm.LSh.Imm(r0, 3), asm.Add.Reg(r0, pack), packReads.Load(r0, r0),
			asm.Mov.Reg(skipping, active), asm.And.Reg(skipping, skips), asm.Add.Reg(skipping, skips), asm.And.Reg(skipping, landings),
			asm.Mov.Reg(looping, active), asm.And.Reg(looping, loops),
			asm.Add.Reg(active, active), asm.Or.Reg(active, looping), asm.Or.Reg(active, skipping), asm.And.Reg(active, r0),
		)
	}
	f.Emit(asm.Mov.Reg(r0, active), asm.Return())
	return f.Finish()
}
