package scanner

import (
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/regex"
	"github.com/baleen-xdp/baleen/internal/regex/dfa"
)

// A listing program reports every match. Its DFAs only make patterns pending, and its NFAs write the end of each match to a map.

// MaxTestRun is the longest data that a TestRun takes: what the kernel's test run can present as one frame.
const MaxTestRun = 71 << 10

const (
	hitsMap = "baleen_hits"
	// maxHits leaves room for all the hits of one NFA, so a scan that fills the map can go on from the last.
	maxHits = 1 << 17
	// testRunHeader is the size of what stands before the data in a frame. It begins with the frame's length.
	testRunHeader = 16
)

// A hitRecord is an element of the map. Element 0 is different: it has the first NFA to run, and the count of hits.
type hitRecord struct {
	NFA offset
	End uint32
}

// newListing returns a program that returns 1 if it stopped because the map is full, and where its NFAs are.
func newListing(db *regex.Database) (*ebpf.CollectionSpec, []offset, error) {
	b, t := bpfasm.New(), newTables()
	b.Hook, t.listing = bpfasm.XDPFrags, true
	place := t.addDatabase(listingPlan(db), false)
	set, err := generate(b, t, []*placed{place})
	if err != nil {
		return nil, nil, err
	}
	main := b.Main()
	short := main.NewLabel()
	main.Emit(
		bpfasm.LoadData(r3, r1), bpfasm.LoadDataEnd(r4, r1), asm.Mov.Reg(r0, r3), asm.Add.Imm(r0, testRunHeader), asm.JGT.Reg(r0, r4, short),
		asm.LoadMem(r3, r3, 0, asm.Word), asm.Mov.Imm(r2, testRunHeader),
	)
	set.Call(main, 0)
	main.Emit(asm.Return())
	main.Bind(short)
	main.Emit(asm.Mov.Imm(r0, 0), asm.Return())
	spec, err := b.Build()
	return spec, place.nfas, err
}

// listingPlan returns a plan whose DFAs make a pattern pending where they would match, and whose searches are each for one pattern.
func listingPlan(db *regex.Database) *regex.Database {
	undecide := func(table dfa.Table) *dfa.Table {
		table.Rows = slices.Clone(table.Rows)
		table.MakeMatchesUndecided()
		return &table
	}
	plan := &regex.Database{
		MinLength: db.MinLength, WorkBudget: regex.MaxWorkBudget, Prefilters: db.Prefilters, Triggers: slices.Clone(db.Triggers), NFAs: db.NFAs,
	}
	for _, search := range db.Searches {
		table := undecide(*search.Table)
		for i := range search.Patterns {
			plan.Searches = append(plan.Searches, regex.Search{
				Table: table, Patterns: search.Patterns[i : i+1], Anchored: search.Anchored,
			})
		}
	}
	for i, trigger := range db.Triggers {
		plan.Triggers[i].Forward = undecide(*trigger.Forward)
	}
	return plan
}

// findHit looks up the element of the map whose index is in R0, and leaves the pointer there.
func (f *function) findHit(missing string) {
	f.Lookup(hitsMap, f.Keep(r0).At, missing)
}

// skipIfListed returns 0 if an earlier run has listed the NFA in a slot.
func (f *function) skipIfListed(bitNFA bpfasm.Field) {
	f.Emit(asm.Mov.Imm(r0, 0))
	f.findHit(f.No)
	f.Emit(hitNFA.Load(r0, r0), bitNFA.Load(r3, stack), asm.JLT.Reg(r3, r0, f.No))
}

// record generates (NFA, end), which returns 1 if the map is full.
func (g *generator) record() *bpfasm.Func {
	const bitNFA, end, head = asm.R6, asm.R7, asm.R8
	f := g.function("record", scalar, scalar)
	f.Emit(asm.Mov.Reg(bitNFA, r1), asm.Mov.Reg(end, r2), asm.Mov.Imm(r0, 0))
	f.findHit(f.No)
	f.Emit(asm.Mov.Reg(head, r0), hitEnd.Load(counter, head), asm.Add.Imm(counter, 1), asm.Mov.Reg(r0, counter))
	f.findHit(f.Yes())
	f.Emit(hitNFA.Store(r0, bitNFA), hitEnd.Store(r0, end), hitEnd.Store(head, counter))
	return f.Finish()
}
