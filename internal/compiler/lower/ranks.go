package lower

import (
	"cmp"
	"slices"

	"github.com/baleen-xdp/baleen/internal/ir/table"
)

// findShadows takes the items that end the stage and test only the key. For each of the stage's items it returns
// the first from which on no earlier one has a key in common with it.
func findShadows(settled []*splitItem, items int) (clearFrom []int) {
	clearFrom, isCrowded := make([]int, items), make([]bool, items)
	for _, width := range []keyWidth{narrow, wide} {
		table.Overlaps(boxesOf(settled, width),
			func(a, b uint32) { clearFrom[max(a, b)] = max(clearFrom[max(a, b)], int(min(a, b))+1) },
			func(crowded uint32) { isCrowded[crowded] = true })
	}
	afterCrowded := 0
	for _, part := range settled {
		i := part.index
		if clearFrom[i] = max(clearFrom[i], afterCrowded); isCrowded[i] {
			clearFrom[i], afterCrowded = i, i+1
		}
		part.shadowed = clearFrom[i] > 0
	}
	return clearFrom
}

// sortByRank sorts each stretch of those items that follow one another and have no key in common.
// At most one of a stretch can match, so their order changes no verdict.
func (s *stage) sortByRank(settled []*splitItem, clearFrom []int) {
	byRank := func(a, b *splitItem) int { return cmp.Compare(s.items[a.index].rank, s.items[b.index].rank) }
	for len(settled) > 0 {
		start, count := settled[0].index, 1
		for count < len(settled) && settled[count].index == start+count && clearFrom[start+count] <= start {
			count++
		}
		stretch, unsorted := settled[:count], slices.Clone(s.items[start:start+count])
		slices.SortStableFunc(stretch, byRank)
		for i, part := range stretch {
			s.items[start+i] = unsorted[part.index-start]
			part.moveTo(start + i)
		}
		settled = settled[count:]
	}
}
