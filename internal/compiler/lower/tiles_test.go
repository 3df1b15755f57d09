package lower

import (
	"encoding/binary"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/baleen-xdp/baleen/internal/compiler/backend/interp"
	"github.com/baleen-xdp/baleen/internal/compiler/dialect"
	"github.com/baleen-xdp/baleen/internal/compiler/verify/verifytest"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/ir"
)

// tilesAgree looks up each endpoint, and some that differ from it by one bit, in the table's code and in the map.
func tilesAgree(t *testing.T, rng *rand.Rand, itemOf map[endpoint]uint32) *tileTable {
	t.Helper()
	data := &ir.Data{}
	tiles, c := newTileTable(itemOf, data), dialect.Code{Builder: ir.NewBuilder(data)}
	var absent ir.Label
	c.NeedRoom(c.Const(0), 8, c.Length(), &absent)
	c.Return(tiles.needItem(c, c.Read(c.Const(0), 0, 4), c.Read(c.Const(0), 4, 4), &absent))
	c.Bind(&absent)
	c.Return(c.Const(noItem))
	machine := interp.New(verifytest.Prove(t, c.Finish()).Func())
	for _, e := range (tiling{}).coarsen(slices.Collect(maps.Keys(itemOf))) {
		for _, near := range []endpoint{e, {e.address ^ 1<<rng.IntN(32), e.service}, {e.address, e.service ^ 1<<rng.IntN(32)}} {
			want, held := itemOf[near]
			if !held {
				want = noItem
			}
			if got := machine.Run(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, near.address), near.service), 8); got != want {
				t.Fatalf("in tiles of %+v, %+v has the item %d, want %d", tiles.tiling, near, got, want)
			}
		}
	}
	return tiles
}

func TestTilesAgreeWithAMap(t *testing.T) {
	rng, tilings := testbed.Rand(t), map[tiling]bool{}
	for range testbed.Rounds(60) {
		itemOf := map[endpoint]uint32{}
		addresses, ports := uint32(1+rng.IntN(1<<rng.IntN(10))), uint32(1+rng.IntN(1<<rng.IntN(10)))
		for range 1 + rng.IntN(4) {
			first := endpoint{rng.Uint32(), rng.Uint32N(1 << 25)}
			for range 1 + rng.IntN(2000) {
				itemOf[endpoint{first.address + rng.Uint32N(addresses), first.service + rng.Uint32N(ports)}] = rng.Uint32N(noItem)
			}
		}
		tilings[tilesAgree(t, rng, itemOf).tiling] = true
	}
	if len(tilings) < 5 {
		t.Errorf("only these tilings were tried: %v", tilings)
	}
}

func TestTilesGetKeysOfTheirOwn(t *testing.T) {
	const inverseOfGolden = 0x0e8b2f51
	if tiles := tilesAgree(t, testbed.Rand(t), map[endpoint]uint32{{0, 1}: 0, {inverseOfGolden, 0}: noItem - 1}); tiles.weight == golden {
		t.Error("the first weight gives both the same key, and was kept")
	}
}

func TestTilesFollowTheWayInWhichEndpointsAreNeighbours(t *testing.T) {
	for want, nth := range map[tiling]func(i uint32) endpoint{
		{addressBits: 8}:              func(i uint32) endpoint { return endpoint{i, 27015} },
		{portBits: 5}:                 func(i uint32) endpoint { return endpoint{i / 32 * 1000, 27008 + i%32} },
		{addressBits: 2, portBits: 3}: func(i uint32) endpoint { return endpoint{i/32*1024 + i%4, 27008 + i/4%8} },
		{}:                            func(i uint32) endpoint { return endpoint{i * 1000, i * 300} },
	} {
		var endpoints []endpoint
		for i := range uint32(1024) {
			endpoints = append(endpoints, nth(i))
		}
		if got, _ := smallestTiling(endpoints); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}
