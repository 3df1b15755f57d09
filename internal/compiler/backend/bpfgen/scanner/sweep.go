package scanner

import (
	"slices"

	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/regex/prefilter"
)

// screenedEntries is the most entries that are compared in line. That saves most false hits the call of the bucket stage.
const screenedEntries = 16

// sweepLimit bounds, for the verifier, every offset that a sweep reaches.
const sweepLimit = 4 * tunedLimit

// The registers of a sweep. The first two are loaded again after a call.
const (
	marksBase = r4
	frameStop = r5
	block     = asm.R8
)

// A tunedPrefilter is a prefilter and its place in the tables.
type tunedPrefilter struct {
	*prefilter.Filter
	record prefilterRecord
	at     offset
}

// probes is how many share one test of bounds, and one branch.
func (t tunedPrefilter) probes() int {
	if t.Stride <= 2 {
		return 16
	}
	return 8
}

// blocksPerHit is how many blocks are probed one probe at a time after a hit. Where entries are screened, hits are rare.
// A sender may crowd them, and then their main cost is the call, which several blocks share.
func (t tunedPrefilter) blocksPerHit() int {
	if len(t.Entries) <= screenedEntries {
		return 4
	}
	return 1
}

// extent is how many bytes some probes in a row read.
func (t tunedPrefilter) extent(probes int) int { return (probes-1)*t.Stride + gramSize }

func (f *function) prepareProbes(t tunedPrefilter) {
	f.Emit(bpfasm.LoadDataEnd(frameStop, ctx), f.address(marksBase, t.record.Marks))
}

// probe loads into dst the marks of the gram in the four bytes at block+at.
func (f *function) probe(t tunedPrefilter, dst asm.Register, at int) {
	if t.Hashed() {
		f.Emit(
			asm.LoadMem(dst, block, int16(at), asm.Word), asm.And.Imm32(dst, int32(t.Mask())),
			asm.Mul.Imm32(dst, int32(t.Multiplier)), asm.RSh.Imm32(dst, int32(t.MarkShift)),
		)
	} else {
		f.Emit(asm.LoadMem(dst, block, int16(at+2), asm.Half))
	}
	f.Emit(asm.Add.Reg(dst, marksBase), asm.LoadMem(dst, dst, 0, asm.Byte))
}

// requireBytes jumps to short unless size bytes from block on lie before stop. It clobbers R1.
func (f *function) requireBytes(size int, stop asm.Register, short string) {
	f.Emit(asm.Mov.Reg(r1, block), asm.Add.Imm(r1, int32(size)), asm.JGT.Reg(r1, stop, short))
}

// A blockTest finds whether any probe of a block hits.
type blockTest interface {
	// prepare loads the registers that test needs.
	prepare(f *function)
	// test jumps to short if the frame ends inside the block, and to hit if a probe may hit.
	test(f *function, short, hit string)
	// release restores any preserved register that prepare took.
	release(f *function)
}

// tableTest takes four instructions for each pair, and seven for each hashed gram.
type tableTest struct{ tunedPrefilter }

func (t tableTest) prepare(f *function) { f.prepareProbes(t.tunedPrefilter) }
func (tableTest) release(*function)     {}

func (t tableTest) test(f *function, short, hit string) {
	f.requireBytes(t.extent(t.probes()), frameStop, short)
	f.probe(t.tunedPrefilter, r0, 0)
	for i := 1; i < t.probes(); i++ {
		f.probe(t.tunedPrefilter, r1, i*t.Stride)
		f.Emit(asm.Or.Reg(r0, r1))
	}
	f.Emit(asm.JSet.Imm(r0, int32(t.record.Plane), hit))
}

// laneTest compares four pairs at once, as the 16-bit lanes of a register, with each of a few that are sought.
//
// The top bit of each lane is cleared. An XOR then zeroes the lanes that hold the first pair, and taking 1
// from every lane sets the top bit of those. Both steps can be undone, so the next XOR needs no fresh copy.
type laneTest struct {
	tunedPrefilter
	pairs []uint16 // without their top bits
}

const (
	eachLane = 0x0001_0001_0001_0001
	laneMask = 0x7fff

	laneMasks, laneOnes = r2, r3
)

var laneKeys = [...]asm.Register{r4, r5, scan}

