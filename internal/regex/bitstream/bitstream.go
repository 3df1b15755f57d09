// Package bitstream finds every end of a match in a packet, 64 offsets at a step.
//
// A bit-parallel NFA has a bit for each position of a pattern, and takes a step for each byte. Here the roles are swapped, as in
// Parabix: a bitstream, or row, has a bit for each offset of the payload, and a program takes a few steps for each position.
// The payload is turned into rows once, for all patterns, and no content can slow a step.
package bitstream

// Words is the size of a row.
const Words = 32

// MaxLength is the longest payload. A row has a bit for its end too.
const MaxLength = 64*Words - 1

// A Row names a set of offsets.
type Row uint8

// The rows that describe the payload, then those that a program may write.
const (
	High     Row = 0         // plus n: the byte's high nibble is n
	Low          = High + 16 // plus n: its low nibble is n. Past the end this says nothing
	Through      = Low + 15  // plus n, from 1 to 14: its low nibble is at most n. It too says nothing past the end
	Letters      = Low + 30  // plus n, 0 or 1: its high nibble is 4+n or 6+n
	None         = Letters + 2
	Bytes        = None + 1 // there is a byte
	Offsets      = None + 2 // there is a byte, or the end
	LastByte     = None + 3
	Register     = None + 4 // the first

	Rows = 64
)

// A Kind says what an Op computes. Shifts and carries go towards later offsets.
type Kind uint8

// The kinds.
const (
	Advance Kind = iota // (A & B & C) << 1
	Or                  // A | B&C
	Xor                 // A ^ B&C
	Shift               // A | B<<C, where C is a number from 1 to 63
	Star                // A, and whatever follows one of A by a run of B&C
)

// An Op writes the row To. If that is left empty, the program passes over Skip more ops.
type Op struct {
	Kind        Kind
	To, A, B, C Row
	Skip        uint16
}

// MaxOps is the longest that a program is.
const MaxOps = 1024

// A Program leaves the ends of its matches in Register. It has found none if it skips to past its end.
type Program []Op
