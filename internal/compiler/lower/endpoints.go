package lower

import (
	"math"
	"slices"

	"github.com/baleen-xdp/baleen/internal/compiler/dialect"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/ir/table"
	"github.com/baleen-xdp/baleen/internal/packet"
)

const (
	// minEndpoints is the number of boxes from which a hash beats the classifier.
	minEndpoints = 256
	// maxEndpointPorts is the longest range of ports that is hashed one by one.
	maxEndpointPorts = 8
	// classShift leaves room for a port, or noPort.
	classShift = 17
)

// An endpoint is an IPv4 address, and a class above a port.
type endpoint = [2]uint32

// An endpointTable finds the routes for one address, protocol and port, which most of a host's are, ahead of the classifier.
// It takes no call, and the processor can go on with the item, from a small table, while the key is still being checked.
type endpointTable struct {
	at   dialect.End
	hash *table.Perfect
	// These are tables: the hash's multipliers, and each slot's item and endpoint.
	multipliers, items, keys uint32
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
	var keys []endpoint
	items, left := map[endpoint]uint32{}, make([][]table.Box, len(parts))
	hashed, all := 0, 0
	for i, part := range parts {
		for _, box := range part.keys[narrow] {
			endpoints, whole := endpointsOf(&box, at)
			if all++; part.shadowed || len(keys)+len(endpoints) > table.MaxPerfectKeys {
				endpoints, whole = nil, false
			}
			for _, e := range endpoints {
				if _, known := items[e]; !known {
					items[e], keys = box.Rule, append(keys, e)
				}
			}
			if hashed += min(len(endpoints), 1); !whole {
				left[i] = append(left[i], box)
			}
		}
	}
	if hashed < max(minEndpoints, all/2) {
		return nil
	}
	hash := table.NewPerfect(keys)
	if hash == nil {
		return nil
	}
	for i, part := range parts {
		part.keys[narrow] = left[i]
	}
	itemAt, keyAt := make([]uint32, hash.Slots), slices.Repeat([]uint32{math.MaxUint32}, int(2*hash.Slots)) // no class is so high
	for _, key := range keys {
		slot := hash.Slot(key)
		itemAt[slot], keyAt[2*slot], keyAt[2*slot+1] = items[key], key[0], key[1]
	}
	return &endpointTable{at, hash, addTable(data, hash.Multipliers), addTable(data, itemAt), addTable(data, keyAt)}
}

// needEndpoint repeats table.Perfect.Slot for a packet with a narrow key, and returns the item.
func (p pipeline) needEndpoint(t *endpointTable, class *ir.Value, no *ir.Label) *ir.Value {
	key := [2]*ir.Value{p.Get(p.address[t.at]), p.Value(ir.Add, 0, p.WithConst(ir.Shl, class, classShift), p.Get(p.port[t.at]))}
	hash := p.Value(ir.Add, 0, p.WithConst(ir.Mul, key[0], t.hash.Weights[0]), p.WithConst(ir.Mul, key[1], t.hash.Weights[1]))
	spread := p.Value(ir.Mul, 0, hash, p.Value(ir.Table, t.multipliers, p.WithConst(ir.Shr, hash, t.hash.BucketShift)))
	slot := p.WithConst(ir.Shr, p.WithConst(ir.Mul, p.WithConst(ir.Shr, spread, 16), t.hash.Slots), 16)
	for i, word := range key {
		p.Branch(ir.IfEqual, p.Value(ir.Table, t.keys, p.Plus(p.WithConst(ir.Shl, slot, 1), uint32(i))), word, nil, no)
	}
	return p.Value(ir.Table, t.items, slot)
}
