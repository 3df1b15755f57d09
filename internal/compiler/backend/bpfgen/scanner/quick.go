package scanner

import (
	"slices"

	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/regex"
	"github.com/baleen-xdp/baleen/internal/regex/prefilter"
)

// This file generates the functions that rules call. They take a quick look at the frame itself, which settles most payloads:
//
//	for each search, all of which are anchored:
//		run it for its lead
//		if it has matched: return 1
//		if it is not dead, and has no guard or the guard's sweep has suspects: doubt
//	for each prefilter:
//		if its sweep has suspects: doubt
//	return 0
//
// At the first doubt, the thorough look goes on from that search or prefilter.

func hasQuickLook(db *regex.Database) bool {
	return len(db.Searches) <= regex.FewSearches && !slices.ContainsFunc(db.Searches, func(s regex.Search) bool { return !s.Anchored })
}

// An allowance is what tuned code may take of a program's limits. The rest belongs to the rules.
type allowance struct{ functions, verified int }

// The instructions that Linux 6.1 verifies, rounded up.
const perSearch, perFunction = 2000, 500

var tunedAllowance = allowance{functions: 24, verified: 70_000}

// reserveShared leaves room for both shared sweeps of every kernel.
func (a *allowance) reserveShared(dbs []*regex.Database) {
	const allSweeps = 160_000
	kernels, left := map[kernel]bool{}, allSweeps
	for _, db := range dbs {
		for _, filter := range sweptFilters(db) {
			kernels[kernelOf(filter).shared()] = true
		}
	}
	for k := range kernels {
		left -= 2 * k.verified()
	}
	a.verified = min(a.verified, left)
}

func sweptFilters(db *regex.Database) []*prefilter.Filter {
	filters := slices.Clone(db.Prefilters)
	for _, search := range db.Searches {
		if search.Guard != nil {
			filters = append(filters, search.Guard.Filter)
		}
	}
	return filters
}

// take reports whether the database fits, and if so charges for it.
func (a *allowance) take(db *regex.Database) bool {
	verified := perFunction + perSearch*len(db.Searches) + len(db.NFAs)
	for _, filter := range sweptFilters(db) {
		verified += kernelOf(filter).verified()
	}
	if len(db.NFAs) == 0 || !hasQuickLook(db) || a.functions == 0 || verified > a.verified {
		return false
	}
	a.functions, a.verified = a.functions-1, a.verified-verified
	return true
}

// A quickLook is a function's place for its arguments, which lie where the scan will.
type quickLook struct {
	*function
	context, start, end, attribution bpfasm.Field
	// doubt takes the suspects in their register, and in R0 the record of the search or prefilter.
	doubt, matched string
	// doubtSpent is doubt for code that has set the work spent.
	doubtSpent string
}

// allSpent is past any work budget, and far from overflowing.
const allSpent = 1 << 30

func onStack(field bpfasm.Field) bpfasm.Field { return field.Plus(-int16(scanSize)) }

func (f *function) beginLook() quickLook {
	f.Frame = int16(scanSize)
	q := quickLook{f, f.Keep(r1), onStack(scanStart), onStack(scanEnd), onStack(scanAttribution), f.NewLabel(), f.NewLabel(), f.NewLabel()}
	f.Emit(q.start.Store(stack, r2), q.end.Store(stack, r3), onStack(scanCursor).Set(stack, 0))
	return q
}

// finish adds all that follows the quick look.
func (q quickLook) finish(loadDatabase asm.Instruction, patterns int, hasSearches bool) *bpfasm.Func {
	f := q.function
	f.Return(0)
	restore := func() {
		f.Emit(q.context.Load(ctx, stack))
		f.Point(scan, stack, -int16(scanSize))
		f.Emit(scanPending.Set(scan, pendingNone), scanDeducted.Set(scan, regex.InitialDeduction), scanBudget.Set(scan, 0), scanStep.Set(scan, 0))
	}
	if hasSearches {
		f.Bind(q.matched)
		restore()
		f.Emit(asm.Ja.Label(f.Yes()))
	}
	f.Bind(q.doubt)
	f.Emit(onStack(scanSpent).Set(stack, 0))
	f.Bind(q.doubtSpent)
	restore()
	f.Emit(asm.Mov.Reg(r4, suspects), asm.Mov.Reg(r5, r0), loadDatabase)
	f.try(f.thorough)
	return f.endScan(loadDatabase, patterns)
}

