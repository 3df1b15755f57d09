package rexdb

// The constants and records of format 1, as c/format.h describes them. The header is frozen, and has older names:
// a filter is a prefilter, a machine is an NFA, a program is a bitstream program, and patience is the work budget.

const (
	format     = 1
	chunkStep  = 1 << 20
	chunkSlack = 1 << 18

	slots          = 4096
	tries          = 16
	slotMultiplier = 0x9e3779b1
	pairs          = 1 << 30

	maxPatterns   = 32768
	maxPrefilters = 4
	maxBucket     = 256
	maxWords      = 1024
	maxJumps      = 16384
	maxOps        = 1025
	narrowJumps   = 4
	markShift     = 46
	maxRowsSize   = 1 << 16
	maxNote       = 256
)

var strides = [...]int{1, 2, 3, 4, 5, 6, 8, 12, 16}

// An offset is a place in an image.
type offset uint32

type label struct {
	Format, ID      uint32
	Patterns, Epoch uint64
	Loaded          int64
	Size            uint64
	Note            [maxNote]byte
}

const (
	labelSize = 40 + maxNote
	chunkSize = labelSize + chunkStep + chunkSlack
)

type prefilterRecord struct {
	MarkMultiplier                uint64
	MarkMask                      uint32
	Marks                         offset
	GramMask, Span, Stride        uint32
	BucketMultiplier, BucketShift uint32
	Buckets                       offset
}

type databaseRecord struct {
	MinLength, WorkBudget uint32
	Head                  offset
	PatternCount          uint32
	Patterns              offset
	SearchCount           uint32
	Searches              offset
	PrefilterCount        uint32
	Prefilters            [maxPrefilters]prefilterRecord
	Kinds                 [256]uint8
}

type entryRecord struct {
	Mask, Value           uint64
	Gram                  uint32
	Trigger               offset
	FactorBack, CheckBack int32
}

type triggerRecord struct {
	Pattern           uint32
	Forward, Backward offset
	BackwardFirst     uint32
	Reach, LateReach  [2]uint16
	Price             uint32
}

type searchRecord struct {
	Automaton   offset
	WordCount   uint32
	Words       offset
	Price, Lead uint32
}

type wordRecord struct{ Index, Bits uint64 }

type automatonRecord struct {
	Columns [256]uint8
	IDs     offset
}

// The outcomes in an automaton's cells.
const (
	cellDead      uint16 = 1
	cellUndecided uint16 = 3
	cellMatched   uint16 = 5
	cellEnded     uint16 = 7
)

// The flags of a pattern.
const (
	flagShared = 1 << iota
	flagOnce
	flagLeftmost
)

type patternRecord struct {
	ID, Flags                    uint32
	MinEnd, MaxEnd, MinLength    uint32
	Forward, Backward, Bitstream offset
}

// The kinds that follow those of package bitstream, whose rows and kinds are the format's.
const (
	opFound = 5 + iota
	opFailed
)

type nfaRecord struct {
	Words, Accept, JumpCount uint32
	Jumps, Reads             offset
	Narrow                   uint32
	Classes                  [256]uint8
}

type edgesRecord struct{ Shifts, Loops uint64 }

type jumpRecord struct {
	From, To         uint64
	FromWord, ToWord uint16
	When             uint32
}
