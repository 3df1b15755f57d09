package scanner

import (
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/backend/ebpf/object"
	"github.com/baleen-xdp/baleen/internal/regex/prefilter"
)

// This file writes code for one database, with its constants in place. A payload that hits nothing
// then costs one call, and each probe four to seven instructions.

const (
	tunedLimit     = 1600 // the furthest offset at which a payload may end: an ordinary frame, with tags and tunnels
	probesPerBlock = 8    // they share one test of bounds, and one branch
	inlineSteps    = 16   // of an anchored search; most are dead by then
	inlineEntries  = 12
	tunedSearches  = 8
)

// An allowance is what tuned code may take of a program's limits. The rest belongs to the rules.
type allowance struct{ functions, verified int }

var tunedAllowance = allowance{functions: 48, verified: 150_000}

// take reports whether the database fits, and if so charges for it.
func (a *allowance) take(db *placed) bool {
	const perBlock, perEntry, perSearch, perFunction = 180, 400, 400, 600 // verified instructions on Linux 6.1, rounded up
	functions := 1 + len(db.Filters)
	verified := perFunction*functions + perSearch*len(db.Searches) + len(db.Machines)
	for _, filter := range db.Filters {
		verified += perBlock * blocks(filter.Shape)
		if len(filter.Entries) <= inlineEntries {
			verified += perEntry * len(filter.Entries)
		}
	}
	if len(db.Searches) > tunedSearches || functions > a.functions || verified > a.verified {
		return false
	}
	a.functions, a.verified = a.functions-functions, a.verified-verified
	return true
}

func blocks(shape prefilter.Shape) int { return divideUp(tunedLimit, probesPerBlock*shape.Stride) }

// tuned generates (ctx, start, end) for one database.
func (g *generator) tuned(db *placed) *object.Func {
	f := g.function("tuned", object.Context, scalar, scalar)
	f.Emit(asm.Mov.Reg(r0, r3), asm.Sub.Reg(r0, r2), asm.JLT.Imm(r0, int32(db.MinLength), f.no))
	f.beginScan()
	loadDatabase := asm.Mov.Imm(r3, int32(db.at))
	general, settle := f.NewLabel(), f.NewLabel()
	f.checkDirect(tunedLimit, general)
	for i, search := range db.Searches {
		f.tunedSearch(db.record.Searches+offset(i)*offset(searchSize), db.searches[i].Table, search.Anchored)
	}
	for i, filter := range db.Filters {
		f.sweep(filter.Shape, db.filters[i], g.hits(db, i))
	}
	f.Bind(settle)
	f.settleIfOwing(loadDatabase, len(db.Machines))
	f.Bind(general)
	f.runStages(loadDatabase)
	f.Emit(asm.Ja.Label(settle))
	return f.finish()
}

func (f *function) tunedSearch(search, table offset, anchored bool) {
	const bytes, rows, state = r2, r3, r5
	call, done := f.NewLabel(), f.NewLabel()
	f.Emit(scanStart.load(r4, scan), asm.Mov.Imm(state, initial))
	if anchored {
		outcome := f.NewLabel()
		f.Emit(
			asm.JGT.Imm(r4, tunedLimit, f.no),
			scanEnd.load(r0, scan), asm.Sub.Reg(r0, r4), asm.JLT.Imm(r0, inlineSteps, call),
			frameStart.load(bytes, ctx), asm.Add.Reg(bytes, r4),
			asm.Mov.Reg(r0, bytes), asm.Add.Imm(r0, inlineSteps), frameEnd.load(r1, ctx), asm.JGT.Reg(r0, r1, f.no),
			f.address(rows, table),
		)
		for i := range int16(inlineSteps) {
			f.Emit(asm.LoadMem(r0, bytes, i, asm.Byte))
			f.transition(rows, state)
			f.Emit(asm.JLT.Imm(state, initial, outcome))
		}
		f.Emit(asm.Add.Imm(r4, inlineSteps), asm.Ja.Label(call))
		f.Bind(outcome)
		// An undecided search starts again, in the stage that knows what to do about it.
		f.Emit(asm.JEq.Imm(state, dead, done), asm.JEq.Imm(state, matched, f.found()), asm.Mov.Imm(state, initial))
	}
	f.Bind(call)
	f.Emit(asm.Mov.Imm(r3, int32(search)))
	f.try(f.direct.search)
	f.Bind(done)
}

// probe loads into dst the marks of the gram in the four bytes at base+at.
func (f *function) probe(shape prefilter.Shape, filter filterRecord, dst, base asm.Register, at int, marks asm.Register) {
	if shape.Hashed() {
		f.Emit(
			asm.LoadMem(dst, base, int16(at), asm.Word), asm.And.Imm32(dst, int32(filter.Mask)),
			asm.Mul.Imm32(dst, int32(filter.Multiplier)), asm.RSh.Imm32(dst, int32(filter.MarkShift)),
		)
	} else {
		f.Emit(asm.LoadMem(dst, base, int16(at+2), asm.Half))
		if markBits := 32 - filter.MarkShift; markBits < prefilter.PairBits {
			f.Emit(asm.And.Imm32(dst, 1<<markBits-1))
		}
	}
	f.Emit(asm.Add.Reg(dst, marks), asm.LoadMem(dst, dst, 0, asm.Byte))
}

// requireBytes jumps to short unless the frame has size bytes at base. R5 holds its end.
func (f *function) requireBytes(base asm.Register, size int, short string) {
	f.Emit(asm.Mov.Reg(r1, base), asm.Add.Imm(r1, int32(size)), asm.JGT.Reg(r1, r5, short))
}

