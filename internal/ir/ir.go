// Package ir is the compiler's one intermediate form: an acyclic graph of blocks in SSA form, over
// unsigned 32-bit numbers. It knows no protocol.
//
// Length checks are ordinary branches, and a load or a division is only ever reached behind the
// branch that makes it safe. So every value but a count or a call is pure, and a pass may drop it or compute it again.
package ir

import (
	"github.com/baleen-xdp/baleen/internal/ir/table"
	"github.com/baleen-xdp/baleen/internal/regex"
)

// A Func judges one packet and returns a number.
type Func struct {
	// Blocks starts with the entry, and every edge leads to a later block.
	Blocks []*Block
	// NumValues exceeds the ID of every value.
	NumValues int
	*Data
}

// Data is what a function's values refer to by index. Passes share it.
type Data struct {
	Tables      [][]uint32
	Sets        []*table.Prefixes
	Classifiers []*table.Classifier
	Databases   []*regex.Database
	Services    []Service
	Counters    int
	// DatabaseNames is set only for a policy.
	DatabaseNames []string
	// Usual has the values that some fields have in most traffic, the more common ones repeated. It only guides guesses.
	Usual map[Field][]uint32
}

// A Field is what a load reads at a fixed offset.
type Field struct {
	Load   Op
	Offset uint32
}

// A Block runs its phis at once, then its values in order, then leaves by its Exit.
type Block struct {
	ID     int // index in Func.Blocks
	Phis   []*Value
	Values []*Value
	Exit   Exit
	X, Y   *Value // operands of Exit
	// Succs holds one edge for a jump. For a branch it holds two to different blocks, the true one first.
	Succs []Edge
	Preds []Edge
	// Rare marks code that few packets reach, which a back end may move out of the way.
	Rare bool

	dominance
}

// An Edge is the far end of a link between blocks: Block.Preds[Index] or Block.Succs[Index] leads back.
type Edge struct {
	Block *Block
	Index int
}

// An Exit is the way out of a block.
type Exit uint8

// The exits. Every comparison is one of the three branches, with its operands or its edges swapped.
const (
	Return    Exit = iota // X
	Jump                  //
	IfEqual               // X == Y
	IfGreater             // X > Y
	IfAnyBit              // X & Y != 0
)

// IsBranch reports whether the exit chooses between two edges.
func (e Exit) IsBranch() bool { return e >= IfEqual }

// Holds evaluates a branch.
func (e Exit) Holds(x, y uint32) bool {
	switch e {
	case IfEqual:
		return x == y
	case IfGreater:
		return x > y
	default:
		return x&y != 0
	}
}

// A Value is a number, defined once.
type Value struct {
	ID   int
	Op   Op
	Imm  uint32
	Args []*Value
	// Block is nil for constants and lengths, which are at hand everywhere.
	Block *Block
}

// IsConst reports whether v is a constant, which Imm then holds.
func (v *Value) IsConst() bool { return v.Op == Const }

// Is reports whether v is the constant c.
func (v *Value) Is(c uint32) bool { return v.Op == Const && v.Imm == c }

// An Op is what a value computes.
type Op uint8

// The operations.
const (
	Const      Op = iota // Imm
	Length               // the bytes of the packet that can be read
	WireLength           // the bytes that it had on the wire, of which a capture may lack some
	Phi                  // Args[i], on coming from Preds[i]

	// Loads are big-endian, from offset Args[0] + Imm.
	Load8
	Load16
	Load32

	Add
	Sub
	Mul
	Div
	Mod
	And
	Or
	Xor
	Shl // by 32 or more gives 0
	Shr // likewise

	Table    // Tables[Imm][Args[0]], which must exist
	InSet32  // 1 if Sets[Imm] holds the key Args[0], else 0
	InSet128 // 1 if Sets[Imm] holds the 16 bytes at offset Args[0], else 0
	Scan     // 1 if Databases[Imm] matches the bytes from offset Args[0] up to Args[1], else 0
	// Classify is the first rule of Classifiers[Imm] that holds a key, or table.NoRule. The key is Args, except that for
	// a classifier with a Tail, the last argument is the offset of that many big-endian words in the packet.
	Classify
	// Flag is word Imm of those that the operator can change while the program runs in the kernel, and else 0. Args[0] is 0.
	Flag
	Call  // the answer of Services[Imm] to Args
	Count // adds the packet to counter Args[0], and has no value
)

// LoadSize is the number of bytes that a load reads, and 0 for any other operation.
func (op Op) LoadSize() uint32 {
	switch op {
	case Load8:
		return 1
	case Load16:
		return 2
	case Load32:
		return 4
	default:
		return 0
	}
}

// IsArithmetic reports whether Eval applies to op.
func (op Op) IsArithmetic() bool { return op >= Add && op <= Shr }

// Commutes reports whether the operands of op can change places.
func (op Op) Commutes() bool { return op == Add || op == Mul || op == And || op == Or || op == Xor }

// IsPinned reports whether a value stays where it is, because it may have an effect or more operands than passes follow.
func (op Op) IsPinned() bool { return op == Count || op == Call || op == Classify }

// Eval computes an arithmetic operation. A divisor must not be 0.
func (op Op) Eval(x, y uint32) uint32 {
	switch op {
	case Add:
		return x + y
	case Sub:
		return x - y
	case Mul:
		return x * y
	case Div:
		return x / y
	case Mod:
		return x % y
	case And:
		return x & y
	case Or:
		return x | y
	case Xor:
		return x ^ y
	case Shl:
		return x << y
	case Shr:
		return x >> y
	default:
		panic("ir: not arithmetic: " + op.String())
	}
}

// Operands returns the values that the block's exit reads.
func (b *Block) Operands() []*Value {
	switch {
	case b.Exit == Return:
		return []*Value{b.X}
	case b.Exit.IsBranch():
		return []*Value{b.X, b.Y}
	default:
		return nil
	}
}
