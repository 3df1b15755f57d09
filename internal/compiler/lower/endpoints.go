package lower

import (
	"maps"
	"math"
	"slices"

	"github.com/baleen-xdp/baleen/internal/compiler/dialect"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/ir/table"
	"github.com/baleen-xdp/baleen/internal/packet"
)

const (
	// A classifier of fewer boxes than minEndpoints stays in the cache. Those past maxEndpoints are left to it.
	minEndpoints, maxEndpoints = 256, 58_000
	// maxEndpointPorts is the longest range of ports that is hashed one by one.
	maxEndpointPorts = 8
	// classShift leaves room for a port, or noPort.
	classShift = 17
	// addressWeight is near 2^32 over the golden ratio, which keeps the sums of neighbouring addresses far apart.
	addressWeight = 0x9e3779b1
)

// An endpoint is an IPv4 address, and a class above a port.
type endpoint struct{ address, service uint32 }

// sum is its key in a table.Hash.
func (e endpoint) sum() uint32 { return e.address*addressWeight + e.service }

// An endpointTable finds the routes for one address, protocol and port, which most of a host's are, ahead of the classifier.
// It takes no call, and the processor can go on with the item, from a small table, while the key is still being checked.
type endpointTable struct {
	at   dialect.End
	hash *table.Hash
	// These are tables: the hash's nudges, and each slot's item and endpoint.
	nudges, items, keys uint32
}

// endpointsOf returns the TCP and UDP endpoints of a narrow box that has a few, and whether it holds nothing else.
func endpointsOf(box *table.Box, at dialect.End) (endpoints []endpoint, whole bool) {
	class, ports, address := box.Words[classWord], box.Words[portWord+at], box.Words[addressWord+at]
	other := dialect.Src + dialect.Dst - at
	if address.Low != address.High || ports.High-ports.Low >= maxEndpointPorts ||
		box.Words[portWord+other] != (table.Range{High: noPort}) || box.Words[addressWord+other] != (table.Range{High: math.MaxUint32}) {
		return nil, false
	}
	for _, c := range []uint32{classIP + packet.ProtoTCP, classIP + packet.ProtoUDP} {
		for port := ports.Low; port <= ports.High && class.Low <= c && c <= class.High; port++ {
			endpoints = append(endpoints, endpoint{address.Low, c<<classShift | port})
		}
	}
	return endpoints, endpoints != nil && class.Low == class.High
}

// takeEndpoints removes from some parts the boxes that the table holds whole. It returns nil, and removes none, if they are too few.
func takeEndpoints(parts []*splitItem, at dialect.End, data *ir.Data) *endpointTable {
	type owned struct {
		endpoint
		item uint32
	}
	bySum, left := map[uint32]owned{}, make([][]table.Box, len(parts))
	hashed, all := 0, 0
	for i, part := range parts {
		all += len(part.keys[narrow])
		for _, box := range part.keys[narrow] {
			endpoints, whole := endpointsOf(&box, at)
			if part.shadowed || len(bySum)+len(endpoints) > maxEndpoints {
				endpoints, whole = nil, false
			}
			for _, e := range endpoints {
				if other, taken := bySum[e.sum()]; !taken {
					bySum[e.sum()] = owned{e, box.Rule}
				} else if other.endpoint != e { // the classifier has to find this one
					whole = false
				}
			}
			if endpoints != nil {
				hashed++
			}
			if !whole {
				left[i] = append(left[i], box)
			}
		}
	}
	if hashed < max(minEndpoints, all/2) {
		return nil
	}
	for i, part := range parts {
		part.keys[narrow] = left[i]
	}
	hash := table.NewDenseHash(slices.Sorted(maps.Keys(bySum)))
	items, keys := make([]uint32, len(hash.Keys)), make([]uint32, 0, 2*len(hash.Keys))
	for slot, sum := range hash.Keys { // a free slot gets an endpoint that belongs in another
		e := bySum[sum]
		items[slot], keys = e.item, append(keys, e.address, e.service)
	}
	return &endpointTable{at, hash, addTable(data, hash.Nudges), addTable(data, items), addTable(data, keys)}
}

// needEndpoint repeats table.Hash.SlotOf for a packet with a narrow key, and returns the item.
func (p pipeline) needEndpoint(t *endpointTable, class *ir.Value, no *ir.Label) *ir.Value {
	address, service := p.Get(p.address[t.at]), p.Value(ir.Add, 0, p.WithConst(ir.Shl, class, classShift), p.Get(p.port[t.at]))
	sum := p.Value(ir.Add, 0, p.WithConst(ir.Mul, address, addressWeight), service)
	scatter := func(s table.Scatter) *ir.Value {
		return p.WithConst(ir.Shr, p.WithConst(ir.Mul, sum, s.Factor), s.Shift)
	}
	slot := p.Value(ir.Xor, 0, scatter(t.hash.Slot), p.Value(ir.Table, t.nudges, scatter(t.hash.Bucket)))
	for i, word := range []*ir.Value{address, service} {
		p.Branch(ir.IfEqual, p.Value(ir.Table, t.keys, p.Plus(p.WithConst(ir.Shl, slot, 1), uint32(i))), word, nil, no)
	}
	return p.Value(ir.Table, t.items, slot)
}
