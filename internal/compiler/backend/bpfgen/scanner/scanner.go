// Package scanner generates the eBPF that follows the plans of package regex, whose comment explains the terms.
//
// One set of table-driven functions serves any number of databases. The first few databases also get tuned code, which has
// their constants built in, for frames of ordinary size. Calls nest six deep at most, in 288 bytes of stack:
//
//	general or tuned ─ database ─ probes ─ bucket ─ confirm ─ forward, backward, add_pending
//	                 │          │        └ sift
//	                 │          └ searches ─ search ─ forward, add_pending
//	                 └ fallback ─ nfa ─ feed ─ narrow, medium, or step ─ jumps, record
//	                            ├ bitstream ─ rows, ops
//	                            └ pack ─ feed_pack ─ advance
//
// Every function is global, so that the verifier checks it once, and every loop is counted.
//
// A comment such as "generates (ctx, start, end)" gives the parameters of the eBPF function. A stage is a function whose first
// two parameters are the context and the scanRecord, and "the stage (x, y)" lists only the others. It returns 1 to end the scan.
package scanner

import (
	"errors"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/cpu"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/regex"
)

// MaxFrame is the longest frame whose payload can be scanned. The largest IP packet fits with room to spare.
const MaxFrame = 72 << 10

// A Set is the scanners of one program.
type Set struct {
	calls []asm.Instructions // by database
}

type generator struct {
	builder    *bpfasm.Builder
	table      bpfasm.Table
	tablesSize offset
	kinds      offset
	most       extents
	scratch    scratch
	listing    bool
	counting   bool
	matches    bpfasm.Tallies // if counting

	addPending, fallback, sift *bpfasm.Func
	direct, copying            stages
	// These two are only for XDP with frags. At TC the kernel gathers a packet.
	gather   *bpfasm.Func
	gathered stages
}

// New adds to b the functions and tables that scan for dbs. Earlier databases are the first to get tuned code.
func New(b *bpfasm.Builder, dbs []*regex.Database) (*Set, error) {
	return newSet(b, dbs, tunedAllowance, false)
}

func newSet(b *bpfasm.Builder, dbs []*regex.Database, tuning allowance, counting bool) (*Set, error) {
	t, places := newTables(), make([]*placed, len(dbs))
	t.counting = counting
	for i, db := range dbs {
		places[i] = t.addDatabase(db)
	}
	return generate(b, t, places, tuning)
}

func generate(b *bpfasm.Builder, t *tables, places []*placed, tuning allowance) (*Set, error) {
	set := &Set{calls: make([]asm.Instructions, len(places))}
	var g *generator
	var general *bpfasm.Func
	if t.most.patterns > 0 {
		if cpu.IsBigEndian {
			return nil, errors.New("regexes in eBPF need a little-endian machine")
		}
		g = newGenerator(b, t)
		general = g.general()
		if g.gather != nil {
			tuning = allowance{tuning.functions - gatheredCost.functions, tuning.verified - gatheredCost.verified}
		}
	}
	for i, db := range places {
		switch {
		case len(db.NFAs) == 0:
			set.calls[i] = asm.Instructions{asm.Mov.Imm(r0, 0)}
		case tuning.take(db):
			set.calls[i] = asm.Instructions{g.tuned(db).Call()}
		default:
			set.calls[i] = asm.Instructions{asm.Mov.Imm(r4, int32(db.at)), general.Call()}
		}
	}
	return set, nil
}

// Call emits a scan for the database with the given index. It takes the context in R1, and in R2 and R3 the
// offsets in the frame at which the payload starts and ends. It leaves 0 or 1 in R0, and clobbers R1 to R5.
// A payload that is not empty must lie behind at least eight bytes of headers.
func (s *Set) Call(f *bpfasm.Func, db int) { f.Emit(s.calls[db]...) }

func newGenerator(b *bpfasm.Builder, t *tables) *generator {
	g := &generator{
		builder: b, table: b.AddTable(append(t.data, make([]byte, slack)...)),
		tablesSize: t.end(), kinds: t.kinds, most: t.most, scratch: newScratch(b, t.most),
	}
	if g.listing = t.listing; g.listing {
		b.AddMap(&ebpf.MapSpec{Name: hitsMap, Type: ebpf.Array, KeySize: 4, ValueSize: hitSize, MaxEntries: 1 + maxHits})
	}
	if g.counting = t.counting; g.counting {
		g.matches = b.AddTallies(bpfasm.MatchesMap, t.patterns)
	}
	g.addPending, g.fallback, g.sift = g.pendingAdder(), g.fallbackStage(), g.sifting()
	g.direct, g.copying = g.stages(direct), g.stages(copying)
	if b.Hook == bpfasm.XDPFrags {
		g.gather, g.gathered = g.gathering(), g.stages(gathered)
	}
	return g
}

func (g *generator) address(dst asm.Register, at offset) asm.Instruction {
	return (g.table + bpfasm.Table(at)).Address(dst)
}

// general generates (ctx, start, end, database), which scans a payload for any database.
func (g *generator) general() *bpfasm.Func {
	f := g.function("general", bpfasm.Context, scalar, scalar, scalar)
	f.locate(r5, r4)
	f.Emit(
		asm.Mov.Reg(cursor, r4), databaseMinLength.Load(r4, r5),
		asm.Mov.Reg(r0, r3), asm.Sub.Reg(r0, r2), asm.JLT.Reg(r0, r4, f.No),
	)
	f.beginScan()
	f.runStages(asm.Mov.Reg(r3, cursor))
	return f.endScan(asm.Mov.Reg(r3, cursor), g.most.patterns)
}

// beginScan takes the arguments of Call.
func (f *function) beginScan() {
	f.Frame = int16(scanSize)
	f.pointAtScan()
	f.Emit(
		asm.Mov.Reg(ctx, r1),
		scanStart.Store(scan, r2), scanEnd.Store(scan, r3),
		scanSpent.Set(scan, 0), scanDeducted.Set(scan, regex.InitialDeduction),
		scanPending.Set(scan, pendingNone), scanCursor.Set(scan, 0),
	)
}

func (f *function) pointAtScan() { f.Point(scan, stack, -int16(scanSize)) }

// checkDirect jumps unless the payload ends in the frame's first buffer, and by limit.
func (f *function) checkDirect(limit int32, otherwise string) {
	f.Emit(
		scanEnd.Load(r1, scan), asm.JGT.Imm(r1, limit, otherwise),
		bpfasm.LoadData(r0, ctx), asm.Add.Reg(r0, r1), bpfasm.LoadDataEnd(r1, ctx), asm.JGT.Reg(r0, r1, otherwise),
	)
}

// runStages runs the table-driven stages with the reader that the frame needs.
func (f *function) runStages(loadDatabase asm.Instruction) {
	far, done := f.NewLabel(), f.NewLabel()
	f.Emit(loadDatabase)
	f.checkDirect(directLimit, far)
	f.try(f.direct.database)
	f.Emit(asm.Ja.Label(done))
	f.Bind(far)
	if f.gather != nil {
		f.Emit(asm.Mov.Reg(r1, ctx), asm.Mov.Reg(r2, scan), f.gather.Call(), loadDatabase)
		f.Unless(asm.JEq.Imm32(r0, 0, ""), func() {
			f.try(f.gathered.database)
			f.Emit(asm.Ja.Label(done))
		})
	}
	f.try(f.copying.database)
	f.Bind(done)
}