// sweep probes on to the end of the frame, which spares it a second bound: the confirming automata know
// where the payload ends.
func (f *function) sweep(shape prefilter.Shape, filter filterRecord, hits *object.Func) {
	const bytes, marks, seen = asm.R8, r4, r0
	prepare := func() { f.Emit(frameEnd.load(r5, ctx), f.address(marks, filter.Marks)) }
	offsetInFrame := func() { f.Emit(asm.Mov.Reg(r3, bytes), frameStart.load(r2, ctx), asm.Sub.Reg(r3, r2)) }
	f.Emit(
		scanStart.load(r3, scan), asm.Add.Imm32(r3, int32(shape.Span()-gramSize)), asm.JGT.Imm(r3, 2*tunedLimit, f.no),
		frameStart.load(bytes, ctx), asm.Add.Reg(bytes, r3),
	)
	prepare()
	hit, resume, last, done := f.NewLabel(), f.NewLabel(), f.NewLabel(), f.NewLabel()
	f.loop(blocks(shape), func(tail string) {
		f.requireBytes(bytes, (probesPerBlock-1)*shape.Stride+gramSize, tail)
		f.probe(shape, filter, seen, bytes, 0, marks)
		for i := 1; i < probesPerBlock; i++ {
			f.probe(shape, filter, r1, bytes, i*shape.Stride, marks)
			f.Emit(asm.Or.Reg(seen, r1))
		}
		f.Emit(asm.JSet.Imm(seen, int32(filter.Plane), hit))
		f.Bind(resume)
		f.Emit(asm.Add.Imm(bytes, int32(probesPerBlock*shape.Stride)))
	})
	// Made anew from a number, the pointer is the same to the verifier after any turn, and it checks the tail once.
	offsetInFrame()
	f.Emit(asm.JGT.Imm(r3, 4*tunedLimit, done), asm.Mov.Reg(bytes, r2), asm.Add.Reg(bytes, r3), asm.Mov.Imm(seen, 0))
	for i := range probesPerBlock - 1 {
		f.requireBytes(bytes, i*shape.Stride+gramSize, last)
		f.probe(shape, filter, r1, bytes, i*shape.Stride, marks)
		f.Emit(asm.Or.Reg(seen, r1))
	}
	f.Bind(last)
	f.Emit(asm.And.Imm(seen, int32(filter.Plane)), asm.JEq.Imm(seen, 0, done))
	f.try(hits)
	f.Emit(asm.Ja.Label(done))
	f.Bind(hit)
	offsetInFrame()
	f.try(hits)
	prepare()
	f.Emit(asm.Ja.Label(resume))
	f.Bind(done)
}

// hits generates the stage (offset of a block), which repeats its probes one by one.
func (g *generator) hits(db *placed, index int) *object.Func {
	const bytes, marks = asm.R9, r4
	filter, record := db.Filters[index], db.filters[index]
	f := g.stage("hits", 1)
	prepare := func() { f.Emit(frameEnd.load(r5, ctx), f.address(marks, record.Marks)) }
	f.Emit(asm.JGT.Imm(r3, 4*tunedLimit, f.no), asm.Mov.Reg(cursor, r3), frameStart.load(bytes, ctx), asm.Add.Reg(bytes, r3))
	prepare()
	var rare []func() // the code for hits goes after that for misses, which then take no branch
	for i := range probesPerBlock {
		at, hit, resume := i*filter.Stride, f.NewLabel(), f.NewLabel()
		f.requireBytes(bytes, at+gramSize, f.no)
		f.probe(filter.Shape, record, r0, bytes, at, marks)
		f.Emit(asm.JSet.Imm(r0, int32(record.Plane), hit))
		f.Bind(resume)
		rare = append(rare, func() {
			f.Bind(hit)
			f.Emit(asm.LoadMem(r2, bytes, int16(at), asm.Word), asm.And.Imm32(r2, int32(record.Mask)))
			if len(filter.Entries) <= inlineEntries {
				f.screen(filter.Entries, at+gramSize, resume)
			}
			f.Emit(
				asm.Mov.Reg(r3, cursor), asm.Add.Imm(r3, int32(at+gramSize)), asm.Mov.Reg(r4, r2),
				asm.Mov.Imm(r5, int32(db.record.Filters)+int32(index)*filterSize),
			)
			f.try(g.direct.bucket)
			prepare()
			f.Emit(asm.Ja.Label(resume))
		})
	}
	f.leave(0)
	for _, emit := range rare {
		emit()
	}
	return f.finish()
}

// screen jumps to none unless an entry has the gram in R2 and passes its check, which saves most hits a call.
// The gram ends at cursor+end. R2, R4 and R5 are kept.
func (f *function) screen(entries []prefilter.Entry, end int, none string) {
	passed := f.NewLabel()
	for _, e := range entries {
		next := f.NewLabel()
		f.Emit(
			asm.JNE.Imm32(r2, int32(e.Gram), next),
			asm.Mov.Reg(r1, cursor), asm.Add.Imm32(r1, int32(end-int(e.CheckBack))), asm.JGT.Imm(r1, 4*tunedLimit, next),
			frameStart.load(r3, ctx), asm.Add.Reg(r3, r1),
		)
		f.requireBytes(r3, prefilter.CheckSize, next)
		f.Emit(
			asm.LoadMem(r0, r3, 0, asm.DWord), asm.LoadImm(r1, int64(e.Mask), asm.DWord), asm.And.Reg(r0, r1),
			asm.LoadImm(r1, int64(e.Value), asm.DWord), asm.JEq.Reg(r0, r1, passed),
		)
		f.Bind(next)
	}
	f.Emit(asm.Ja.Label(none))
	f.Bind(passed)
}
