package lower

import (
	"cmp"
	"slices"

	"github.com/baleen-xdp/baleen/internal/ir/table"
)

// sortByRank takes the items that end the stage and test only the key. It sorts each stretch of them that follow one another
// and have no key in common. At most one of a stretch can match, so their order changes no verdict.
func (s *stage) sortByRank(settled []*splitItem) {
	byRank := func(a, b *splitItem) int { return cmp.Compare(s.items[a.index].rank, s.items[b.index].rank) }
	if slices.IsSortedFunc(settled, byRank) {
		return
	}
	// No stretch that has an item may start before its entry here.
	earliest := make([]int, len(s.items)+1)
	apart := func(first, second int) { earliest[second] = max(earliest[second], first+1) }
	for _, width := range []keyWidth{narrow, wide} {
		table.Overlaps(boxesOf(settled, width),
			func(a, b uint32) { apart(int(min(a, b)), int(max(a, b))) },
			func(crowded uint32) { apart(int(crowded)-1, int(crowded)); apart(int(crowded), int(crowded)+1) })
	}
	for len(settled) > 0 {
		start, count := settled[0].index, 1
		for count < len(settled) && settled[count].index == start+count && earliest[start+count] <= start {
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
