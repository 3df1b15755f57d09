package scanner

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/baleen-xdp/baleen/internal/regex"
	"github.com/baleen-xdp/baleen/internal/regex/dfa"
	"github.com/baleen-xdp/baleen/internal/regex/nfa"
	"github.com/baleen-xdp/baleen/internal/regex/prefilter"
)

// slack follows the tables. The verifier knows of an offset only that it lies in them, and must see
// that whatever is read from there is still inside the map: at most the largest DFA or table of marks.
const slack = max(256+2*dfa.MaxCells, prefilter.MaxMarks) + 1024

// tables lays out the plans of all databases.
type tables struct {
	data     []byte
	kinds    offset         // the nfa.Kind of each byte
	planes   map[int]*marks // by size: the table that is being filled
	most     extents
	dfas     map[*dfa.Table]offset
	listing  bool // every match is to be reported
	counting bool
	patterns int // in all databases
}

// extents are the largest counts in any database. They bound the loops, and so the verifier's work.
type extents struct {
	patterns, searches, prefilters, entries, words, jumps, ops, others int
}

type marks struct {
	at   offset
	used int
}

// A placed database knows where its parts are.
type placed struct {
	*regex.Database
	at         offset
	record     databaseRecord
	searches   []searchRecord
	prefilters []prefilterRecord
	nfas       []offset
}

func newTables() *tables {
	t := &tables{data: make([]byte, 8), planes: map[int]*marks{}, dfas: map[*dfa.Table]offset{}, most: extents{words: 1}}
	var kinds [256]nfa.Kind
	for b := range kinds {
		kinds[b] = nfa.KindOf(byte(b))
	}
	t.kinds = t.add(kinds)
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

func (t *tables) addDatabase(db *regex.Database) *placed {
	p := &placed{Database: db}
	for _, search := range db.Searches {
		record := searchRecord{Table: t.addDFA(search.Table), Pattern: uint32(search.Patterns[0])}
		if record.Price, record.Lead = uint32(search.Price), uint32(search.Lead); search.Price > 0 {
			others := slices.Repeat([]uint32{regex.MaxPatterns}, len(search.Patterns))
			for i, pattern := range search.Patterns[1:] {
				others[i] = uint32(pattern)
			}
			record.Others, t.most.others = t.add(others), max(t.most.others, len(others)-1)
		}
		if t.counting && search.Alone != nil {
			record.Owners = t.add(cellOwners(search))
		}
		p.searches = append(p.searches, record)
	}
	triggers := make([]offset, len(db.Triggers))
	for i, trigger := range db.Triggers {
		record := triggerRecord{Forward: t.addDFA(trigger.Forward), Pattern: uint32(trigger.Pattern)}
		record.Reach, record.LateReach = packReach(trigger.Reach), packReach(trigger.LateReach)
		record.Price, record.WorkBudget = uint32(trigger.Price), uint32(db.WorkBudget)
		if trigger.Backward != nil {
			record.Backward = t.addDFA(trigger.Backward)
		}
		if trigger.BackwardFirst {
			record.BackwardFirst = 1
		}
		triggers[i] = t.add(record)
	}
	for _, filter := range db.Prefilters {
		p.prefilters = append(p.prefilters, t.addPrefilter(filter, triggers))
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
	}
	t.patterns += len(p.nfas)
	p.record.Searches = t.add(p.searches)
	p.record.SearchesEnd = t.end()
	p.record.Prefilters = t.add(p.prefilters)
	p.record.PrefiltersEnd = t.end()
	p.at = t.add(p.record)
	t.most.patterns = max(t.most.patterns, len(db.NFAs))
	t.most.searches = max(t.most.searches, len(db.Searches))
	t.most.prefilters = max(t.most.prefilters, len(db.Prefilters))
	return p
}

func packReach(r regex.Reach) uint32 { return uint32(r.Forward | r.Backward<<16) }

func (t *tables) addDFA(table *dfa.Table) offset {
	if at, known := t.dfas[table]; known {
		return at
	}
	rows := make([]uint16, len(table.Rows))
	for i, state := range table.Rows {
		rows[i] = 2 * uint16(state)
	}
	t.dfas[table] = t.add(table.ClassOf[:], rows)
	return t.dfas[table]
}

func (t *tables) addPrefilter(f *prefilter.Filter, triggers []offset) prefilterRecord {
	entries := make([]entryRecord, len(f.Entries))
	for i, e := range f.Entries {
		entries[i] = entryRecord{e.Mask, e.Value, e.Gram, triggers[e.Factor], int32(e.FactorBack), int32(e.CheckBack)}
	}
	first, buckets := t.add(entries), make([]uint32, len(f.Buckets))
	for i, start := range f.Buckets {
		buckets[i] = uint32(first) + start*uint32(entrySize)
		t.most.entries = max(t.most.entries, int(start-f.Buckets[max(i-1, 0)]))
	}
	record := prefilterRecord{
		Stride: uint32(f.Stride), Span: uint32(f.Span()),
		Mask: f.Mask(), Multiplier: f.Multiplier, MarkShift: uint32(f.MarkShift),
		BucketShift: uint32(f.BucketShift), Buckets: t.add(buckets),
	}
	record.Marks, record.Plane = t.addMarks(f.Marks)
	return record
}

// addMarks spreads a set of bits over bytes, which take half the instructions to test.
func (t *tables) addMarks(set []uint64) (at offset, plane uint32) {
	size := 64 * len(set)
	table := t.planes[size]
	if table == nil || table.used == 8 {
		table = &marks{at: t.add(make([]byte, size))}
		t.planes[size] = table
	}
	plane = 1 << table.used
	table.used++
	for i, word := range set {
		for ; word != 0; word &= word - 1 {
			t.data[int(table.at)+64*i+bits.TrailingZeros64(word)] |= byte(plane)
		}
	}
	return table.at, plane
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
