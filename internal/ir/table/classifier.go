package table

import "encoding/binary"

// MaxKeyWords is the longest key of a classifier.
const MaxKeyWords = 11

// NoRule is the answer for a key that no rule holds. It is above the number of every rule.
const NoRule = 1<<31 - 1

// A Classifier finds the first rule that holds a key, where a rule is a box: a range for each word of the key.
//
// It is a few decision trees. A node branches on a run of bits of one word, and a leaf lists the few boxes left, which
// are then compared whole. Boxes that would be copied into many branches of one tree go to another, which cuts other words.
type Classifier struct {
	// Words is the length of a key. The last Tail of them are read from the packet.
	Words, Tail int
	// Trees are in the order of their first rules.
	Trees []Tree
	// Cells holds children, leaves and boxes. Generated code reads the layouts that are given below.
	Cells []uint32
	// Depth is the most nodes on the way to a leaf, and LeafSize the most boxes in one.
	Depth, LeafSize int
}

// A Tree is a root, and the lowest rule that is in the tree.
type Tree struct {
	Root      Branch
	FirstRule uint32
}

// A Branch is two cells. For a node, Head is 1<<31 | word<<16 | right<<8 | left, and its children start at cell At:
// it picks child (key[word] << left) >> right, in 32 bits.
//
// A leaf lists rules in order, each followed by the cell at which its box starts, and ends with NoRule. The first rule is in Head,
// and the rest of the list starts at cell At. A box is the lowest value and the span of each word.
// Equal lists and boxes are stored once, so thousands of rules for one host and port each take little more than their branches.
type Branch struct{ Head, At uint32 }

// CutWordMask leaves the word of a node's Head>>16.
const CutWordMask = 0xf

// IsNode reports whether it has children.
func (b Branch) IsNode() bool { return b.Head > NoRule }

// First returns the first rule that holds the key, or NoRule. If there is a tail, the last of args is its offset in the packet.
func (c *Classifier) First(args []uint32, packet []byte) uint32 {
	var key [MaxKeyWords]uint32
	copy(key[:], args)
	for i := range c.Tail {
		key[c.Words-c.Tail+i] = binary.BigEndian.Uint32(packet[int(args[len(args)-1])+4*i:])
	}
	best := uint32(NoRule)
	for _, tree := range c.Trees {
		if tree.FirstRule >= best {
			break
		}
		branch := tree.Root
		for branch.IsNode() {
			child := branch.At + 2*(key[branch.Head>>16&CutWordMask]<<(branch.Head&31)>>(branch.Head>>8&31))
			branch = Branch{c.Cells[child], c.Cells[child+1]}
		}
		best = c.firstInLeaf(branch, key[:c.Words], best)
	}
	return best
}

func (c *Classifier) firstInLeaf(leaf Branch, key []uint32, best uint32) uint32 {
next:
	for rule, list := leaf.Head, c.Cells[leaf.At:]; rule < best; rule, list = list[1], list[2:] {
		box := c.Cells[list[0]:]
		for i, word := range key {
			if word-box[2*i] > box[2*i+1] {
				continue next
			}
		}
		return rule
	}
	return best
}
