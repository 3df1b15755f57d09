package bpfasm

// The maps that the code generator makes, and that whoever loads a program finds by name.
const (
	// CountersMap is Tallies, with one for each of the program's labels.
	CountersMap = "baleen_counters"
	// MatchesMap is Tallies, of which only the packets are used.
	// It has one for each pattern of each database, in their order.
	MatchesMap = "baleen_matches"
	// FlagsMap is an array whose one value is the words that ir.Flag reads.
	FlagsMap = "baleen_flags"
)

// Mappable is BPF_F_MMAPABLE, which package unix has only on Linux. It lets user space map an array's value,
// and starts that value on a page.
const Mappable = 1 << 10