func (t laneTest) prepare(f *function) {
	f.Emit(asm.LoadImm(laneMasks, laneMask*eachLane, asm.DWord), asm.LoadImm(laneOnes, eachLane, asm.DWord))
	var keys []uint16
	for i, key := range t.pairs {
		for _, earlier := range keys {
			key = (key ^ earlier) - 1
		}
		keys = append(keys, key)
		f.Emit(asm.LoadImm(laneKeys[i], int64(key)*eachLane, asm.DWord))
	}
}

func (laneTest) release(f *function) { f.pointAtScan() }

func (t laneTest) test(f *function, short, hit string) {
	f.Emit(bpfasm.LoadDataEnd(r0, ctx))
	f.requireBytes(t.extent(t.probes()), r0, short)
	f.Emit(asm.Mov.Imm(r0, 0))
	for word := 0; word < t.probes()*t.Stride; word += 8 {
		for at := word; at < word+2; at += t.Stride {
			f.Emit(asm.LoadMem(r1, block, int16(at+2), asm.DWord), asm.And.Reg(r1, laneMasks))
			for i := range t.pairs {
				f.Emit(asm.Xor.Reg(r1, laneKeys[i]), asm.Sub.Reg(r1, laneOnes), asm.Or.Reg(r0, r1))
			}
		}
	}
	f.Emit(asm.Or.Reg(r0, laneMasks), asm.JNE.Reg(r0, laneMasks, hit))
}

func (t tunedPrefilter) blockTest() blockTest {
	if t.Hashed() || t.Stride > 2 {
		return tableTest{t}
	}
	var pairs []uint16
	for _, e := range t.Entries {
		pairs = append(pairs, uint16(e.Gram>>16)&laneMask)
	}
	slices.Sort(pairs)
	if pairs = slices.Compact(pairs); len(pairs) > len(laneKeys) {
		return tableTest{t}
	}
	return laneTest{t, pairs}
}

// sweep emits the probes of one prefilter, a block of them at a time. It goes on to the end of the frame, not of the payload.
// That saves a second test of bounds, and is harmless: the confirming DFAs know where the payload ends.
func (f *function) sweep(t tunedPrefilter) {
	hits, blocks, length := f.hits(t), t.blockTest(), t.probes()*t.Stride
	offsetOfBlock := func() { f.Emit(asm.Mov.Reg(r3, block), bpfasm.LoadData(r2, ctx), asm.Sub.Reg(r3, r2)) }
	tryHits := func() { f.try(hits) }
	if t.blocksPerHit() > 1 { // the loop still visits the blocks that are done, since verifiers need its steps to be even
		f.Emit(scanCursor.Set(scan, 0))
		tryHits = func() {
			f.Emit(scanCursor.Load(r0, scan))
			f.Unless(asm.JLT.Reg(r3, r0, ""), func() {
				f.Emit(asm.Mov.Reg(r0, r3), asm.Add.Imm(r0, int32(t.blocksPerHit()*length)), scanCursor.Store(scan, r0))
				f.try(hits)
			})
		}
	}
	f.Emit(
		scanStart.Load(r3, scan), asm.Add.Imm32(r3, int32(t.Span()-gramSize)), asm.JGT.Imm(r3, 2*tunedLimit, f.No),
		bpfasm.LoadData(block, ctx), asm.Add.Reg(block, r3),
	)
	blocks.prepare(f)
	hit, resume, last, done := f.NewLabel(), f.NewLabel(), f.NewLabel(), f.NewLabel()
	f.loop(divideUp(tunedLimit, length), func(short string) {
		blocks.test(f, short, hit)
		f.Bind(resume)
		f.Emit(asm.Add.Imm(block, int32(length)))
	})
	blocks.release(f)
	// Made anew from a number, the pointer is the same to the verifier after any turn, and it checks the rest once.
	offsetOfBlock()
	f.Emit(asm.JGT.Imm(r3, sweepLimit, done), asm.Mov.Reg(block, r2), asm.Add.Reg(block, r3), asm.Mov.Imm(r0, 0))
	f.prepareProbes(t)
	for i := range t.probes() - 1 {
		f.requireBytes(t.extent(i+1), frameStop, last)
		f.probe(t, r1, i*t.Stride)
		f.Emit(asm.Or.Reg(r0, r1))
	}
	f.Bind(last)
	f.Emit(asm.And.Imm(r0, int32(t.record.Plane)), asm.JEq.Imm(r0, 0, done))
	tryHits()
	f.Emit(asm.Ja.Label(done))
	f.Bind(hit)
	blocks.release(f)
	offsetOfBlock()
	tryHits()
	blocks.prepare(f)
	f.Emit(asm.Ja.Label(resume))
	f.Bind(done)
}

