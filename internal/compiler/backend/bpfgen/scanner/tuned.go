package scanner

import (
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
)

// This file writes code for one database, with its constants in place. A payload that hits nothing
// then costs one call.

const (
	tunedLimit    = 1600 // the furthest offset at which a payload may end: an ordinary frame, with tags and tunnels
	inlineSteps   = 16   // of an anchored search; most are dead by then
	tunedSearches = 8
)

// An allowance is what tuned code may take of a program's limits. The rest belongs to the rules.
type allowance struct{ functions, verified int }

var tunedAllowance = allowance{functions: 48, verified: 150_000}

// take reports whether the database fits, and if so charges for it.
func (a *allowance) take(db *placed) bool {
	const perProbe, perEntry, perSearch, perFunction = 22, 300, 400, 1000 // verified instructions on Linux 6.1, rounded up
	functions := 1 + len(db.Prefilters)
	verified := perFunction*functions + perSearch*len(db.Searches) + len(db.NFAs)
	for _, filter := range db.Prefilters {
		verified += perProbe * tunedLimit / filter.Stride
		if len(filter.Entries) <= screenedEntries {
			verified += tunedPrefilter{Filter: filter}.blocksPerHit() * (perFunction + perEntry*len(filter.Entries))
		}
	}
	if len(db.Searches) > tunedSearches || functions > a.functions || verified > a.verified {
		return false
	}
	a.functions, a.verified = a.functions-functions, a.verified-verified
	return true
}

// tuned generates (ctx, start, end) for one database.
func (g *generator) tuned(db *placed) *bpfasm.Func {
	f := g.function("tuned", bpfasm.Context, scalar, scalar)
	f.Emit(asm.Mov.Reg(r0, r3), asm.Sub.Reg(r0, r2), asm.JLT.Imm(r0, int32(db.MinLength), f.No))
	f.beginScan()
	loadDatabase := asm.Mov.Imm(r3, int32(db.at))
	general, done := f.NewLabel(), f.NewLabel()
	f.checkDirect(tunedLimit, general)
	for i, search := range db.Searches {
		f.tunedSearch(db.record.Searches+offset(i)*offset(searchSize), db.searches[i], search.Anchored)
	}
	for i, filter := range db.Prefilters {
		f.sweep(tunedPrefilter{filter, db.prefilters[i], db.record.Prefilters + offset(i)*offset(prefilterSize)})
	}
	f.Emit(asm.Ja.Label(done))
	f.Bind(general)
	f.runStages(loadDatabase)
	f.Bind(done)
	return f.endScan(loadDatabase, len(db.NFAs))
}

func (f *function) tunedSearch(search offset, record searchRecord, anchored bool) {
	const bytes, rows, state = r2, r3, r5
	call, done := f.NewLabel(), f.NewLabel()
	f.Emit(scanStart.Load(r4, scan), asm.Mov.Imm(state, initial))
	if anchored {
		outcome := f.NewLabel()
		f.Emit(
			asm.JGT.Imm(r4, tunedLimit, f.No),
			scanEnd.Load(r0, scan), asm.Sub.Reg(r0, r4), asm.JLT.Imm(r0, inlineSteps, call),
			bpfasm.LoadData(bytes, ctx), asm.Add.Reg(bytes, r4),
			asm.Mov.Reg(r0, bytes), asm.Add.Imm(r0, inlineSteps), bpfasm.LoadDataEnd(r1, ctx), asm.JGT.Reg(r0, r1, f.No),
			f.address(rows, record.Table),
		)
		for i := range int16(inlineSteps) {
			f.Emit(asm.LoadMem(r0, bytes, i, asm.Byte))
			f.transition(rows, state)
			f.Emit(asm.JLT.Imm(state, initial, outcome))
		}
		f.Emit(asm.Add.Imm(r4, inlineSteps), asm.Ja.Label(call))
		f.Bind(outcome)
		// An undecided search starts again, in the stage that knows what to do about it.
		f.Emit(asm.JEq.Imm(state, dead, done))
		f.onMatch(asm.JEq.Imm(state, matched, ""), func() {
			if record.Owners == 0 {
				f.Emit(scanAttribution.Set(scan, int32(record.Pattern)))
				return
			}
			f.cellOffset(rows)
			f.Emit(asm.Mov.Imm(r1, int32(record.Owners)))
			f.attributeByCell()
		})
		f.Emit(asm.Mov.Imm(state, initial))
	}
	f.Bind(call)
	f.Emit(asm.Mov.Imm(r3, int32(search)))
	f.try(f.direct.search)
	f.Bind(done)
}
