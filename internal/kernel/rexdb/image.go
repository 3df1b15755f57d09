package rexdb

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"
	"sort"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/regex"
	"github.com/baleen-xdp/baleen/internal/regex/bitstream"
	"github.com/baleen-xdp/baleen/internal/regex/nfa"
	"github.com/baleen-xdp/baleen/internal/regex/prefilter"
)

// maxImage keeps a database, which lies in the kernel's memory, to a size that a server can spare.
const maxImage = 1 << 30

// markMultiplier is 2^64 divided by the golden ratio, which spreads grams over the top bits of the product.
const markMultiplier = 0x9e3779b97f4a7c15

// An encoder writes a plan as an image. What every scan reads comes first, so that it lies in chunk 0.
type encoder struct {
	db    *regex.Database
	image []byte
	err   error

	order []int    // the plan's patterns, by id
	place []uint32 // of each in order
	flags map[uint32]uint32
}

func encode(db *regex.Database) ([]byte, error) {
	e := newEncoder(db)
	e.limit(len(db.NFAs), maxPatterns, "patterns")
	if e.limit(len(db.Prefilters), maxPrefilters, "filters"); e.err != nil {
		return nil, e.err
	}
	record := databaseRecord{
		MinLength: clamp(db.MinLength), WorkBudget: clamp(db.WorkBudget),
		PatternCount: uint32(len(db.NFAs)), SearchCount: uint32(len(db.Searches)), PrefilterCount: uint32(len(db.Prefilters)),
	}
	for b := range record.Kinds {
		record.Kinds[b] = uint8(slices.Index(kinds[:], nfa.KindOf(byte(b))))
	}
	e.add(record)
	for i, filter := range db.Prefilters {
		record.Prefilters[i] = e.prefilter(filter)
	}
	searches := make([]searchRecord, len(db.Searches))
	record.Searches = e.add(searches)
	for i, search := range db.Searches {
		searches[i] = e.search(search)
	}
	e.put(record.Searches, searches)
	if len(searches) == 1 && db.Searches[0].Anchored && len(e.image) <= chunkStep {
		record.Head = searches[0].Automaton
	}
	triggers := make([]triggerRecord, len(db.Triggers))
	firstTrigger := e.add(triggers)
	for i, filter := range db.Prefilters {
		record.Prefilters[i].Buckets = e.buckets(filter, firstTrigger)
	}
	for i, trigger := range db.Triggers {
		triggers[i] = e.trigger(trigger)
	}
	e.put(firstTrigger, triggers)
	record.Patterns = e.patterns()
	e.put(0, record)
	return e.image, e.err
}

func newEncoder(db *regex.Database) *encoder {
	e := &encoder{db: db, place: make([]uint32, len(db.Reports)), flags: map[uint32]uint32{}}
	for i, report := range db.Reports {
		flags, seen := e.flags[report.ID]
		if seen {
			flags |= flagShared
		}
		if report.Once {
			flags |= flagOnce
		}
		if report.Backward != nil {
			flags |= flagLeftmost
		}
		e.flags[report.ID], e.order = flags, append(e.order, i)
	}
	slices.SortStableFunc(e.order, func(a, b int) int { return cmp.Compare(db.Reports[a].ID, db.Reports[b].ID) })
	for place, pattern := range e.order {
		e.place[pattern] = uint32(place)
	}
	return e
}

func clamp(n int) uint32 { return uint32(min(n, math.MaxInt32)) }

func (e *encoder) limit(count, limit int, what string) {
	if count > limit && e.err == nil {
		e.err = &bpfasm.LimitError{What: what, Need: count, Limit: limit}
	}
}

// add appends records with no gap between them, and returns where the first starts. After an error it adds nothing.
func (e *encoder) add(records ...any) offset {
	if e.err != nil {
		return 0
	}
	e.image = append(e.image, make([]byte, -len(e.image)&7)...)
	at := offset(len(e.image))
	for _, record := range records {
		if e.err == nil {
			e.image, e.err = binary.Append(e.image, binary.LittleEndian, record)
		}
	}
	e.limit(len(e.image), maxImage, "bytes of tables")
	return at
}

// put fills in a record that add made room for.
func (e *encoder) put(at offset, record any) {
	if e.err == nil {
		_, e.err = binary.Encode(e.image[at:], binary.LittleEndian, record)
	}
}