// tuned generates (ctx, start, end, suspects, number of a prefilter) for one database, with its constants in place. Unless the
// suspects are unswept, a glance has ruled out all before that prefilter, and all but those blocks of it.
func (g *generator) tuned(db *placed) *bpfasm.Func {
	f := g.function("tuned", bpfasm.Context, scalar, scalar, scalar, scalar)
	f.Emit(asm.Mov.Reg(r0, r3), asm.Sub.Reg(r0, r2), asm.JLT.Imm(r0, int32(db.MinLength), f.No))
	q := f.beginLook()
	var resume []string
	f.Unless(asm.JEq.Imm(r4, unswept, ""), func() {
		f.Emit(asm.Mov.Reg(suspects, r4))
		for i := range db.Prefilters {
			resume = append(resume, f.NewLabel())
			f.Emit(asm.JEq.Imm(r5, int32(i), resume[i]))
		}
	})
	doubtAt := func(at offset) string {
		return f.OutOfLine(func() { f.Emit(asm.Mov.Imm(r0, int32(at)), asm.Ja.Label(q.doubt)) })
	}
	sweepOf := func(filter *prefilter.Filter, at offset) sweep {
		return sweep{kernel: kernelOf(filter), filter: record{known: at}, source: q.context, start: q.start, end: q.end, probed: onStack(scanCursor)}
	}
	for i, search := range db.Searches {
		at, dead := db.record.Searches+offset(i)*offset(searchSize), f.NewLabel()
		doubt := doubtAt(at)
		if q.runLead(record{known: at}, regex.LongestLead, doubt, dead); search.Guard != nil {
			s := sweepOf(search.Guard.Filter, offset(g.value(record{known: at}, searchGuard)))
			s.skip = int32(search.Guard.Skip)
			f.sweep(s, doubt)
		} else {
			f.Emit(asm.Ja.Label(doubt))
		}
		f.Bind(dead)
	}
	for i, filter := range db.Prefilters {
		at := db.record.Prefilters + offset(i)*offset(prefilterSize)
		s := sweepOf(filter, at)
		s.resume = resume[i]
		if db.Whole != nil {
			s.crowded = f.OutOfLine(func() {
				f.Emit(onStack(scanSpent).Set(stack, allSpent), asm.Mov.Imm(r0, int32(at)), asm.Ja.Label(q.doubtSpent))
			})
		}
		f.sweep(s, doubtAt(at))
	}
	return q.finish(asm.Mov.Imm(r3, int32(db.at)), len(db.NFAs), len(db.Searches) > 0)
}

