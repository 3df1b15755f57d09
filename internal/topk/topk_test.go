package topk

import (
	"slices"
	"testing"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

func TestCountsAreExactWhileTheKeysFit(t *testing.T) {
	table := New[rune, int](4)
	for _, key := range "abcbdcc" {
		*table.Add(key, 10)++
	}
	want := []Entry[rune, int]{{Key: 'c', Weight: 30, Value: 3}, {Key: 'b', Weight: 20, Value: 2}, {Key: 'a', Weight: 10, Value: 1}}
	if got := table.Heaviest(3); !slices.Equal(got, want) || table.MaxError() != 0 || table.Len() != 4 {
		t.Errorf("got %v of %d keys, with an error of %d", got, table.Len(), table.MaxError())
	}
}

func TestErrorIsBounded(t *testing.T) {
	const packets, capacity, heavy = 200_000, 1 << 12, 10
	random, table, exact := testbed.Rand(t), New[int, struct{}](capacity), map[int]uint64{}
	var total uint64
	for i := range packets {
		key, weight := random.Int(), 1+random.Uint64N(8)
		if i%10 == 0 { // of the heavy keys, some begin late
			key = random.IntN(1 + heavy*i/packets)
		}
		table.Add(key, weight)
		exact[key] += weight
		total += weight
	}
	if table.Len() > capacity || table.MaxError() == 0 || table.MaxError() > 2*total/capacity {
		t.Fatalf("%d keys, with an error of %d in %d", table.Len(), table.MaxError(), total)
	}
	counted := map[int]uint64{}
	for e := range table.All() {
		counted[e.Key] = e.Weight
	}
	for key, weight := range exact {
		if counted[key] > weight || counted[key]+table.MaxError() < weight {
			t.Errorf("key %d weighs %d, and truly %d", key, counted[key], weight)
		}
	}
	heaviest := table.Heaviest(2 * heavy)
	if len(heaviest) != heavy || slices.ContainsFunc(heaviest, func(e Entry[int, struct{}]) bool { return e.Key >= heavy }) {
		t.Errorf("the heaviest are %v", heaviest)
	}
}
