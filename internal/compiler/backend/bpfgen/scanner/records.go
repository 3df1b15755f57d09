package scanner

import (
	"unsafe"

	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/regex/dfa"
)

// An offset is a place in the tables. Nothing lies at 0, so it can mean "none".
type offset uint32

// A field is a place in a record, or on the stack.
type field struct {
	at   int16
	size asm.Size
}

func fieldOf[R, F any](record *R, member *F) field {
	sizes := map[uintptr]asm.Size{1: asm.Byte, 2: asm.Half, 4: asm.Word, 8: asm.DWord}
	return field{int16(uintptr(unsafe.Pointer(member)) - uintptr(unsafe.Pointer(record))), sizes[unsafe.Sizeof(*member)]}
}

func (f field) plus(bytes int16) field { return field{f.at + bytes, f.size} }

func (f field) load(dst, base asm.Register) asm.Instruction {
	return asm.LoadMem(dst, base, f.at, f.size)
}

func (f field) store(base, src asm.Register) asm.Instruction {
	return asm.StoreMem(base, f.at, src, f.size)
}

func (f field) set(base asm.Register, value int32) asm.Instruction {
	// asm.StoreImm refuses double words, which the kernel takes.
	return asm.Instruction{OpCode: asm.StoreImmOp(f.size), Dst: base, Offset: f.at, Constant: int64(value)}
}

// A contextField is at a place that depends on the hook.
type contextField struct {
	load func(dst, context asm.Register) asm.Instruction
}

