package scanner

import (
	"encoding/binary"

	"github.com/baleen-xdp/baleen/internal/regex"
	"github.com/baleen-xdp/baleen/internal/regex/dfa"
	"github.com/baleen-xdp/baleen/internal/regex/nfa"
	"github.com/baleen-xdp/baleen/internal/regex/prefilter"
)

// slack follows the tables. The verifier knows of an offset only that it lies in them, and must see
// that whatever is read from there is still inside the map: at most the largest DFA, or table of marks.
const slack = max(256+2*dfa.MaxCells, 1<<maxMarkBits) + 1024

// tables lays out the plans of all databases.
type tables struct {
	data       []byte
	kinds      offset // the nfa.Kind of each byte
	bitIndex   offset // of each bit, by its bitHash
	most       extents
	dfas       map[*dfa.Table]offset
	tunedMarks map[offset]tunedMarks // by the marks that each replaces
	// kernels are those of all prefilters, and quickKernels those that the shared quick look needs.
	kernels, quickKernels []kernel
	listing               bool // every match is to be reported
	counting, hasPairs    bool
	gates                 int
	patterns              int // in all databases
}

// extents are the largest counts in any database. They bound the loops, and so the verifier's work.
type extents struct {
	patterns, searches, prefilters, entries, words, jumps, ops int
	// quickSearches is among the databases that get the shared quick look.
	quickSearches int
	chains        chainExtents
}

// A placed database knows where its parts are.
type placed struct {
	*regex.Database
	tuned  bool
	at     offset
	record databaseRecord
	nfas   []offset
	gate   offset // 0 if rules do not use its gate
}

func newTables() *tables {
	t := &tables{data: make([]byte, 8), dfas: map[*dfa.Table]offset{}, tunedMarks: map[offset]tunedMarks{}, most: extents{words: 1}}
	var kinds [256]nfa.Kind
	for b := range kinds {
		kinds[b] = nfa.KindOf(byte(b))
	}
	var bitIndex [64]uint8
	for i := range bitIndex {
		bitIndex[bitHash(1<<i)] = uint8(i)
	}
	t.kinds, t.bitIndex = t.add(kinds), t.add(bitIndex)
	return t
}

func (t *tables) end() offset { return offset(len(t.data)) }

// add stores records, one straight after another.
func (t *tables) add(records ...any) offset {
	t.data = append(t.data, make([]byte, -len(t.data)&7)...)
	at := t.end()
	for _, record := range records {
		var err error
		if t.data, err = binary.Append(t.data, binary.LittleEndian, record); err != nil {
			panic(err) // the record's type has no fixed size
		}
	}
	return at
}

func (t *tables) addDatabase(db *regex.Database, tuned bool) *placed {
	p := &placed{Database: db, tuned: tuned}
	if db.Gate != nil && t.gates < mostGates {
		p.gate, t.gates = t.addGate(db.Gate), t.gates+1
	}
	searches, guards := make([]searchRecord, len(db.Searches)), map[*prefilter.Filter]offset{}
	for i, search := range db.Searches {
		searches[i] = t.addSearch(search)
		if guard := search.Guard; guard != nil {
			if guards[guard.Filter] == 0 {
				guards[guard.Filter] = t.add(t.addSieve(p, guard.Filter))
			}
			searches[i].Guard, searches[i].Lead, searches[i].Skip = guards[guard.Filter], uint32(guard.Lead), uint32(guard.Skip)
		}
	}
	triggers := make([]offset, len(db.Triggers))
	for i, trigger := range db.Triggers {
		triggers[i] = t.addTrigger(db, trigger)
	}
	prefilters := make([]prefilterRecord, len(db.Prefilters))
	for i, filter := range db.Prefilters {
		prefilters[i] = t.addSieve(p, filter)
		prefilters[i].BucketShift, prefilters[i].Buckets = uint32(filter.BucketShift), t.addBuckets(filter, triggers)
		prefilters[i].Fee = uint32(probeFee(db, filter))
	}
	p.nfas = t.addNFAs(db.NFAs)
	fallbacks := make([]fallbackRecord, len(p.nfas))
	for i, bitNFA := range p.nfas {
		if fallbacks[i].NFA = bitNFA; !t.listing && db.Bitstreams[i] != nil {
			fallbacks[i].Bitstream = t.addBitstream(db.Bitstreams[i])
		}
	}
	p.record = databaseRecord{
		MinLength: uint32(db.MinLength), Patterns: uint32(len(p.nfas)), Fallbacks: t.add(fallbacks), FirstCounter: uint32(t.patterns),
		WorkBudget: uint32(db.WorkBudget),
	}
	if db.Whole != nil {
		whole := t.addSearch(*db.Whole)
		if tuned && whole.Initial != uint32(initial) { // only the first lists, since a table of pairs takes over 64 KiB
			whole.Pairs, whole.PairShift = t.addPairs(db.Whole.Table)
			t.hasPairs = t.hasPairs || whole.Pairs != 0
		}
		p.record.Whole = t.add(whole)
	}
	if db.Chains != nil {
		p.record.Chains = t.addChains(db)
	}
	if hasQuickLook(db) {
		if p.record.Quick = 1; !tuned {
			t.most.quickSearches = max(t.most.quickSearches, len(db.Searches))
		}
	}
	t.patterns += len(p.nfas)
	p.record.Searches = t.add(searches)
	p.record.SearchesEnd = t.end()
	p.record.Prefilters = t.add(prefilters)
	p.record.PrefiltersEnd = t.end()
	p.at = t.add(p.record)
	t.most.patterns = max(t.most.patterns, len(db.NFAs))
	t.most.searches = max(t.most.searches, len(db.Searches))
	t.most.prefilters = max(t.most.prefilters, len(db.Prefilters))
	return p
}

