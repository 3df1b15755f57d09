// Package scanner generates the eBPF that follows the plans of package regex, whose comment explains the terms.
//
// A scan has three parts. The quick look (quick.go) reads the frame itself, and settles most payloads. The thorough look
// (thorough.go) copies the frame, confirms hits and runs searches. Fallback scans (fallback.go, chains.go) settle what is left.
// The first few databases get a quick look that is tuned to them. All other code is shared, and reads its constants from tables.
// Calls nest six deep at most, in 288 bytes of stack:
//
//	general or tuned ─ sweep
//	                 ├ thorough ─ sweep
//	                 │          ├ suspects ─ block ─ bucket ─ confirm
//	                 │          ├ chains ─ spot, runs, offer ─ links ─ link
//	                 │          └ searches ─ search ─ walk, race, sweep
//	                 └ fallback ─ nfa ─ feed ─ narrow, medium, or step ─ jumps, record
//	                            ├ bitstream ─ rows, ops
//	                            └ pack ─ feed_pack ─ advance
//
// Every function is global, so that the verifier checks it once, and every loop is counted.
//
// A comment such as "generates (ctx, start, end)" gives the parameters of the eBPF function. A stage is a function whose first
// two parameters are the context and the scanRecord, and "the stage (x, y)" lists only the others. It returns 1 to end the scan.
// A text stage has the frame's copy in place of the context.
package scanner

import (
	"errors"
	"slices"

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
	*generator
	places  []*placed
	calls   []asm.Instructions // by database
	glanced int                // verified instructions
}

type generator struct {
	*tables
	builder    *bpfasm.Builder
	table      bpfasm.Table
	tablesSize offset
	scratch    scratch
	matches    bpfasm.Tallies // if counting

	thorough, fallback      *bpfasm.Func
	frameSweeps, textSweeps map[kernel]*bpfasm.Func
}

// New adds to b the functions and tables that scan for dbs. Earlier databases are the first to get tuned code.
func New(b *bpfasm.Builder, dbs []*regex.Database) (*Set, error) {
	return newSet(b, dbs, tunedAllowance, false)
}

func newSet(b *bpfasm.Builder, dbs []*regex.Database, tuning allowance, counting bool) (*Set, error) {
	t, places := newTables(), make([]*placed, len(dbs))
	t.counting = counting
	dbs = slices.Clone(dbs)
	for i, db := range dbs {
		dbs[i] = db.WithChains()
	}
	tuning.reserveShared(dbs)
	for i, db := range dbs {
		places[i] = t.addDatabase(db, tuning.take(db))
	}
	return generate(b, t, places)
}

func generate(b *bpfasm.Builder, t *tables, places []*placed) (*Set, error) {
	set := &Set{places: places, calls: make([]asm.Instructions, len(places))}
	var g *generator
	var general *bpfasm.Func
	if t.most.patterns > 0 {
		if cpu.IsBigEndian {
			return nil, errors.New("regexes in eBPF need a little-endian machine")
		}
		g = newGenerator(b, t)
		set.generator, general = g, g.general()
	}
	for i, db := range places {
		switch {
		case len(db.NFAs) == 0:
			set.calls[i] = asm.Instructions{asm.Mov.Imm(r0, 0)}
		case db.tuned:
			set.calls[i] = asm.Instructions{asm.Mov.Imm(r4, unswept), asm.Mov.Imm(r5, 0), g.tuned(db).Call()}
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
		tables: t, builder: b, table: b.AddTable(append(t.data, make([]byte, max(slack, t.most.chains.rowBytes()))...)), tablesSize: t.end(), scratch: newScratch(b, t.most),
		frameSweeps: map[kernel]*bpfasm.Func{}, textSweeps: map[kernel]*bpfasm.Func{},
	}
	if g.listing {
		b.AddMap(&ebpf.MapSpec{Name: hitsMap, Type: ebpf.Array, KeySize: 4, ValueSize: hitSize, MaxEntries: 1 + maxHits})
	}
	if g.counting {
		g.matches = b.AddTallies(bpfasm.MatchesMap, t.patterns)
	}
	for _, k := range t.kernels {
		g.textSweeps[k] = g.sharedSweep(k, true)
	}
	for _, k := range t.quickKernels {
		g.frameSweeps[k] = g.sharedSweep(k, false)
	}
	g.thorough, g.fallback = g.thoroughLook(), g.fallbackStage()
	return g
}

func (g *generator) address(dst asm.Register, at offset) asm.Instruction {
	return (g.table + bpfasm.Table(at)).Address(dst)
}
