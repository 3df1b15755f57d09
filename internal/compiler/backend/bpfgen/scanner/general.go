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
	database       *bpfasm.Func // the stage (database), which runs all its searches and filters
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
	db := f.keep(r1)
	if g.most.searches > 0 {
		f.Emit(databaseSearches.load(cursor, r1))
		f.loop(divideUp(g.most.searches, searchesPerCall), func(done string) {
			f.Emit(db.load(r4, stack), databaseSearchesEnd.load(r4, r4), asm.JGE.Reg(cursor, r4, done), asm.Mov.Reg(r3, cursor))
			f.try(searches)
			f.Emit(asm.Add.Imm(cursor, searchesPerCall*searchSize))
		})
	}
	for i := range int32(g.most.filters) {
		f.Emit(
			db.load(r1, stack), databaseFilters.load(cursor, r1), asm.Add.Imm(cursor, i*filterSize),
			databaseFiltersEnd.load(r1, r1), asm.JGE.Reg(cursor, r1, f.no),
		)
		f.locate(r1, cursor)
		f.Emit(filterSpan.load(r1, r1), scanStart.load(r2, scan), asm.Add.Reg(r1, r2), scanCursor.store(scan, r1))
		f.loop(source.longest/probesPerCall+1, func(done string) {
			f.Emit(asm.Mov.Reg(r1, ctx), asm.Mov.Reg(r2, scan), asm.Mov.Reg(r3, cursor), probes.Call(), asm.JNE.Imm(r0, unfinished, done))
		})
		f.Emit(asm.JEq.Imm(r0, 1, f.found()))
	}
	return f.finish()
}

// searches generates the stage (first, end), which runs up to searchesPerCall of them.
func (g *generator) searches(source reader, search *bpfasm.Func) *bpfasm.Func {
	f := g.stage(source.name+"_searches", 2)
	end := f.keep(r4)
	f.Emit(asm.Mov.Reg(cursor, r3))
	f.loop(min(g.most.searches, searchesPerCall), func(done string) {
		f.Emit(asm.Mov.Reg(r3, cursor), scanStart.load(r4, scan), asm.Mov.Imm(r5, initial))
		f.try(search)
		f.Emit(asm.Add.Imm(cursor, searchSize), end.load(r0, stack), asm.JGE.Reg(cursor, r0, done))
	})
	return f.finish()
}

// unfinished is returned in place of 0 or 1 by a function that must be called again.
const unfinished = 2

// probes generates the stage (filter), which makes up to probesPerCall from the scan's cursor on.
func (g *generator) probes(source reader, bucket *bpfasm.Func) *bpfasm.Func {
	f := g.stage(source.name+"_probes", 1)
	filter, hits := f.keep(r3), f.slot()
	loadStride := func() {
		f.Emit(filter.load(r3, stack))
		f.locate(r1, r3)
		f.Emit(filterStride.load(r2, r1))
	}
	for range probesPerCall / probesPerSift {
		loadStride()
		f.Emit(
			scanCursor.load(cursor, scan), scanEnd.load(r0, scan), asm.JGT.Reg(cursor, r0, f.no),
			asm.Mul.Imm(r2, probesPerSift), asm.Add.Reg(r2, cursor), scanCursor.store(scan, r2),
			asm.Mov.Reg(r1, ctx), asm.Mov.Reg(r2, scan), asm.Mov.Reg(r4, cursor), g.sift.Call(), hits.store(stack, r0),
		)
		frame := f.frame
		f.loop(probesPerSift, func(done string) {
			f.Emit(
				hits.load(r0, stack), asm.JEq.Imm(r0, 0, done), asm.Mov.Reg(r1, r0), asm.LSh.Imm(r1, 1), hits.store(stack, r1),
				scanEnd.load(r3, scan), asm.JGT.Reg(cursor, r3, f.no),
			)
			f.unless(asm.JSGE.Imm(r0, 0, ""), func() { f.probeAtCursor(source, filter, bucket) })
			loadStride()
			f.Emit(asm.Add.Reg32(cursor, r2))
		})
		f.frame = frame // the next turn can have the reader's slots
	}
	f.leave(unfinished)
	return f.finish()
}

// probeAtCursor hands the gram that ends at the cursor to the bucket stage, if it is marked.
func (f *function) probeAtCursor(source reader, filterOffset field, bucket *bpfasm.Func) {
	const filter = r1
	f.Emit(filterOffset.load(r3, stack), asm.Mov.Reg(r2, cursor), asm.Sub.Imm32(r2, gramSize))
	f.locate(filter, r3)
	source.read(f, r2, asm.Word, f.no)
	f.Emit(
		filterMask.load(r4, filter), asm.And.Reg32(r4, r0),
		filterMultiplier.load(r0, filter), asm.Mul.Reg32(r0, r4),
		filterMarkShift.load(r2, filter), asm.RSh.Reg32(r0, r2),
		filterMarks.load(r2, filter), asm.Add.Reg32(r0, r2),
	)
	f.locate(r2, r0)
	f.Emit(asm.LoadMem(r0, r2, 0, asm.Byte), filterPlane.load(r2, filter), asm.And.Reg(r0, r2))
	f.unless(asm.JEq.Imm(r0, 0, ""), func() {
		f.Emit(asm.Mov.Reg(r3, cursor), filterOffset.load(r5, stack))
		f.try(bucket)
	})
}

