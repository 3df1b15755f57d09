package scanner

import (
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/regex/prefilter"
)

// The verifier walks every turn of a loop, so long ones are split over two functions.
const (
	probesPerCall   = 128
	searchesPerCall = 256
)

// gramSize is what a probe loads, ending at the last byte of its gram.
const gramSize = 4

// stages are the table-driven functions for one reader. They serve every database.
type stages struct {
	search, bucket *bpfasm.Func
	database       *bpfasm.Func // the stage (database), which runs all its searches and prefilters
}

func (g *generator) stages(source reader) stages {
	forward := g.follow(source, false)
	s := stages{search: g.search(source, forward), bucket: g.bucket(source, g.confirm(source, forward))}
	s.database = g.database(source, g.searches(source, s.search), g.probes(source, s.bucket))
	return s
}

func (g *generator) database(source reader, searches, probes *bpfasm.Func) *bpfasm.Func {
	f := g.stage(source.name+"_database", 1)
	f.locate(r1, r3)
	db := f.Keep(r1)
	if g.most.searches > 0 {
		f.Emit(databaseSearches.Load(cursor, r1))
		f.loop(divideUp(g.most.searches, searchesPerCall), func(done string) {
			f.Emit(db.Load(r4, stack), databaseSearchesEnd.Load(r4, r4), asm.JGE.Reg(cursor, r4, done), asm.Mov.Reg(r3, cursor))
			f.try(searches)
			f.Emit(asm.Add.Imm(cursor, searchesPerCall*searchSize))
		})
	}
	for i := range int32(g.most.prefilters) {
		f.Emit(
			db.Load(r1, stack), databasePrefilters.Load(cursor, r1), asm.Add.Imm(cursor, i*prefilterSize),
			databasePrefiltersEnd.Load(r1, r1), asm.JGE.Reg(cursor, r1, f.No),
		)
		f.locate(r1, cursor)
		f.Emit(prefilterSpan.Load(r1, r1), scanStart.Load(r2, scan), asm.Add.Reg(r1, r2), scanCursor.Store(scan, r1))
		f.loop(source.longest/probesPerCall+1, func(done string) {
			f.Emit(asm.Mov.Reg(r1, ctx), asm.Mov.Reg(r2, scan), asm.Mov.Reg(r3, cursor), probes.Call(), asm.JNE.Imm(r0, unfinished, done))
		})
		f.Emit(asm.JEq.Imm(r0, 1, f.Yes()))
	}
	return f.Finish()
}

// searches generates the stage (first, end), which runs up to searchesPerCall of them.
func (g *generator) searches(source reader, search *bpfasm.Func) *bpfasm.Func {
	f := g.stage(source.name+"_searches", 2)
	end := f.Keep(r4)
	f.Emit(asm.Mov.Reg(cursor, r3))
	f.loop(min(g.most.searches, searchesPerCall), func(done string) {
		f.Emit(asm.Mov.Reg(r3, cursor), scanStart.Load(r4, scan), asm.Mov.Imm(r5, initial))
		f.try(search)
		f.Emit(asm.Add.Imm(cursor, searchSize), end.Load(r0, stack), asm.JGE.Reg(cursor, r0, done))
	})
	return f.Finish()
}

// unfinished is returned in place of 0 or 1 by a function that must be called again.
const unfinished = 2

