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
	Start, End      uint32 // of the payload in the frame
	Spent, Deducted uint32 // on confirming, in bytes read: see regex/budget.go
	Pending         uint32
	Cursor          uint32 // where the next call of a loop goes on
	Budget, Step    uint32 // the most that may be spent; and regex.StepCost
}

// The values of scanRecord.Pending.
const (
	pendingNone = iota // the pending set still holds an earlier scan's bits
	pendingSome
	pendingAll // the work budget is spent: a stage that returns 1 has stopped, not matched
)

// A databaseRecord's prefilters lie right after its searches, so an offset tells how far a scan has come.
type databaseRecord struct {
	MinLength, Patterns       uint32
	Searches, SearchesEnd     offset
	Prefilters, PrefiltersEnd offset
	Whole                     offset // of a searchRecord
	Chains                    offset
	Fallbacks                 offset // of a fallbackRecord for each pattern
	FirstCounter              uint32 // in MatchesMap
	WorkBudget                uint32
	Quick                     uint32 // 1 if the quick look can rule a payload out
}

// A fallbackRecord says how to run the fallback scan of one pattern.
type fallbackRecord struct {
	NFA       offset // or its pack
	Bitstream offset
}

type searchRecord struct {
	Table        offset
	Initial      uint32 // the state. It is more than initial if the table is padded for a race
	Pattern      uint32
	Owners       offset // of a pattern for each cell, if the search is for several and matches are counted
	Lead         uint32 // the bytes to read one by one at first
	Guard        offset // of a prefilterRecord
	Skip         uint32
	Pairs        offset // of its table of pairs, if it has one
	PairShift, _ uint32
}

type prefilterRecord struct {
	Keys                        [maxLaneKeys]uint64
	LaneMask                    uint64
	Kernel                      uint32 // its number
	Stride, Probes, Slack       uint32
	Mask, Multiplier, MarkShift uint32
	Marks                       offset // a byte for each mark: 0 or 1
	ScreenShift                 uint32
	Screens                     offset
	BucketShift                 uint32
	Buckets                     offset // of the offsets of their entries
	Fee                         uint32 // for each block and each hit
	MarkMask                    uint32 // Mask, but it keeps the case of letters if there are marks for each case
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
	Price                  uint32
	PendingAs              uint32 // the pattern whose bit of the pending set stands for it
	GivesUp                uint32 // 1 if one pass settles all the patterns of the prefilters
}

// An nfaRecord is followed by a wordRecord for each word, then its jumps, then its vectors of reads.
type nfaRecord struct {
	AcceptBit        uint64 // in the last word
	MinLength, Words uint32
	MinEnd, MaxEnd   uint32
	Jumps, JumpsEnd  offset // the reads begin where the jumps end
	Size             uint64
	ClassOf          [256]uint8
}

// The values of nfaRecord.Size. With 0, the NFA is run by single steps.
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
	scanSize      = int32(unsafe.Sizeof(scanRecord{}))
	fallbackSize  = int32(unsafe.Sizeof(fallbackRecord{}))
	searchSize    = int32(unsafe.Sizeof(searchRecord{}))
	prefilterSize = int32(unsafe.Sizeof(prefilterRecord{}))
	entrySize     = int32(unsafe.Sizeof(entryRecord{}))
	nfaSize       = int16(unsafe.Sizeof(nfaRecord{}))
	wordSize      = int16(unsafe.Sizeof(wordRecord{}))
	hitSize       = uint32(unsafe.Sizeof(hitRecord{}))
	jumpSize      = int16(unsafe.Sizeof(jumpRecord{}))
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
	filter   prefilterRecord
	entry    entryRecord
	trigger  triggerRecord
	bitNFA   nfaRecord
	word     wordRecord
	jump     jumpRecord
	pack     packRecord
	hit      hitRecord
	fallback fallbackRecord
	op       opRecord
}