// prefilter adds the marks, and leaves the buckets for later.
func (e *encoder) prefilter(f *prefilter.Filter) prefilterRecord {
	stride := strides[sort.SearchInts(strides[:], f.Stride+1)-1] // a shorter one than the plan's misses nothing
	record := prefilterRecord{
		GramMask: f.Mask(), Span: uint32(f.Span()), Stride: uint32(stride),
		BucketMultiplier: prefilter.HashMultiplier, BucketShift: uint32(f.BucketShift),
	}
	size := 1 << 16
	if record.MarkMultiplier = pairs; f.Hashed() {
		record.MarkMultiplier, size = markMultiplier, min(64*len(f.Marks), 1<<(64-markShift))
	}
	record.MarkMask = uint32(size - 1)
	marks := make([]byte, size)
	for _, entry := range f.Entries {
		marks[uint64(entry.Gram)*record.MarkMultiplier>>markShift&uint64(size-1)] = 1
	}
	record.Marks = e.add(marks)
	return record
}

func (e *encoder) buckets(f *prefilter.Filter, firstTrigger offset) offset {
	entrySize, triggerSize := offset(binary.Size(entryRecord{})), offset(binary.Size(triggerRecord{}))
	starts, entries := make([]uint32, len(f.Buckets)), make([]entryRecord, len(f.Entries))
	for i, entry := range f.Entries {
		entries[i] = entryRecord{
			Mask: entry.Mask, Value: entry.Value, Gram: entry.Gram, Trigger: firstTrigger + offset(entry.Factor)*triggerSize,
			FactorBack: int32(entry.FactorBack), CheckBack: int32(entry.CheckBack),
		}
	}
	at, firstEntry := e.add(starts), e.add(entries)
	for i, start := range f.Buckets {
		starts[i] = uint32(firstEntry + offset(start)*entrySize)
		e.limit(int(start-f.Buckets[max(i-1, 0)]), maxBucket, "factors with one hash")
	}
	e.put(at, starts)
	return at
}

func (e *encoder) patterns() offset {
	records := make([]patternRecord, len(e.order))
	at := e.add(records)
	for i, pattern := range e.order {
		m, report := e.db.NFAs[pattern], e.db.Reports[pattern]
		records[i] = patternRecord{
			ID: report.ID, Flags: e.flags[report.ID],
			MinEnd: clamp(m.MinEnd), MaxEnd: clamp(m.MaxEnd), MinLength: clamp(m.MinLength), Forward: e.bitNFA(m),
		}
		if program := e.db.Bitstreams[pattern]; program != nil {
			records[i].Bitstream = e.bitstream(program)
		}
		if report.Backward != nil {
			records[i].Backward = e.bitNFA(report.Backward)
		}
	}
	e.put(at, records)
	return at
}

func (e *encoder) bitstream(p bitstream.Program) offset {
	e.limit(len(p)+1, maxOps, "steps in a pattern")
	var ops []byte
	for _, op := range append(slices.Clip(p), bitstream.Op{Kind: opFound}, bitstream.Op{Kind: opFailed}) {
		ops = append(ops, byte(op.Kind), byte(op.To), byte(op.A), byte(op.B), byte(op.C), 0)
		ops = binary.LittleEndian.AppendUint16(ops, op.Skip)
	}
	return e.add(ops)
}

func (e *encoder) bitNFA(m *nfa.BitParallel) offset {
	e.limit(64*m.Words, 64*maxWords, "positions in a pattern")
	e.limit(len(m.Jumps), maxJumps, "branches in a pattern")
	record := nfaRecord{Words: uint32(m.Words), Accept: uint32(m.Accept), JumpCount: uint32(len(m.Jumps)), Classes: m.ClassOf}
	edges, jumps := make([]edgesRecord, m.Words), make([]jumpRecord, max(len(m.Jumps), narrowJumps))
	for i := range edges {
		edges[i] = edgesRecord{m.Shifts[i], m.Loops[i]}
	}
	for i, jump := range m.Jumps {
		jumps[i] = jumpRecord{jump.From, jump.To, jump.FromWord, jump.ToWord, contexts(jump.When)}
	}
	if m.Words == 1 && len(jumps) == narrowJumps {
		record.Narrow = 1
	}
	at := e.add(record, edges)
	record.Jumps, record.Reads = e.add(jumps), e.add(m.Reads)
	e.put(at, record)
	return at
}

// kinds are in the order of their numbers in the format.
var kinds = [...]nfa.Kind{nfa.Outside, nfa.Newline, nfa.LastNewline, nfa.WordByte, nfa.OtherByte}

func contexts(when nfa.Context) (set uint32) {
	for i, before := range kinds {
		for j, after := range kinds {
			if when&nfa.Between(before, after) != 0 {
				set |= 1 << (i*len(kinds) + j)
			}
		}
	}
	return set
}
