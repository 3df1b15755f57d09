package regex

import (
	"github.com/baleen-xdp/baleen/internal/regex/nfa"
	"github.com/baleen-xdp/baleen/internal/regex/stream"
)

// The sender chooses the payload, so a scan counts what confirming costs, in bytes read. Once it has spent the price
// of a trigger that hits, it owes the pattern, and takes the price off its account. Once it has spent its patience in
// all, it owes every pattern. So neither way of deciding costs more than a few times what the other would have.
const (
	ConfirmFee = 16  // for each hit, whatever is read
	LongReach  = 256 // the furthest that a confirming automaton reads
	ShortReach = 16  // where reading on is unlikely to pay
	// Allowance is the price that is spent before any other counts: that of turning a payload into rows.
	Allowance = 24
	// Grace is off the account from the start, since a first debt has a cost whatever the payload's length.
	Grace = 192
)

// Prices are in steps of a stream program. The terms of StepCost:
const (
	StepSetup    = 512 // a step costs this many bytes of payload, even with none
	StepShift    = 7
	MachineShift = 4 // for a payload that is too long for programs, and is left to machines
)

// StepCost is what a price of 1 comes to in bytes read, for a payload of a given length.
func StepCost(length int) int {
	if length > stream.MaxLength {
		return length >> MachineShift
	}
	return (length + StepSetup) >> StepShift
}

// triggerMarkup is high because the account is shared: most of it may have gone on other patterns than the one that hits.
const triggerMarkup = 4

// MostPatience keeps all costs within 32 bits.
const MostPatience = 1 << 16

// machinePrice is at most MostPatience.
func machinePrice(m *nfa.Machine) int {
	const narrow, wide, each = 200, 600, 100
	if m.Narrow() {
		return narrow
	}
	return min(wide+each*(m.Words+len(m.Jumps)), MostPatience)
}

// price is the most that settling a pattern costs.
func (db *Database) price(pattern int) int {
	if program := db.Programs[pattern]; program != nil {
		return len(program)
	}
	return machinePrice(db.Machines[pattern])
}

// priceSearch gives a longer lead to an anchored search, which mostly ends by itself.
func (db *Database) priceSearch(search *Search) (price, lead int) {
	for _, pattern := range search.Patterns {
		price += db.price(pattern)
	}
	switch {
	case (Allowance+price)*StepCost(stream.MaxLength) >= stream.MaxLength:
		return 0, LongReach
	case search.Anchored:
		return price, LongReach
	}
	return price, 2 * ShortReach
}

// patience is the price of all patterns. A machine counts for half, since it shares its pass or stops early.
func (db *Database) patience() int {
	total := Allowance
	for pattern, program := range db.Programs {
		if program != nil {
			total += len(program)
		} else {
			total += db.price(pattern) / 2
		}
	}
	return min(total, MostPatience)
}
