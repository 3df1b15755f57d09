package lower

import (
	"cmp"
	"context"
	"math"

	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/memory"
	"github.com/baleen-xdp/baleen/internal/source"
)

// A policy may have so many blocks of code and boxes, and one more of each for every byte of its file. Only aliases can use them up.
const (
	spareBlocks = 1 << 19
	spareBoxes  = 2 * sparePairs
)

const aliasHint = "write a long match once, in a profile that several routes lead to, or put its addresses in a set"

// The sets may hold sparePrefixes, and one more for each bytesPerPrefix of the policy and its files. Only ranges and exceptions can use them up.
const (
	sparePrefixes  = 1 << 21
	bytesPerPrefix = 4
)

// A budget is what one policy may spend on being lowered.
type budget struct {
	ctx             context.Context
	policy          *policy.Policy
	splitter        splitter
	boxes, prefixes int
	refusal         error // of the first limit that was passed
}

func newBudget(ctx context.Context, p *policy.Policy) *budget {
	return &budget{ctx: ctx, policy: p, splitter: splitter{unlimited: p.Stored}}
}

// err is why the lowering must stop, or nil.
func (b *budget) err() error { return cmp.Or(b.refusal, b.ctx.Err()) }

func (b *budget) refuse(err error) { b.refusal = cmp.Or(b.refusal, err) }

// reserve reports whether to go on with a step that takes about so many bytes, and cannot be stopped halfway.
func (b *budget) reserve(bytes int) bool {
	if b.refusal == nil {
		b.refuse(memory.Room(int64(bytes)))
	}
	return b.err() == nil
}

func (b *budget) exceed(hint, format string, limit int) {
	b.refuse(b.policy.TooLarge(source.Faultf(source.Span{}, format, limit).WithHint("%s", hint)))
}

// addBoxes counts those of one match, and reports whether to go on.
func (b *budget) addBoxes(count int) bool {
	b.boxes += count
	switch limit := spareBoxes + b.policy.Size; {
	case b.policy.Stored:
	case b.splitter.exhausted():
		b.exceed("put a long list of addresses in a set, and test it with `src net @NAME`",
			"`and` multiplies its lists of addresses and ports to more than the limit of %d combinations", sparePairs)
	case b.boxes > limit:
		b.exceed(aliasHint, "with its aliases expanded, its addresses and ports pass the limit of %d combinations", limit)
	}
	return b.err() == nil
}

// addPrefixes counts some of a set's, and reports whether they are within the limit.
func (b *budget) addPrefixes(count int, set *policy.Set) bool {
	limit := sparePrefixes + (b.policy.Size+b.policy.FileSizes)/bytesPerPrefix
	if b.prefixes += count; b.prefixes <= limit || b.policy.Stored {
		return true
	}
	b.refuse(set.Name.Diagnose(source.Faultf(set.Name.Span(), "with this set, the policy's ranges and exceptions take more than the limit of %d prefixes", limit).
		WithHint("a range that does not start and end on the borders of a prefix takes up to 254 of them: round the ranges, or write prefixes")))
	return false
}

// stops is for ir.Builder.Stop.
func (b *budget) stops(f *ir.Func) bool {
	limit := math.MaxInt
	if !b.policy.Stored {
		limit = spareBlocks + b.policy.Size
	}
	if len(f.Blocks) > limit {
		b.exceed(aliasHint, "with its aliases expanded, its matches pass the limit of %d branches", limit)
	}
	return b.err() != nil
}