// probes generates the stage (prefilter), which makes up to probesPerCall probes, from the scan's cursor on.
// It returns unfinished if some of the payload is left.
func (g *generator) probes(source reader, bucket *bpfasm.Func) *bpfasm.Func {
	f := g.stage(source.name+"_probes", 1)
	filter, hits := f.Keep(r3), f.Slot()
	f.open(source)
	loadStride := func() {
		f.Emit(filter.Load(r3, stack))
		f.locate(r1, r3)
		f.Emit(prefilterStride.Load(r2, r1))
	}
	for range probesPerCall / probesPerSift {
		loadStride()
		f.Emit(
			scanCursor.Load(cursor, scan), scanEnd.Load(r0, scan), asm.JGT.Reg(cursor, r0, f.No),
			asm.Mul.Imm(r2, probesPerSift), asm.Add.Reg(r2, cursor), scanCursor.Store(scan, r2),
			asm.Mov.Reg(r1, ctx), asm.Mov.Reg(r2, scan), asm.Mov.Reg(r4, cursor), g.sift.Call(), hits.Store(stack, r0),
		)
		frame := f.Frame
		f.loop(probesPerSift, func(done string) {
			f.Emit(
				hits.Load(r0, stack), asm.JEq.Imm(r0, 0, done), asm.Mov.Reg(r1, r0), asm.LSh.Imm(r1, 1), hits.Store(stack, r1),
				scanEnd.Load(r3, scan), asm.JGT.Reg(cursor, r3, f.No),
			)
			f.Unless(asm.JSGE.Imm(r0, 0, ""), func() { f.probeAtCursor(source, filter, bucket) })
			loadStride()
			f.Emit(asm.Add.Reg32(cursor, r2))
		})
		f.Frame = frame // the next turn can have the reader's slots
	}
	f.Return(unfinished)
	return f.Finish()
}

// probeAtCursor hands the gram that ends at the cursor to the bucket stage, if it is marked.
func (f *function) probeAtCursor(source reader, prefilterOffset bpfasm.Field, bucket *bpfasm.Func) {
	const filter = r1
	f.Emit(prefilterOffset.Load(r3, stack), asm.Mov.Reg(r2, cursor), asm.Sub.Imm32(r2, gramSize))
	f.locate(filter, r3)
	source.read(f, r2, asm.Word, f.No)
	f.Emit(
		prefilterMask.Load(r4, filter), asm.And.Reg32(r4, r0),
		prefilterMultiplier.Load(r0, filter), asm.Mul.Reg32(r0, r4),
		prefilterMarkShift.Load(r2, filter), asm.RSh.Reg32(r0, r2),
		prefilterMarks.Load(r2, filter), asm.Add.Reg32(r0, r2),
	)
	f.locate(r2, r0)
	f.Emit(asm.LoadMem(r0, r2, 0, asm.Byte), prefilterPlane.Load(r2, filter), asm.And.Reg(r0, r2))
	f.Unless(asm.JEq.Imm(r0, 0, ""), func() {
		f.Emit(asm.Mov.Reg(r3, cursor), prefilterOffset.Load(r5, stack))
		f.try(bucket)
	})
}

// A sift copies a part of the payload, and makes many probes in it without a branch. For only a few, the copy does not pay.
const (
	probesPerSift = 64
	fewestSifted  = 12
	bytesPerSift  = probesPerSift*prefilter.MaxStride + gramSize
)

