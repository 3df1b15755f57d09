package table

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
)

// The shape of a tree. One that would exceed these limits is given up, and its boxes are shared among several.
const (
	leafBoxes    = 2 // comparing a box costs about as much as passing a node
	maxLeafBoxes = 8
	maxTreeDepth = 8
	maxCutWidth  = 16
	// maxCopies bounds the boxes in the children of a node, for each box in the node.
	maxCopies = 6
	// A tree may take this much work, counted in cells written and boxes sorted into children, which also bounds its size.
	workPerBox = 100
	spareWork  = 20_000
)

// NewClassifier takes boxes in the order of their rules. Words that the key does not have must be {0, 0} in all.
func NewClassifier(boxes []Box, words, tail int) *Classifier {
	c := &Classifier{Words: words, Tail: tail}
	if len(boxes) > 0 {
		c.plant(pointers(boxes))
	}
	slices.SortStableFunc(c.Trees, func(a, b Tree) int { return cmp.Compare(a.FirstRule, b.FirstRule) })
	return c
}

// plant puts the boxes in one tree if it can. If not, it sets apart those that are narrow in one word, for a cut of that word copies none of them.
func (c *Classifier) plant(boxes []*Box) {
	start := len(c.Cells)
	t := tree{leaves: newLeaves(c), work: spareWork + workPerBox*len(boxes)}
	everything := Box{}
	for w := range c.Words {
		everything.Words[w].High = math.MaxUint32
	}
	if root, fits := t.grow(slices.Clone(boxes), everything, 0); fits {
		c.Trees = append(c.Trees, Tree{root, boxes[0].Rule})
		c.Depth, c.LeafSize = max(c.Depth, t.depth), max(c.LeafSize, t.leafSize)
		return
	}
	c.Cells = c.Cells[:start]
	some, others := divide(boxes, hullOf(boxes, &everything))
	c.plant(some)
	c.plant(others)
}

func divide(boxes []*Box, hull Box) (some, others []*Box) {
	const narrowness = 256
	var wide [MaxKeyWords]int
	isNarrow := func(r Range, w int) bool { return r.High-r.Low <= (hull.Words[w].High-hull.Words[w].Low)/narrowness }
	for _, box := range boxes {
		for w, r := range box.Words {
			if !isNarrow(r, w) {
				wide[w]++
			}
		}
	}
	// Each side gets a fair share, so that the dividing ends soon.
	least := max(1, len(boxes)/256)
	word, starts := mostTelling(boxes, func(r Range, w int) bool {
		return wide[w] >= least && len(boxes)-wide[w] >= least && isNarrow(r, w)
	})
	if starts < 2 {
		return boxes[:len(boxes)/2], boxes[len(boxes)/2:]
	}
	for _, box := range boxes {
		if isNarrow(box.Words[word], word) {
			some = append(some, box)
		} else {
			others = append(others, box)
		}
	}
	return some, others
}

// hullOf returns the smallest box around the parts of the boxes that are in a region.
func hullOf(boxes []*Box, region *Box) Box {
	hull := *boxes[0]
	for _, box := range boxes[1:] {
		for w, r := range box.Words {
			hull.Words[w] = Range{min(hull.Words[w].Low, r.Low), max(hull.Words[w].High, r.High)}
		}
	}
	hull, _ = hull.Meet(region)
	return hull
}

type tree struct {
	leaves
	work, depth, leafSize int
}

// grow returns the branch for the boxes that reach into a region, and whether it fits the limits.
// A key outside their hull may take any branch, since it is in none of them.
func (t *tree) grow(boxes []*Box, region Box, depth int) (Branch, bool) {
	if len(boxes) == 0 {
		return Branch{Head: NoRule}, true
	}
	hull := hullOf(boxes, &region)
	if covers := slices.IndexFunc(boxes, func(box *Box) bool { return box.covers(&hull) }); covers >= 0 {
		boxes = boxes[:covers+1]
	}
	if t.work -= len(boxes); t.work < 0 {
		return Branch{}, false
	}
	if len(boxes) > leafBoxes && depth < maxTreeDepth {
		// A few boxes that no cut tells apart are cheaper to compare.
		if c := bestCut(boxes, &hull); c != nil && (len(boxes) > maxLeafBoxes || c.crowding < float64(len(boxes))-1) {
			return t.node(boxes, hull, c, depth)
		}
	}
	if len(boxes) > maxLeafBoxes {
		return Branch{}, false
	}
	t.depth, t.leafSize = max(t.depth, depth), max(t.leafSize, len(boxes))
	return t.addLeaf(boxes), true
}

