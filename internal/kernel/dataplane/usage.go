package dataplane

// Usage is how much of the kernel's memory the filters of a namespace use.
type Usage struct {
	// TableBytes is the size of what the policies in force were compiled to: their sets, classifiers and automata.
	TableBytes uint64
	// Buckets, Bans and Known are zero until a policy needs them.
	Buckets, Bans, Known Fill
	// Added is the entries that were added to sets while they ran.
	Added Fill
}

// A Fill is how full a table of fixed size is.
type Fill struct{ Entries, Capacity int }