// probeFee is charged for each block and each marked gram, where giving up is cheap. With chains it is 0 unless a bucket
// is crowded, since the sweeps of a long list find many suspects in ordinary traffic.
func probeFee(db *regex.Database, filter *prefilter.Filter) int {
	const entriesPerFee = 8
	switch {
	case db.Whole != nil:
		return regex.ConfirmFee
	case db.Chains != nil:
		entries, _ := crowding(filter)
		return entries / entriesPerFee
	}
	return 0
}

// addSearch pads the table, if there is room, so that a race can run on past an outcome: the cells that
// dead, matched and undecided would index are then all dead.
func (t *tables) addSearch(search regex.Search) searchRecord {
	table, padding := search.Table, search.Table.Width()
	if len(table.Rows)+padding > dfa.MaxCells || t.listing {
		padding = 0
	}
	record := searchRecord{Table: t.addDFA(table, padding), Initial: uint32(initial) + 2*uint32(padding), Pattern: uint32(search.Patterns[0])}
	if search.Anchored {
		record.Lead = regex.LongestLead
	}
	if t.counting && search.Alone != nil {
		record.Owners = t.add(make([]uint32, padding), cellOwners(search))
	}
	return record
}

func (t *tables) addTrigger(db *regex.Database, trigger regex.Trigger) offset {
	record := triggerRecord{Forward: t.addDFA(trigger.Forward, 0), Pattern: uint32(trigger.Pattern), Price: uint32(trigger.Price)}
	record.Reach, record.LateReach = packReach(trigger.Reach, regex.LongReach), packReach(trigger.LateReach, regex.LongReach)
	if record.PendingAs = record.Pattern; db.Chains.Decides(trigger.Pattern) {
		record.PendingAs, record.Price = uint32(db.Chains.Patterns[0]), regex.ChainsPrice
		if len(db.Chains.Others) == 0 {
			record.GivesUp = 1
		}
	}
	if db.Whole != nil {
		record.GivesUp, record.Price = 1, regex.MaxWorkBudget
		record.Reach = packReach(trigger.Reach, reachBeforeWhole)
		record.LateReach = record.Reach
	}
	if trigger.Backward != nil {
		record.Backward = t.addDFA(trigger.Backward, 0)
	}
	if trigger.BackwardFirst {
		record.BackwardFirst = 1
	}
	return t.add(record)
}

func packReach(r regex.Reach, most int) uint32 {
	return uint32(min(r.Forward, most) | min(r.Backward, most)<<16)
}

func (t *tables) addDFA(table *dfa.Table, padding int) offset {
	if at, known := t.dfas[table]; known {
		return at
	}
	rows := make([]uint16, padding+len(table.Rows))
	for i, state := range table.Rows {
		if rows[padding+i] = 2 * uint16(state); state >= dfa.Initial {
			rows[padding+i] += 2 * uint16(padding)
		}
	}
	t.dfas[table] = t.add(table.ClassOf[:], rows)
	return t.dfas[table]
}

func (t *tables) addBuckets(f *prefilter.Filter, triggers []offset) offset {
	entries := make([]entryRecord, len(f.Entries))
	for i, e := range f.Entries {
		entries[i] = entryRecord{e.Mask, e.Value, e.Gram, triggers[e.Factor], int32(e.FactorBack), int32(e.CheckBack)}
	}
	first, buckets := t.add(entries), make([]uint32, len(f.Buckets))
	for i, start := range f.Buckets {
		buckets[i] = uint32(first) + start*uint32(entrySize)
		t.most.entries = max(t.most.entries, int(start-f.Buckets[max(i-1, 0)]))
	}
	return t.add(buckets)
}

func (t *tables) addNFAs(nfas []*nfa.BitParallel) []offset {
	places := make([]offset, len(nfas))
	for i, bitNFA := range nfas {
		if i%64 == 0 && !t.listing {
			t.addPacks(nfas[i:min(i+64, len(nfas))], places[i:])
		}
		if places[i] == 0 {
			places[i] = t.addNFA(bitNFA)
		}
	}
	return places
}

func (t *tables) addNFA(m *nfa.BitParallel) offset {
	record := nfaRecord{
		AcceptBit: 1 << (m.Accept % 64), MinLength: uint32(m.MinLength), Words: uint32(m.Words), ClassOf: m.ClassOf,
		MinEnd: uint32(min(m.MinEnd, MaxFrame+1)), MaxEnd: uint32(min(m.MaxEnd, MaxFrame)),
	}
	words := make([]wordRecord, m.Words)
	for i := range words {
		words[i] = wordRecord{m.Shifts[i], m.Loops[i]}
	}
	var jumps []jumpRecord
	for _, j := range m.Jumps {
		jumps = append(jumps, jumpRecord{j.From, j.To, 8 * j.FromWord, 8 * j.ToWord, uint32(j.When)})
	}
	switch {
	case m.Bounded() || t.listing: // only step knows where it is in the payload
	case m.Narrow():
		record.Size, jumps = narrowSize, append(jumps, make([]jumpRecord, nfa.NarrowJumps-len(jumps))...)
	case m.Words <= mediumWords && len(jumps) <= mediumJumps:
		record.Size = mediumSize
	}
	record.Jumps = t.add() + offset(nfaSize) + offset(len(words))*offset(wordSize)
	record.JumpsEnd = record.Jumps + offset(len(jumps))*offset(jumpSize)
	t.most.words, t.most.jumps = max(t.most.words, m.Words), max(t.most.jumps, len(jumps))
	return t.add(record, words, jumps, m.Reads)
}
