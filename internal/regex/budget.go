package regex

import (
	"github.com/baleen-xdp/baleen/internal/regex/bitstream"
	"github.com/baleen-xdp/baleen/internal/regex/nfa"
)

// The sender chooses the payload, and could make confirming very slow. So a scan counts that work, in bytes read.
//
// When a trigger hits and the count has passed its Price, its pattern becomes pending, and the price is deducted from the
// count. When the count without deductions passes the database's WorkBudget, every pattern becomes pending.
// So a scan never costs more than a few times the cheaper of confirming and fallback scans.
const (
	ConfirmFee = 16  // for each hit, whatever is read
	LongReach  = 256 // the furthest that a confirming automaton reads
	ShortReach = 16  // where reading on is unlikely to pay
	// SetupPrice is added to a price before it is compared. It is that of turning the payload into bitstreams.
	SetupPrice = 24
	// InitialDeduction is taken off the count from the start, since the first fallback scan has a cost even on a short payload.
	InitialDeduction = 192
)

// A price is a number of steps of a bitstream program. These are the terms of StepCost.
const (
	StepSetup = 512 // a step costs this many bytes of payload, even with none
	StepShift = 7
	NFAShift  = 4 // for a payload that is too long for bitstream programs, and is left to NFAs
)

// StepCost is what a price of 1 comes to in bytes read, for a payload of a given length.
func StepCost(length int) int {
	if length > bitstream.MaxLength {
		return length >> NFAShift
	}
	return (length + StepSetup) >> StepShift
}

// triggerMarkup is high because all triggers share one count: most of it may have gone on other patterns than the one that hits.
const triggerMarkup = 4

// MaxWorkBudget keeps all costs within 32 bits.
const MaxWorkBudget = 1 << 16

// nfaPrice is the price of a fallback scan by an NFA. It is at most MaxWorkBudget.
func nfaPrice(m *nfa.BitParallel) int {
	const narrow, wide, each = 200, 600, 100
	if m.Narrow() {
		return narrow
	}
	return min(wide+each*(m.Words+len(m.Jumps)), MaxWorkBudget)
}

// price is the most that the fallback scan of a pattern costs.
func (db *Database) price(pattern int) int {
	if program := db.Bitstreams[pattern]; program != nil {
		return len(program)
	}
	return nfaPrice(db.NFAs[pattern])
}

// priceSearch gives a longer lead to an anchored search, which mostly ends by itself.
func (db *Database) priceSearch(search *Search) (price, lead int) {
	for _, pattern := range search.Patterns {
		price += db.price(pattern)
	}
	switch {
	case (SetupPrice+price)*StepCost(bitstream.MaxLength) >= bitstream.MaxLength:
		return 0, LongReach
	case search.Anchored:
		return price, LongReach
	}
	return price, 2 * ShortReach
}

// workBudget is the price of fallback scans for all patterns. An NFA counts for half, since it often stops early, or runs
// in one register with others.
func (db *Database) workBudget() int {
	total := SetupPrice
	for pattern, program := range db.Bitstreams {
		if program != nil {
			total += len(program)
		} else {
			total += db.price(pattern) / 2
		}
	}
	return min(total, MaxWorkBudget)
}