// blockOffset holds the argument of hits.
const blockOffset = asm.R9

// hits generates the stage (offset of a block), which makes the probes of it and of any next one by one.
// Clear of the frame's end, one test of bounds serves them all, and the checks of their entries too.
func (g *generator) hits(t tunedPrefilter) *bpfasm.Func {
	f := g.stage("hits", 1)
	lead, trail := 0, 0 // how far checks reach before the first probe and past the last
	var screened []prefilter.Entry
	if len(t.Entries) <= screenedEntries {
		screened = t.Entries
	}
	for _, e := range screened {
		lead, trail = max(lead, int(e.CheckBack)-gramSize), max(trail, prefilter.CheckSize-int(e.CheckBack))
	}
	f.Emit(asm.Mov.Reg(blockOffset, r3))
	for range t.blocksPerHit() {
		nearEnd, next := f.NewLabel(), f.NewLabel()
		f.Emit(
			asm.Mov.Reg(r3, blockOffset), asm.Sub.Imm(r3, int32(lead)), asm.JGT.Imm(r3, sweepLimit, f.No),
			bpfasm.LoadData(block, ctx), asm.Add.Reg(block, r3),
		)
		f.prepareProbes(t)
		f.requireBytes(lead+t.extent(t.probes())+trail, frameStop, nearEnd)
		f.eachProbe(t, lead, screened, next, func(int) {})
		f.Bind(nearEnd)
		f.eachProbe(t, lead, nil, next, func(i int) { f.requireBytes(lead+t.extent(i+1), frameStop, f.No) })
		f.Bind(next)
		f.Emit(asm.Add.Imm(blockOffset, int32(t.probes()*t.Stride)))
	}
	return f.Finish()
}

// eachProbe hands the hits of the block at lead to the bucket stage, and jumps to next.
func (f *function) eachProbe(t tunedPrefilter, lead int, screened []prefilter.Entry, next string, before func(probe int)) {
	hit, resume := make([]string, t.probes()), make([]string, t.probes())
	for i := range t.probes() {
		hit[i], resume[i] = f.NewLabel(), f.NewLabel()
		before(i)
		f.probe(t, r0, lead+i*t.Stride)
		f.Emit(asm.JSet.Imm(r0, int32(t.record.Plane), hit[i]))
		f.Bind(resume[i])
	}
	f.Emit(asm.Ja.Label(next))
	for i := range t.probes() {
		at := lead + i*t.Stride
		f.Bind(hit[i])
		f.Emit(asm.LoadMem(r2, block, int16(at), asm.Word), asm.And.Imm32(r2, int32(t.Mask())))
		if screened != nil {
			f.screen(screened, at+gramSize, resume[i])
		}
		f.Emit(
			asm.Mov.Reg(r3, blockOffset), asm.Add.Imm(r3, int32(t.extent(i+1))), asm.Mov.Reg(r4, r2), asm.Mov.Imm(r5, int32(t.at)),
		)
		f.try(f.direct.bucket)
		f.prepareProbes(t)
		f.Emit(asm.Ja.Label(resume[i]))
	}
}

// screen jumps to none unless an entry has the gram in R2, which ends at block+end, and passes its check.
func (f *function) screen(entries []prefilter.Entry, end int, none string) {
	passed := f.NewLabel()
	for i, e := range entries {
		f.Unless(asm.JNE.Imm32(r2, int32(e.Gram), ""), func() {
			f.Emit(
				asm.LoadMem(r0, block, int16(end-int(e.CheckBack)), asm.DWord),
				asm.LoadImm(r1, int64(e.Mask), asm.DWord), asm.And.Reg(r0, r1),
				asm.LoadImm(r1, int64(e.Value), asm.DWord),
			)
			if slices.ContainsFunc(entries[i+1:], func(later prefilter.Entry) bool { return later.Gram == e.Gram }) {
				f.Emit(asm.JEq.Reg(r0, r1, passed))
			} else {
				f.Emit(asm.JNE.Reg(r0, r1, none), asm.Ja.Label(passed))
			}
		})
	}
	f.Emit(asm.Ja.Label(none))
	f.Bind(passed)
}
