package table

// leaves writes those of one tree.
type leaves struct {
	*Classifier
	// path has the last cut of each word on the way to the present leaf.
	path    [MaxKeyWords]turn
	boxesAt map[[MaxKeyWords]Range]uint32
	listsAt map[[2 * maxLeafBoxes]uint32]uint32
}

// A turn is a node's choice of a child. A word that takes it, and is among the node's values, is one of those chosen.
type turn struct{ chosen, among Range }

func newLeaves(c *Classifier) leaves {
	return leaves{Classifier: c, boxesAt: map[[MaxKeyWords]Range]uint32{}, listsAt: map[[2 * maxLeafBoxes]uint32]uint32{}}
}

// addLeaf puts a new list right after its new boxes, so that one fetch from memory often brings both.
func (l *leaves) addLeaf(boxes []*Box) Branch {
	var list [2 * maxLeafBoxes]uint32
	for i, box := range boxes {
		list[2*i], list[2*i+1] = l.addBox(box.Words), NoRule
		if i > 0 {
			list[2*i-1] = box.Rule
		}
	}
	at, known := l.listsAt[list]
	if !known {
		at = uint32(len(l.Cells))
		l.listsAt[list], l.Cells = at, append(l.Cells, list[:2*len(boxes)]...)
	}
	return Branch{boxes[0].Rule, at}
}

// addBox leaves out what the path has settled, after which the boxes of neighbours are often the same.
func (l *leaves) addBox(words [MaxKeyWords]Range) uint32 {
	for w, last := range l.path {
		if words[w] == last.chosen {
			words[w] = last.among
		}
	}
	at, known := l.boxesAt[words]
	if !known {
		at = uint32(len(l.Cells))
		l.boxesAt[words] = at
		for _, r := range words[:l.Words] {
			l.Cells = append(l.Cells, r.Low, r.High-r.Low)
		}
	}
	return at
}