var frameStart, frameEnd = contextField{bpfasm.LoadData}, contextField{bpfasm.LoadDataEnd}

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
	rowAtEnd = field{256, asm.Half}
	rowNext  = rowAtEnd.plus(2)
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
	scanStart  = fieldOf(&shapes.scan, &shapes.scan.Start)
	scanEnd    = fieldOf(&shapes.scan, &shapes.scan.End)
	scanSpent  = fieldOf(&shapes.scan, &shapes.scan.Spent)
	scanRepaid = fieldOf(&shapes.scan, &shapes.scan.Repaid)
	scanOwing  = fieldOf(&shapes.scan, &shapes.scan.Owing)
	scanCursor = fieldOf(&shapes.scan, &shapes.scan.Cursor)

	databaseMinLength    = fieldOf(&shapes.database, &shapes.database.MinLength)
	databasePatterns     = fieldOf(&shapes.database, &shapes.database.Patterns)
	databaseSearches     = fieldOf(&shapes.database, &shapes.database.Searches)
	databaseSearchesEnd  = fieldOf(&shapes.database, &shapes.database.SearchesEnd)
	databaseFilters      = fieldOf(&shapes.database, &shapes.database.Filters)
	databaseFiltersEnd   = fieldOf(&shapes.database, &shapes.database.FiltersEnd)
	databaseSettlers     = fieldOf(&shapes.database, &shapes.database.Settlers)
	databaseFirstCounter = fieldOf(&shapes.database, &shapes.database.FirstCounter)

	searchOwners  = fieldOf(&shapes.search, &shapes.search.Owners)
	searchPrice   = fieldOf(&shapes.search, &shapes.search.Price)
	searchLead    = fieldOf(&shapes.search, &shapes.search.Lead)
	searchOthers  = fieldOf(&shapes.search, &shapes.search.Others)
	searchTable   = fieldOf(&shapes.search, &shapes.search.Table)
	searchPattern = fieldOf(&shapes.search, &shapes.search.Pattern)

	filterStride      = fieldOf(&shapes.filter, &shapes.filter.Stride)
	filterSpan        = fieldOf(&shapes.filter, &shapes.filter.Span)
	filterMask        = fieldOf(&shapes.filter, &shapes.filter.Mask)
	filterMultiplier  = fieldOf(&shapes.filter, &shapes.filter.Multiplier)
	filterMarkShift   = fieldOf(&shapes.filter, &shapes.filter.MarkShift)
	filterMarks       = fieldOf(&shapes.filter, &shapes.filter.Marks)
	filterPlane       = fieldOf(&shapes.filter, &shapes.filter.Plane)
	filterBucketShift = fieldOf(&shapes.filter, &shapes.filter.BucketShift)
	filterBuckets     = fieldOf(&shapes.filter, &shapes.filter.Buckets)

	entryMask       = fieldOf(&shapes.entry, &shapes.entry.Mask)
	entryValue      = fieldOf(&shapes.entry, &shapes.entry.Value)
	entryGram       = fieldOf(&shapes.entry, &shapes.entry.Gram)
	entryTrigger    = fieldOf(&shapes.entry, &shapes.entry.Trigger)
	entryFactorBack = fieldOf(&shapes.entry, &shapes.entry.FactorBack)
	entryCheckBack  = fieldOf(&shapes.entry, &shapes.entry.CheckBack)

	triggerForward       = fieldOf(&shapes.trigger, &shapes.trigger.Forward)
	triggerBackward      = fieldOf(&shapes.trigger, &shapes.trigger.Backward)
	triggerBackwardFirst = fieldOf(&shapes.trigger, &shapes.trigger.BackwardFirst)
	triggerPattern       = fieldOf(&shapes.trigger, &shapes.trigger.Pattern)
	triggerReach         = fieldOf(&shapes.trigger, &shapes.trigger.Reach)
	triggerLateReach     = fieldOf(&shapes.trigger, &shapes.trigger.LateReach)
	triggerPrice         = fieldOf(&shapes.trigger, &shapes.trigger.Price)
	triggerPatience      = fieldOf(&shapes.trigger, &shapes.trigger.Patience)

	settlerMachine = fieldOf(&shapes.settler, &shapes.settler.Machine)
	settlerProgram = fieldOf(&shapes.settler, &shapes.settler.Program)

	opKind = fieldOf(&shapes.op, &shapes.op.Kind)
	opTo   = fieldOf(&shapes.op, &shapes.op.To)
	opA    = fieldOf(&shapes.op, &shapes.op.A)
	opB    = fieldOf(&shapes.op, &shapes.op.B)
	opC    = fieldOf(&shapes.op, &shapes.op.C)
	opSkip = fieldOf(&shapes.op, &shapes.op.Skip)

	machineAcceptBit = fieldOf(&shapes.machine, &shapes.machine.AcceptBit)
	machineMinLength = fieldOf(&shapes.machine, &shapes.machine.MinLength)
	machineMinEnd    = fieldOf(&shapes.machine, &shapes.machine.MinEnd)
	machineMaxEnd    = fieldOf(&shapes.machine, &shapes.machine.MaxEnd)
	machineWords     = fieldOf(&shapes.machine, &shapes.machine.Words)
	machineJumps     = fieldOf(&shapes.machine, &shapes.machine.Jumps)
	machineJumpsEnd  = fieldOf(&shapes.machine, &shapes.machine.JumpsEnd)
	machineSizeClass = fieldOf(&shapes.machine, &shapes.machine.Size)
	machineClassOf   = fieldOf(&shapes.machine, &shapes.machine.ClassOf[0])

	packMembers  = fieldOf(&shapes.pack, &shapes.pack.Members)
	packStarts   = fieldOf(&shapes.pack, &shapes.pack.Starts)
	packAccepts  = fieldOf(&shapes.pack, &shapes.pack.Accepts)
	packLoops    = fieldOf(&shapes.pack, &shapes.pack.Loops)
	packSkips    = fieldOf(&shapes.pack, &shapes.pack.Skips)
	packLandings = fieldOf(&shapes.pack, &shapes.pack.Landings)
	packOwners   = fieldOf(&shapes.pack, &shapes.pack.Owners[0])
	packReads    = fieldOf(&shapes.pack, &shapes.pack.Reads[0])

	hitMachine = fieldOf(&shapes.hit, &shapes.hit.Machine)
	hitEnd     = fieldOf(&shapes.hit, &shapes.hit.End)

	wordShifts = fieldOf(&shapes.word, &shapes.word.Shifts)
	wordLoops  = fieldOf(&shapes.word, &shapes.word.Loops)

	jumpFrom   = fieldOf(&shapes.jump, &shapes.jump.From)
	jumpTo     = fieldOf(&shapes.jump, &shapes.jump.To)
	jumpFromAt = fieldOf(&shapes.jump, &shapes.jump.FromAt)
	jumpToAt   = fieldOf(&shapes.jump, &shapes.jump.ToAt)
	jumpWhen   = fieldOf(&shapes.jump, &shapes.jump.When)
)
