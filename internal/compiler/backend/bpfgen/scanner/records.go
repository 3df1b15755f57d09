package scanner

import (
	"unsafe"

	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/regex/dfa"
)

// An offset is a place in the tables. Nothing lies at 0, so it can mean "none".
type offset uint32

// A scanRecord is the state of one scan. It lies on the stack of the function that a rule calls.
type scanRecord struct {
	Start, End    uint32 // of the payload in the frame
	Spent, Repaid uint32 // on confirming, in bytes read; and how much of that has led to a debt
	Owing         uint32
	Cursor        uint32 // where the next call of a loop goes on
}

// The values of scanRecord.Owing.
const (
	owingNone = iota // the ledger still holds an earlier scan's bits
	owingSome
	owingAll // patience has ended, and the stages return 1 only to stop
)

type databaseRecord struct {
	MinLength, Patterns   uint32
	Searches, SearchesEnd offset
	Filters, FiltersEnd   offset
	Settlers              offset // of a settlerRecord for each pattern
	FirstCounter          uint32 // in MatchesMap
}

type settlerRecord struct {
	Machine offset // or its pack
	Program offset
}

type searchRecord struct {
	Table       offset
	Pattern     uint32
	Price, Lead uint32
	Others      offset // if it has a price: its patterns but the first, then regex.MaxPatterns
	Owners      offset // of a pattern for each cell, if the search is for several and matches are counted
}

type filterRecord struct {
	Stride, Span                uint32
	Mask, Multiplier, MarkShift uint32
	Marks                       offset // a byte for each mark, whose bits are shared among eight filters
	Plane                       uint32 // this filter's bit
	BucketShift                 uint32
	Buckets                     offset // of the offsets of their entries
}

type entryRecord struct {
	Mask, Value           uint64
	Gram                  uint32
	Trigger               offset
	FactorBack, CheckBack int32
}

type triggerRecord struct {
	Forward, Backward      offset
	BackwardFirst, Pattern uint32
	Reach, LateReach       uint32 // forward, and above it backward
	Price, Patience        uint32
}

// A machineRecord is followed by a wordRecord for each word, then its jumps, then its vectors of reads.
type machineRecord struct {
	AcceptBit        uint64 // in the last word
	MinLength, Words uint32
	MinEnd, MaxEnd   uint32
	Jumps, JumpsEnd  offset // the reads begin where the jumps end
	Size             uint64
	ClassOf          [256]uint8
}

// The values of machineRecord.Size. With 0, the machine is run by single steps.
const (
	narrowSize = 1 + iota // one word, and jumps padded to nfa.NarrowJumps
	mediumSize
)

type wordRecord struct{ Shifts, Loops uint64 }

type jumpRecord struct {
	From, To     uint64
	FromAt, ToAt uint16 // byte offsets in a vector
	When         uint32
}

const (
	scanSize    = int32(unsafe.Sizeof(scanRecord{}))
	settlerSize = int32(unsafe.Sizeof(settlerRecord{}))
	searchSize  = int32(unsafe.Sizeof(searchRecord{}))
	filterSize  = int32(unsafe.Sizeof(filterRecord{}))
	entrySize   = int32(unsafe.Sizeof(entryRecord{}))
	machineSize = int16(unsafe.Sizeof(machineRecord{}))
	wordSize    = int16(unsafe.Sizeof(wordRecord{}))
	hitSize     = uint32(unsafe.Sizeof(hitRecord{}))
	jumpSize    = int16(unsafe.Sizeof(jumpRecord{}))
)

// A DFA is its class of each byte, then its rows. States are doubled, to be byte offsets in the rows.
const (
	dead      = 2 * int32(dfa.Dead)
	matched   = 2 * int32(dfa.Matched)
	undecided = 2 * int32(dfa.Undecided)
	initial   = 2 * int32(dfa.Initial)
)

var (
	rowAtEnd = bpfasm.Field{At: 256, Size: asm.Half}
	rowNext  = rowAtEnd.Plus(2)
)