// sifting generates the stage (prefilter, end of the first gram). It returns a bit for each probe that may hit,
// from the top bit down.
func (g *generator) sifting() *bpfasm.Func {
	const hits, bytes, mask, multiplier, shift = r1, r2, r3, r4, r5
	const marks, plane, stride, filter = asm.R6, asm.R7, asm.R8, asm.R9
	f := g.stage("sift", 2)
	f.locate(filter, r3)
	f.Emit(
		prefilterStride.Load(stride, filter), asm.JGT.Imm(stride, prefilter.MaxStride, f.No),
		asm.Sub.Imm(r4, gramSize), scanEnd.Load(r1, scan), asm.Sub.Reg(r1, r4),
		asm.Mov.Reg(r0, stride), asm.Mul.Imm(r0, fewestSifted),
	)
	f.Unless(asm.JGT.Reg(r1, r0, ""), func() { f.Return(-1) })
	from, count := f.Keep(r4), f.Keep(r1)
	copied := f.findScratch()
	f.Emit(asm.Mov.Reg(r3, r0), count.Load(r4, stack), asm.Mov.Reg(r0, stride), asm.Mul.Imm(r0, probesPerSift), asm.Add.Imm(r0, gramSize))
	f.AtMost(r4, r0)
	f.Emit(asm.JGT.Imm(r4, bytesPerSift, f.No), asm.JLT.Imm(r4, 1, f.No), asm.Mov.Reg(r1, ctx), from.Load(r2, stack))
	f.copyToBuffer(copied)
	f.Emit(prefilterMarks.Load(r0, filter))
	f.locate(marks, r0)
	f.Emit(
		copied.Load(bytes, stack), prefilterMask.Load(mask, filter), prefilterMultiplier.Load(multiplier, filter),
		prefilterMarkShift.Load(shift, filter), prefilterPlane.Load(plane, filter),
	)
	// The hits gather above the plane's bit, so a register has room for only half of them.
	half := func() {
		f.Emit(asm.Mov.Imm(hits, 0))
		for range probesPerSift / 2 {
			f.Emit(
				asm.LoadMem(r0, bytes, 0, asm.Word), asm.Add.Reg(bytes, stride),
				asm.And.Reg32(r0, mask), asm.Mul.Reg32(r0, multiplier), asm.RSh.Reg32(r0, shift), asm.And.Imm(r0, prefilter.MaxMarks-1),
				asm.Add.Reg(r0, marks), asm.LoadMem(r0, r0, 0, asm.Byte), asm.And.Reg(r0, plane),
				asm.Add.Reg(hits, hits), asm.Or.Reg(hits, r0),
			)
		}
		f.Emit(asm.Div.Reg(hits, plane))
	}
	half()
	f.Emit(asm.LSh.Imm(hits, probesPerSift/2), from.Store(stack, hits))
	half()
	f.Emit(from.Load(r0, stack), asm.Or.Reg(r0, hits), asm.Return())
	return f.Finish()
}

// bucket generates the stage (end of the gram, gram, prefilter). For each entry in the gram's bucket, it compares the gram
// and the entry's eight checked bytes with the payload, and confirms the hit if they agree.
func (g *generator) bucket(source reader, confirm *bpfasm.Func) *bpfasm.Func {
	const entry = asm.R8
	f := g.stage(source.name+"_bucket", 3)
	at, gram := f.Keep(r3), f.Keep(r4)
	f.open(source, r4, r5)
	f.locate(r1, r5)
	f.Emit(
		asm.Mul.Imm32(r4, prefilter.HashMultiplier), prefilterBucketShift.Load(r2, r1), asm.RSh.Reg32(r4, r2),
		asm.LSh.Imm32(r4, 2), prefilterBuckets.Load(r2, r1), asm.Add.Reg32(r4, r2),
	)
	f.locate(r1, r4)
	f.Emit(asm.LoadMem(r2, r1, 0, asm.Word), asm.LoadMem(r3, r1, 4, asm.Word), asm.Sub.Reg32(r3, r2), asm.JEq.Imm(r3, 0, f.No))
	left := f.Keep(r3)
	f.locate(entry, r2)
	f.loop(g.most.entries, func(done string) {
		next := f.NewLabel()
		f.Emit(
			gram.Load(r1, stack), entryGram.Load(r2, entry), asm.Xor.Reg(r1, r2),
			at.Load(r3, stack), entryCheckBack.Load(r2, entry), asm.Sub.Reg32(r3, r2),
		)
		source.read(f, r3, asm.DWord, next)
		f.Emit(
			entryMask.Load(r2, entry), asm.And.Reg(r0, r2), entryValue.Load(r2, entry), asm.Xor.Reg(r0, r2),
			asm.Or.Reg(r0, r1), asm.JNE.Imm(r0, 0, next),
			at.Load(r3, stack), entryFactorBack.Load(r2, entry), asm.Sub.Reg32(r3, r2), entryTrigger.Load(r4, entry),
		)
		f.try(confirm)
		f.Bind(next)
		f.Emit(
			left.Load(r0, stack), asm.Sub.Imm(r0, entrySize), asm.JEq.Imm(r0, 0, done), left.Store(stack, r0),
			asm.Add.Imm(entry, entrySize),
		)
	})
	return f.Finish()
}
