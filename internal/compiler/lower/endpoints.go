package lower

import (
	"math"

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
)

// An endpoint is an IPv4 address, and a class above a port.
type endpoint struct{ address, service uint32 }

// An endpointTable finds the routes for one address, protocol and port, which most of a host's are, ahead of the classifier.
// It takes no call, and the processor can go on with the item while the key is still being checked.
type endpointTable struct {
	at    dialect.End
	tiles *tileTable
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
	itemOf, left := map[endpoint]uint32{}, make([][]table.Box, len(parts))
	hashed, all := 0, 0
	for i, part := range parts {
		all += len(part.keys[narrow])
		for _, box := range part.keys[narrow] {
			endpoints, whole := endpointsOf(&box, at)
			if part.shadowed || box.Rule >= noItem || len(itemOf)+len(endpoints) > maxEndpoints {
				endpoints, whole = nil, false
			}
			for _, e := range endpoints {
				itemOf[e] = box.Rule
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
	return &endpointTable{at, newTileTable(itemOf, data)}
}

// needEndpoint returns the item of a packet with a narrow key.
func (p pipeline) needEndpoint(t *endpointTable, class *ir.Value, no *ir.Label) *ir.Value {
	service := p.Value(ir.Add, 0, p.WithConst(ir.Shl, class, classShift), p.Get(p.port[t.at]))
	return t.tiles.needItem(p.Code, p.Get(p.address[t.at]), service, no)
}
