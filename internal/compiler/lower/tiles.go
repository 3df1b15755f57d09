package lower

import (
	"cmp"
	"maps"
	"slices"

	"github.com/baleen-xdp/baleen/internal/compiler/dialect"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/ir/table"
)

const (
	// maxTileBits is the most bits of an address, and of a port, that vary within a tile.
	maxTileBits = 8
	// A cell is half a word. It holds an item below noItem, or that.
	cellBits = 16
	noItem   = 1<<cellBits - 1
	// tileOverhead is about the room, in cells, that a tile takes for its key and its share of the hash.
	tileOverhead = 8
	// golden is near 2^32 over the golden ratio. As a weight, it keeps the sums of neighbouring addresses far apart.
	golden = 0x9e3779b1
)

// A tiling groups the endpoints that differ only in so many low bits. A host's customers mostly have neighbouring
// ports or addresses, so one key can stand for many of them, and the keys then stay in the cache.
type tiling struct{ addressBits, portBits uint32 }

// tileOf drops those bits.
func (t tiling) tileOf(e endpoint) endpoint {
	return endpoint{e.address >> t.addressBits, e.service >> t.portBits}
}

// cell is the index of an endpoint among those of all tiles, if its own tile has that slot.
func (t tiling) cell(slot uint32, e endpoint) uint32 {
	return (slot<<t.addressBits|e.address%(1<<t.addressBits))<<t.portBits | e.service%(1<<t.portBits)
}

// coarsen returns the tiles in order. It reuses the slice.
func (t tiling) coarsen(endpoints []endpoint) []endpoint {
	for i, e := range endpoints {
		endpoints[i] = t.tileOf(e)
	}
	slices.SortFunc(endpoints, func(a, b endpoint) int {
		return cmp.Or(cmp.Compare(a.address, b.address), cmp.Compare(a.service, b.service))
	})
	return slices.Compact(endpoints)
}

// smallestTiling returns the one whose tables take least room, and its tiles. Scattered endpoints get a tile each.
func smallestTiling(endpoints []endpoint) (best tiling, tiles []endpoint) {
	size := func(t tiling, tiles []endpoint) int {
		return len(tiles) * (tileOverhead + 1<<(t.addressBits+t.portBits))
	}
	byAddress := best.coarsen(slices.Clone(endpoints))
	tiles = slices.Clone(byAddress)
	for addressBits := range uint32(maxTileBits + 1) {
		t, merged := tiling{addressBits, 0}, slices.Clone(byAddress)
		// Larger tiles never have fewer cells in all.
		for ; t.portBits <= maxTileBits && len(merged)<<(t.addressBits+t.portBits) < size(best, tiles); t.portBits++ {
			if size(t, merged) < size(best, tiles) {
				best, tiles = t, slices.Clone(merged)
			}
			merged = tiling{portBits: 1}.coarsen(merged)
		}
		if t.portBits == 0 {
			break
		}
		byAddress = tiling{addressBits: 1}.coarsen(byAddress)
	}
	return best, tiles
}

// A tileTable maps endpoints to items, by a perfect hash of their tiles.
type tileTable struct {
	tiling
	// A tile's key in the hash is its address times weight, plus its service.
	weight uint32
	hash   *table.Hash
	// These are tables: the hash's nudges, the tile of each slot, and the cells.
	nudges, tiles, cells uint32
}

func (t *tileTable) key(tile endpoint) uint32 { return tile.address*t.weight + tile.service }

func newTileTable(itemOf map[endpoint]uint32, data *ir.Data) *tileTable {
	shape, tiles := smallestTiling(slices.Collect(maps.Keys(itemOf)))
	t, byKey := &tileTable{tiling: shape, weight: 1}, map[uint32]endpoint{}
	for len(byKey) < len(tiles) { // with maxEndpoints tiles, one weight in three gives two of them the same key
		clear(byKey)
		t.weight *= golden
		for _, tile := range tiles {
			byKey[t.key(tile)] = tile
		}
	}
	t.hash = table.NewDenseHash(slices.Sorted(maps.Keys(byKey)))
	var bySlot []uint32
	for _, key := range t.hash.Keys { // a free slot gets a tile that belongs in another
		bySlot = append(bySlot, byKey[key].address, byKey[key].service)
	}
	pairs := slices.Repeat([]uint32{noItem<<cellBits | noItem}, len(t.hash.Keys)<<(t.addressBits+t.portBits)/2)
	for e, item := range itemOf {
		cell := t.cell(t.hash.SlotOf(t.key(t.tileOf(e))), e)
		pairs[cell/2] ^= (noItem ^ item) << (cell % 2 * cellBits)
	}
	t.nudges, t.tiles, t.cells = addTable(data, t.hash.Nudges), addTable(data, bySlot), addTable(data, pairs)
	return t
}

// needItem repeats key, table.Hash.SlotOf and cell, and returns the item of an endpoint.
func (t *tileTable) needItem(c dialect.Code, address, service *ir.Value, no *ir.Label) *ir.Value {
	tile := []*ir.Value{c.WithConst(ir.Shr, address, t.addressBits), c.WithConst(ir.Shr, service, t.portBits)}
	key := c.Value(ir.Add, 0, c.WithConst(ir.Mul, tile[0], t.weight), tile[1])
	scatter := func(s table.Scatter) *ir.Value {
		return c.WithConst(ir.Shr, c.WithConst(ir.Mul, key, s.Factor), s.Shift)
	}
	slot := c.Value(ir.Xor, 0, scatter(t.hash.Slot), c.Value(ir.Table, t.nudges, scatter(t.hash.Bucket)))
	for i, word := range tile {
		c.Branch(ir.IfEqual, c.Value(ir.Table, t.tiles, c.Plus(c.WithConst(ir.Shl, slot, 1), uint32(i))), word, nil, no)
	}
	withLowBits := func(high, x *ir.Value, bits uint32) *ir.Value {
		return c.Value(ir.Add, 0, c.WithConst(ir.Shl, high, bits), c.WithConst(ir.And, x, 1<<bits-1))
	}
	cell := withLowBits(withLowBits(slot, address, t.addressBits), service, t.portBits)
	pair, shift := c.Value(ir.Table, t.cells, c.WithConst(ir.Shr, cell, 1)), c.WithConst(ir.And, c.WithConst(ir.Mul, cell, cellBits), cellBits)
	item := c.WithConst(ir.And, c.Value(ir.Shr, 0, pair, shift), noItem)
	c.Branch(ir.IfEqual, item, c.Const(noItem), no, nil)
	return item
}