func (b *Box) covers(other *Box) bool {
	for w, r := range b.Words {
		if r.Low > other.Words[w].Low || r.High < other.Words[w].High {
			return false
		}
	}
	return true
}

func (t *tree) node(boxes []*Box, hull Box, c *cut, depth int) (Branch, bool) {
	at := len(t.Cells)
	t.Cells, t.work = append(t.Cells, make([]uint32, 2<<c.width)...), t.work-2<<c.width
	runOf, runs := make([]int, 1<<c.width), [][]*Box{}
	for child := range runOf {
		if c.startsRun[child] {
			runs = append(runs, nil)
		}
		runOf[child] = len(runs) - 1
	}
	for _, box := range boxes {
		first, last := c.children(box.Words[c.word])
		for run := runOf[first]; run <= runOf[last]; run++ {
			runs[run] = append(runs[run], box)
		}
	}
	before := t.path[c.word]
	for first := 0; first < len(runOf); {
		last := first
		for last+1 < len(runOf) && !c.startsRun[last+1] {
			last++
		}
		hull.Words[c.word], _ = c.within.Meet(Range{c.lowest(first), c.lowest(last+1) - 1})
		t.path[c.word] = turn{chosen: hull.Words[c.word], among: c.within}
		branch, fits := t.grow(runs[runOf[first]], hull, depth+1)
		if !fits {
			return Branch{}, false
		}
		for ; first <= last; first++ {
			t.Cells[at+2*first], t.Cells[at+2*first+1] = branch.Head, branch.At
		}
	}
	t.path[c.word] = before
	return Branch{1<<31 | uint32(c.word<<16|(32-c.width)<<8|(32-c.width-c.shift)), uint32(at)}, true
}

// A cut divides a range of one word into 1<<width children, by the highest bits in which its values differ.
type cut struct {
	word, shift, width int
	within             Range
	// startsRun marks the children that differ from the one before. The children of a run share one branch.
	startsRun []bool
	// crowding is the number of boxes that a box can expect to share a child with, itself included.
	crowding float64
	copies   int
}

func (c *cut) children(r Range) (first, last int) {
	r, _ = r.Meet(c.within)
	mask := uint32(1)<<c.width - 1
	return int(r.Low >> c.shift & mask), int(r.High >> c.shift & mask)
}

func (c *cut) lowest(child int) uint32 {
	return c.within.Low>>(c.shift+c.width)<<(c.shift+c.width) + uint32(child)<<c.shift
}

// bestCut returns nil if every box fills the hull.
func bestCut(boxes []*Box, hull *Box) *cut {
	var best *cut
	for word, within := range hull.Words {
		differing := bits.Len32(within.Low ^ within.High)
		if !slices.ContainsFunc(boxes, func(box *Box) bool { return box.Words[word].Low > within.Low || box.Words[word].High < within.High }) {
			continue
		}
		c := &cut{word: word, within: within, copies: math.MaxInt}
		for width := min(differing, bits.Len(uint(len(boxes)))+2, maxCutWidth); c.copies > maxCopies*len(boxes); width = max(1, width*2/3) {
			c.shift, c.width = differing-width, width
			c.measure(boxes)
		}
		if best == nil || c.crowding < best.crowding {
			best = c
		}
	}
	return best
}

func (c *cut) measure(boxes []*Box) {
	change := make([]int, 1<<c.width+1)
	c.startsRun = make([]bool, len(change))
	c.startsRun[0] = true
	for _, box := range boxes {
		r := box.Words[c.word]
		first, last := c.children(r)
		change[first], change[last+1] = change[first]+1, change[last+1]-1
		c.startsRun[first], c.startsRun[last+1] = true, true
		// A child that the box only partly fills stands alone.
		if r.Low > max(c.lowest(first), c.within.Low) {
			c.startsRun[first+1] = true
		}
		if r.High < min(c.lowest(last+1)-1, c.within.High) {
			c.startsRun[last] = true
		}
	}
	inChild, squares := 0, 0
	c.copies = 0
	for child := range 1 << c.width {
		if inChild += change[child]; c.startsRun[child] {
			c.copies, squares = c.copies+inChild, squares+inChild*inChild
		}
	}
	c.crowding = float64(squares) / float64(c.copies)
}