// A sift makes many probes in one copy of the payload, without a branch. For a few, the copy does not pay.
const (
	probesPerSift = 64
	fewestSifted  = 12
	bytesPerSift  = probesPerSift*prefilter.MaxStride + gramSize
)

// sifting generates the stage (filter, end of the first gram). It returns a bit for each probe that may hit,
// from the top bit down.
func (g *generator) sifting() *bpfasm.Func {
	const hits, bytes, mask, multiplier, shift = r1, r2, r3, r4, r5
	const marks, plane, stride, filter = asm.R6, asm.R7, asm.R8, asm.R9
	f := g.stage("sift", 2)
	f.locate(filter, r3)
	f.Emit(
		filterStride.load(stride, filter), asm.JGT.Imm(stride, prefilter.MaxStride, f.no),
		asm.Sub.Imm(r4, gramSize), scanEnd.load(r1, scan), asm.Sub.Reg(r1, r4),
		asm.Mov.Reg(r0, stride), asm.Mul.Imm(r0, fewestSifted),
	)
	f.unless(asm.JGT.Reg(r1, r0, ""), func() { f.leave(-1) })
	from, count := f.keep(r4), f.keep(r1)
	copied := f.findScratch()
	f.Emit(asm.Mov.Reg(r3, r0), count.load(r4, stack), asm.Mov.Reg(r0, stride), asm.Mul.Imm(r0, probesPerSift), asm.Add.Imm(r0, gramSize))
	f.unless(asm.JLE.Reg(r4, r0, ""), func() { f.Emit(asm.Mov.Reg(r4, r0)) })
	f.Emit(asm.JGT.Imm(r4, bytesPerSift, f.no), asm.JLT.Imm(r4, 1, f.no), asm.Mov.Reg(r1, ctx), from.load(r2, stack))
	f.copyToBuffer(copied)
	f.Emit(filterMarks.load(r0, filter))
	f.locate(marks, r0)
	f.Emit(
		copied.load(bytes, stack), filterMask.load(mask, filter), filterMultiplier.load(multiplier, filter),
		filterMarkShift.load(shift, filter), filterPlane.load(plane, filter),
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
	f.Emit(asm.LSh.Imm(hits, probesPerSift/2), from.store(stack, hits))
	half()
	f.Emit(from.load(r0, stack), asm.Or.Reg(r0, hits), asm.Return())
	return f.finish()
}

// bucket generates the stage (end of the gram, gram, filter), which confirms each entry that passes its check.
func (g *generator) bucket(source reader, confirm *bpfasm.Func) *bpfasm.Func {
	const entry = asm.R8
	f := g.stage(source.name+"_bucket", 3)
	at, gram := f.keep(r3), f.keep(r4)
	f.locate(r1, r5)
	f.Emit(
		asm.Mul.Imm32(r4, prefilter.HashMultiplier), filterBucketShift.load(r2, r1), asm.RSh.Reg32(r4, r2),
		asm.LSh.Imm32(r4, 2), filterBuckets.load(r2, r1), asm.Add.Reg32(r4, r2),
	)
	f.locate(r1, r4)
	f.Emit(asm.LoadMem(r2, r1, 0, asm.Word), asm.LoadMem(r3, r1, 4, asm.Word), asm.Sub.Reg32(r3, r2), asm.JEq.Imm(r3, 0, f.no))
	left := f.keep(r3)
	f.locate(entry, r2)
	f.loop(g.most.entries, func(done string) {
		next := f.NewLabel()
		f.Emit(
			gram.load(r1, stack), entryGram.load(r2, entry), asm.Xor.Reg(r1, r2),
			at.load(r3, stack), entryCheckBack.load(r2, entry), asm.Sub.Reg32(r3, r2),
		)
		source.read(f, r3, asm.DWord, next)
		f.Emit(
			entryMask.load(r2, entry), asm.And.Reg(r0, r2), entryValue.load(r2, entry), asm.Xor.Reg(r0, r2),
			asm.Or.Reg(r0, r1), asm.JNE.Imm(r0, 0, next),
			at.load(r3, stack), entryFactorBack.load(r2, entry), asm.Sub.Reg32(r3, r2), entryTrigger.load(r4, entry),
		)
		f.try(confirm)
		f.Bind(next)
		f.Emit(
			left.load(r0, stack), asm.Sub.Imm(r0, entrySize), asm.JEq.Imm(r0, 0, done), left.store(stack, r0),
			asm.Add.Imm(entry, entrySize),
		)
	})
	return f.finish()
}