// general generates (ctx, start, end, database) for any database. It costs one more call for each sweep.
func (g *generator) general() *bpfasm.Func {
	const at, stop = asm.R8, asm.R9
	f := g.function("general", bpfasm.Context, scalar, scalar, scalar)
	f.locate(r5, r4)
	f.Emit(databaseMinLength.Load(stop, r5), asm.Mov.Reg(r0, r3), asm.Sub.Reg(r0, r2), asm.JLT.Reg(r0, stop, f.No))
	q := f.beginLook()
	database, search := f.Keep(r4), record{pointer: f.Slot()}
	doubt := f.OutOfLine(func() { f.Emit(asm.Mov.Reg(r0, at), asm.Ja.Label(q.doubt)) })
	f.Emit(databaseSearches.Load(at, r5), databaseQuick.Load(r0, r5), asm.Mov.Imm(suspects, unswept), asm.JEq.Imm(r0, 0, doubt))
	sweepOrDoubt := func() { // for the prefilter in R4, from the offset in R2
		f.Emit(q.context.Load(r1, stack), q.end.Load(r3, stack))
		f.callSweep(g.frameSweeps)
		f.Emit(asm.Mov.Reg(suspects, r0), asm.JNE.Imm(r0, 0, doubt))
	}
	f.Emit(databaseSearchesEnd.Load(stop, r5))
	searched := f.NewLabel()
	for range g.most.quickSearches {
		dead := f.NewLabel()
		f.Emit(asm.JGE.Reg(at, stop, searched))
		f.locate(r0, at)
		f.Emit(search.pointer.Store(stack, r0))
		q.runLead(search, regex.LongestLead, doubt, dead)
		f.get(r4, search, searchGuard)
		f.get(r2, search, searchSkip)
		f.Emit(asm.JEq.Imm(r4, 0, doubt), q.start.Load(r0, stack), asm.Add.Reg32(r2, r0))
		sweepOrDoubt()
		f.Bind(dead)
		f.Emit(asm.Add.Imm32(at, searchSize))
	}
	f.Bind(searched)
	f.Emit(database.Load(r0, stack))
	f.locate(r5, r0)
	f.Emit(databasePrefilters.Load(at, r5), databasePrefiltersEnd.Load(stop, r5))
	for range g.most.prefilters {
		f.Emit(asm.JGE.Reg(at, stop, f.No), asm.Mov.Reg(r4, at), q.start.Load(r2, stack))
		sweepOrDoubt()
		f.Emit(asm.Add.Imm32(at, prefilterSize))
	}
	return q.finish(database.Load(r3, stack), g.most.patterns, g.most.quickSearches > 0)
}

// runLead runs an anchored search on the frame itself, and falls through if it is alive after its lead. It keeps R8 and R9.
func (q quickLook) runLead(search record, longest int32, doubt, isDead string) {
	const state, bytes, count, stop, table, beyond = r1, r2, r4, r5, asm.R6, asm.R7
	f := q.function
	head, ended, outcome, alive := f.NewLabel(), f.NewLabel(), f.NewLabel(), f.NewLabel()
	f.follow(table, search, searchTable)
	f.get(state, search, searchInitial)
	f.get(count, search, searchLead)
	f.Emit(
		asm.And.Imm(state, stateMask), asm.Mov.Imm(suspects, unswept),
		q.start.Load(r0, stack), q.end.Load(beyond, stack), asm.Sub.Reg32(beyond, r0), asm.JEq.Imm(beyond, 0, ended), asm.JGT.Imm(r0, directLimit/2, doubt),
		q.context.Load(bytes, stack), bpfasm.LoadDataEnd(stop, bytes), bpfasm.LoadData(bytes, bytes), asm.Add.Reg(bytes, r0),
	)
	f.Unless(asm.JGT.Imm(beyond, regex.LongestLead, ""), func() { f.Emit(asm.Mov.Reg(count, beyond)) }) // too short for a guard to pay
	f.AtMostImm(count, longest)
	f.Emit(asm.Sub.Reg(beyond, count))
	f.BindLoop(head, int(longest))
	f.Emit(asm.Add.Imm(bytes, 1), asm.JGT.Reg(bytes, stop, doubt), asm.LoadMem(r0, bytes, -1, asm.Byte))
	f.transition(table, state)
	f.Emit(asm.JLT.Imm(state, initial, outcome), asm.Sub.Imm(count, 1), asm.JSGT.Imm(count, 0, head), asm.JNE.Imm(beyond, 0, alive))
	f.Bind(ended)
	f.atEnd(table, state)
	f.Bind(outcome)
	f.Emit(asm.JEq.Imm(state, dead, isDead), asm.JNE.Imm(state, matched, doubt))
	if f.counting {
		f.cellOffset(table)
		f.Emit(asm.Mov.Reg(r2, r0))
		f.attributeSearch(search, stack, q.attribution)
	} else {
		f.Emit(q.attribution.Set(stack, 0))
	}
	f.Emit(asm.Ja.Label(q.matched))
	f.Bind(alive)
}