// shapes exists only to have its fields measured.
var shapes struct {
	scan     scanRecord
	database databaseRecord
	search   searchRecord
	filter   filterRecord
	entry    entryRecord
	trigger  triggerRecord
	machine  machineRecord
	word     wordRecord
	jump     jumpRecord
	pack     packRecord
	hit      hitRecord
	settler  settlerRecord
	op       opRecord
}

var (
	scanStart  = bpfasm.FieldOf(&shapes.scan, &shapes.scan.Start)
	scanEnd    = bpfasm.FieldOf(&shapes.scan, &shapes.scan.End)
	scanSpent  = bpfasm.FieldOf(&shapes.scan, &shapes.scan.Spent)
	scanRepaid = bpfasm.FieldOf(&shapes.scan, &shapes.scan.Repaid)
	scanOwing  = bpfasm.FieldOf(&shapes.scan, &shapes.scan.Owing)
	scanCursor = bpfasm.FieldOf(&shapes.scan, &shapes.scan.Cursor)

	databaseMinLength    = bpfasm.FieldOf(&shapes.database, &shapes.database.MinLength)
	databasePatterns     = bpfasm.FieldOf(&shapes.database, &shapes.database.Patterns)
	databaseSearches     = bpfasm.FieldOf(&shapes.database, &shapes.database.Searches)
	databaseSearchesEnd  = bpfasm.FieldOf(&shapes.database, &shapes.database.SearchesEnd)
	databaseFilters      = bpfasm.FieldOf(&shapes.database, &shapes.database.Filters)
	databaseFiltersEnd   = bpfasm.FieldOf(&shapes.database, &shapes.database.FiltersEnd)
	databaseSettlers     = bpfasm.FieldOf(&shapes.database, &shapes.database.Settlers)
	databaseFirstCounter = bpfasm.FieldOf(&shapes.database, &shapes.database.FirstCounter)

	searchOwners  = bpfasm.FieldOf(&shapes.search, &shapes.search.Owners)
	searchPrice   = bpfasm.FieldOf(&shapes.search, &shapes.search.Price)
	searchLead    = bpfasm.FieldOf(&shapes.search, &shapes.search.Lead)
	searchOthers  = bpfasm.FieldOf(&shapes.search, &shapes.search.Others)
	searchTable   = bpfasm.FieldOf(&shapes.search, &shapes.search.Table)
	searchPattern = bpfasm.FieldOf(&shapes.search, &shapes.search.Pattern)

	filterStride      = bpfasm.FieldOf(&shapes.filter, &shapes.filter.Stride)
	filterSpan        = bpfasm.FieldOf(&shapes.filter, &shapes.filter.Span)
	filterMask        = bpfasm.FieldOf(&shapes.filter, &shapes.filter.Mask)
	filterMultiplier  = bpfasm.FieldOf(&shapes.filter, &shapes.filter.Multiplier)
	filterMarkShift   = bpfasm.FieldOf(&shapes.filter, &shapes.filter.MarkShift)
	filterMarks       = bpfasm.FieldOf(&shapes.filter, &shapes.filter.Marks)
	filterPlane       = bpfasm.FieldOf(&shapes.filter, &shapes.filter.Plane)
	filterBucketShift = bpfasm.FieldOf(&shapes.filter, &shapes.filter.BucketShift)
	filterBuckets     = bpfasm.FieldOf(&shapes.filter, &shapes.filter.Buckets)

	entryMask       = bpfasm.FieldOf(&shapes.entry, &shapes.entry.Mask)
	entryValue      = bpfasm.FieldOf(&shapes.entry, &shapes.entry.Value)
	entryGram       = bpfasm.FieldOf(&shapes.entry, &shapes.entry.Gram)
	entryTrigger    = bpfasm.FieldOf(&shapes.entry, &shapes.entry.Trigger)
	entryFactorBack = bpfasm.FieldOf(&shapes.entry, &shapes.entry.FactorBack)
	entryCheckBack  = bpfasm.FieldOf(&shapes.entry, &shapes.entry.CheckBack)

	triggerForward       = bpfasm.FieldOf(&shapes.trigger, &shapes.trigger.Forward)
	triggerBackward      = bpfasm.FieldOf(&shapes.trigger, &shapes.trigger.Backward)
	triggerBackwardFirst = bpfasm.FieldOf(&shapes.trigger, &shapes.trigger.BackwardFirst)
	triggerPattern       = bpfasm.FieldOf(&shapes.trigger, &shapes.trigger.Pattern)
	triggerReach         = bpfasm.FieldOf(&shapes.trigger, &shapes.trigger.Reach)
	triggerLateReach     = bpfasm.FieldOf(&shapes.trigger, &shapes.trigger.LateReach)
	triggerPrice         = bpfasm.FieldOf(&shapes.trigger, &shapes.trigger.Price)
	triggerPatience      = bpfasm.FieldOf(&shapes.trigger, &shapes.trigger.Patience)

	settlerMachine = bpfasm.FieldOf(&shapes.settler, &shapes.settler.Machine)
	settlerProgram = bpfasm.FieldOf(&shapes.settler, &shapes.settler.Program)

	opKind = bpfasm.FieldOf(&shapes.op, &shapes.op.Kind)
	opTo   = bpfasm.FieldOf(&shapes.op, &shapes.op.To)
	opA    = bpfasm.FieldOf(&shapes.op, &shapes.op.A)
	opB    = bpfasm.FieldOf(&shapes.op, &shapes.op.B)
	opC    = bpfasm.FieldOf(&shapes.op, &shapes.op.C)
	opSkip = bpfasm.FieldOf(&shapes.op, &shapes.op.Skip)

	machineAcceptBit = bpfasm.FieldOf(&shapes.machine, &shapes.machine.AcceptBit)
	machineMinLength = bpfasm.FieldOf(&shapes.machine, &shapes.machine.MinLength)
	machineMinEnd    = bpfasm.FieldOf(&shapes.machine, &shapes.machine.MinEnd)
	machineMaxEnd    = bpfasm.FieldOf(&shapes.machine, &shapes.machine.MaxEnd)
	machineWords     = bpfasm.FieldOf(&shapes.machine, &shapes.machine.Words)
	machineJumps     = bpfasm.FieldOf(&shapes.machine, &shapes.machine.Jumps)
	machineJumpsEnd  = bpfasm.FieldOf(&shapes.machine, &shapes.machine.JumpsEnd)
	machineSizeClass = bpfasm.FieldOf(&shapes.machine, &shapes.machine.Size)
	machineClassOf   = bpfasm.FieldOf(&shapes.machine, &shapes.machine.ClassOf[0])

	packMembers  = bpfasm.FieldOf(&shapes.pack, &shapes.pack.Members)
	packStarts   = bpfasm.FieldOf(&shapes.pack, &shapes.pack.Starts)
	packAccepts  = bpfasm.FieldOf(&shapes.pack, &shapes.pack.Accepts)
	packLoops    = bpfasm.FieldOf(&shapes.pack, &shapes.pack.Loops)
	packSkips    = bpfasm.FieldOf(&shapes.pack, &shapes.pack.Skips)
	packLandings = bpfasm.FieldOf(&shapes.pack, &shapes.pack.Landings)
	packOwners   = bpfasm.FieldOf(&shapes.pack, &shapes.pack.Owners[0])
	packReads    = bpfasm.FieldOf(&shapes.pack, &shapes.pack.Reads[0])

	hitMachine = bpfasm.FieldOf(&shapes.hit, &shapes.hit.Machine)
	hitEnd     = bpfasm.FieldOf(&shapes.hit, &shapes.hit.End)

	wordShifts = bpfasm.FieldOf(&shapes.word, &shapes.word.Shifts)
	wordLoops  = bpfasm.FieldOf(&shapes.word, &shapes.word.Loops)

	jumpFrom   = bpfasm.FieldOf(&shapes.jump, &shapes.jump.From)
	jumpTo     = bpfasm.FieldOf(&shapes.jump, &shapes.jump.To)
	jumpFromAt = bpfasm.FieldOf(&shapes.jump, &shapes.jump.FromAt)
	jumpToAt   = bpfasm.FieldOf(&shapes.jump, &shapes.jump.ToAt)
	jumpWhen   = bpfasm.FieldOf(&shapes.jump, &shapes.jump.When)
)
