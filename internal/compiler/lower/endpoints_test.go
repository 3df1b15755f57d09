package lower

import (
	"testing"

	"github.com/baleen-xdp/baleen/internal/compiler/dialect"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/packet"
)

func TestEndpointWhoseSumIsTakenStaysInTheClassifier(t *testing.T) {
	const udp = classIP + packet.ProtoUDP
	var parts []*splitItem
	add := func(address, port uint32) {
		part := &splitItem{keys: classes(narrow, udp, udp).with(addressWord+dialect.Dst, address, address).with(portWord+dialect.Dst, port, port)}
		part.moveTo(len(parts))
		parts = append(parts, part)
	}
	for port := range uint32(minEndpoints) {
		add(0, 1+port)
	}
	const inverseWeight = 0x0e8b2f51
	add(inverseWeight, 0) // the sum of port 1 of address 0
	if takeEndpoints(parts, dialect.Dst, &ir.Data{}) == nil {
		t.Fatal("no table")
	}
	for i, part := range parts {
		if stays := len(part.keys[narrow]) > 0; stays != (i == minEndpoints) {
			t.Errorf("route %d stays in the classifier: %v", i, stays)
		}
	}
}