var (
	scanStart    = bpfasm.FieldOf(&shapes.scan, &shapes.scan.Start)
	scanEnd      = bpfasm.FieldOf(&shapes.scan, &shapes.scan.End)
	scanSpent    = bpfasm.FieldOf(&shapes.scan, &shapes.scan.Spent)
	scanDeducted = bpfasm.FieldOf(&shapes.scan, &shapes.scan.Deducted)
	scanPending  = bpfasm.FieldOf(&shapes.scan, &shapes.scan.Pending)
	scanCursor   = bpfasm.FieldOf(&shapes.scan, &shapes.scan.Cursor)
	scanBudget   = bpfasm.FieldOf(&shapes.scan, &shapes.scan.Budget)
	scanStep     = bpfasm.FieldOf(&shapes.scan, &shapes.scan.Step)

	databaseMinLength     = bpfasm.FieldOf(&shapes.database, &shapes.database.MinLength)
	databasePatterns      = bpfasm.FieldOf(&shapes.database, &shapes.database.Patterns)
	databaseSearches      = bpfasm.FieldOf(&shapes.database, &shapes.database.Searches)
	databaseSearchesEnd   = bpfasm.FieldOf(&shapes.database, &shapes.database.SearchesEnd)
	databasePrefilters    = bpfasm.FieldOf(&shapes.database, &shapes.database.Prefilters)
	databasePrefiltersEnd = bpfasm.FieldOf(&shapes.database, &shapes.database.PrefiltersEnd)
	databaseFallbacks     = bpfasm.FieldOf(&shapes.database, &shapes.database.Fallbacks)
	databaseFirstCounter  = bpfasm.FieldOf(&shapes.database, &shapes.database.FirstCounter)
	databaseWhole         = bpfasm.FieldOf(&shapes.database, &shapes.database.Whole)
	databaseChains        = bpfasm.FieldOf(&shapes.database, &shapes.database.Chains)
	databaseWorkBudget    = bpfasm.FieldOf(&shapes.database, &shapes.database.WorkBudget)
	databaseQuick         = bpfasm.FieldOf(&shapes.database, &shapes.database.Quick)

	searchTable     = bpfasm.FieldOf(&shapes.search, &shapes.search.Table)
	searchInitial   = bpfasm.FieldOf(&shapes.search, &shapes.search.Initial)
	searchPattern   = bpfasm.FieldOf(&shapes.search, &shapes.search.Pattern)
	searchOwners    = bpfasm.FieldOf(&shapes.search, &shapes.search.Owners)
	searchLead      = bpfasm.FieldOf(&shapes.search, &shapes.search.Lead)
	searchSkip      = bpfasm.FieldOf(&shapes.search, &shapes.search.Skip)
	searchPairs     = bpfasm.FieldOf(&shapes.search, &shapes.search.Pairs)
	searchPairShift = bpfasm.FieldOf(&shapes.search, &shapes.search.PairShift)
	searchGuard     = bpfasm.FieldOf(&shapes.search, &shapes.search.Guard)

	prefilterKeys        = bpfasm.FieldOf(&shapes.filter, &shapes.filter.Keys[0])
	prefilterKernel      = bpfasm.FieldOf(&shapes.filter, &shapes.filter.Kernel)
	prefilterStride      = bpfasm.FieldOf(&shapes.filter, &shapes.filter.Stride)
	prefilterProbes      = bpfasm.FieldOf(&shapes.filter, &shapes.filter.Probes)
	prefilterSlack       = bpfasm.FieldOf(&shapes.filter, &shapes.filter.Slack)
	prefilterMask        = bpfasm.FieldOf(&shapes.filter, &shapes.filter.Mask)
	prefilterMultiplier  = bpfasm.FieldOf(&shapes.filter, &shapes.filter.Multiplier)
	prefilterMarkShift   = bpfasm.FieldOf(&shapes.filter, &shapes.filter.MarkShift)
	prefilterMarkMask    = bpfasm.FieldOf(&shapes.filter, &shapes.filter.MarkMask)
	prefilterLaneMask    = bpfasm.FieldOf(&shapes.filter, &shapes.filter.LaneMask)
	prefilterMarks       = bpfasm.FieldOf(&shapes.filter, &shapes.filter.Marks)
	prefilterScreenShift = bpfasm.FieldOf(&shapes.filter, &shapes.filter.ScreenShift)
	prefilterScreens     = bpfasm.FieldOf(&shapes.filter, &shapes.filter.Screens)
	prefilterBucketShift = bpfasm.FieldOf(&shapes.filter, &shapes.filter.BucketShift)
	prefilterBuckets     = bpfasm.FieldOf(&shapes.filter, &shapes.filter.Buckets)
	prefilterFee         = bpfasm.FieldOf(&shapes.filter, &shapes.filter.Fee)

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
	triggerPendingAs     = bpfasm.FieldOf(&shapes.trigger, &shapes.trigger.PendingAs)
	triggerReach         = bpfasm.FieldOf(&shapes.trigger, &shapes.trigger.Reach)
	triggerLateReach     = bpfasm.FieldOf(&shapes.trigger, &shapes.trigger.LateReach)
	triggerPrice         = bpfasm.FieldOf(&shapes.trigger, &shapes.trigger.Price)
	triggerGivesUp       = bpfasm.FieldOf(&shapes.trigger, &shapes.trigger.GivesUp)

	fallbackNFA       = bpfasm.FieldOf(&shapes.fallback, &shapes.fallback.NFA)
	fallbackBitstream = bpfasm.FieldOf(&shapes.fallback, &shapes.fallback.Bitstream)

	opKind = bpfasm.FieldOf(&shapes.op, &shapes.op.Kind)
	opTo   = bpfasm.FieldOf(&shapes.op, &shapes.op.To)
	opA    = bpfasm.FieldOf(&shapes.op, &shapes.op.A)
	opB    = bpfasm.FieldOf(&shapes.op, &shapes.op.B)
	opC    = bpfasm.FieldOf(&shapes.op, &shapes.op.C)
	opSkip = bpfasm.FieldOf(&shapes.op, &shapes.op.Skip)

	nfaAcceptBit = bpfasm.FieldOf(&shapes.bitNFA, &shapes.bitNFA.AcceptBit)
	nfaMinLength = bpfasm.FieldOf(&shapes.bitNFA, &shapes.bitNFA.MinLength)
	nfaMinEnd    = bpfasm.FieldOf(&shapes.bitNFA, &shapes.bitNFA.MinEnd)
	nfaMaxEnd    = bpfasm.FieldOf(&shapes.bitNFA, &shapes.bitNFA.MaxEnd)
	nfaWords     = bpfasm.FieldOf(&shapes.bitNFA, &shapes.bitNFA.Words)
	nfaJumps     = bpfasm.FieldOf(&shapes.bitNFA, &shapes.bitNFA.Jumps)
	nfaJumpsEnd  = bpfasm.FieldOf(&shapes.bitNFA, &shapes.bitNFA.JumpsEnd)
	nfaSizeClass = bpfasm.FieldOf(&shapes.bitNFA, &shapes.bitNFA.Size)
	nfaClassOf   = bpfasm.FieldOf(&shapes.bitNFA, &shapes.bitNFA.ClassOf[0])

	packMembers  = bpfasm.FieldOf(&shapes.pack, &shapes.pack.Members)
	packStarts   = bpfasm.FieldOf(&shapes.pack, &shapes.pack.Starts)
	packAccepts  = bpfasm.FieldOf(&shapes.pack, &shapes.pack.Accepts)
	packLoops    = bpfasm.FieldOf(&shapes.pack, &shapes.pack.Loops)
	packSkips    = bpfasm.FieldOf(&shapes.pack, &shapes.pack.Skips)
	packLandings = bpfasm.FieldOf(&shapes.pack, &shapes.pack.Landings)
	packOwners   = bpfasm.FieldOf(&shapes.pack, &shapes.pack.Owners[0])
	packReads    = bpfasm.FieldOf(&shapes.pack, &shapes.pack.Reads[0])

	hitNFA = bpfasm.FieldOf(&shapes.hit, &shapes.hit.NFA)
	hitEnd = bpfasm.FieldOf(&shapes.hit, &shapes.hit.End)

	wordShifts = bpfasm.FieldOf(&shapes.word, &shapes.word.Shifts)
	wordLoops  = bpfasm.FieldOf(&shapes.word, &shapes.word.Loops)

	jumpFrom   = bpfasm.FieldOf(&shapes.jump, &shapes.jump.From)
	jumpTo     = bpfasm.FieldOf(&shapes.jump, &shapes.jump.To)
	jumpFromAt = bpfasm.FieldOf(&shapes.jump, &shapes.jump.FromAt)
	jumpToAt   = bpfasm.FieldOf(&shapes.jump, &shapes.jump.ToAt)
	jumpWhen   = bpfasm.FieldOf(&shapes.jump, &shapes.jump.When)
)
