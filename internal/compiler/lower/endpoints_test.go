package lower

import (
	"testing"

	"github.com/baleen-xdp/baleen/internal/compiler/dialect"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/packet"
)

func TestEndpointWhoseItemFitsNoCellStaysInTheClassifier(t *testing.T) {
	const udp = classIP + packet.ProtoUDP
	var parts []*splitItem
	for port := range uint32(minEndpoints + 2) {
		part := &splitItem{keys: classes(narrow, udp, udp).with(addressWord+dialect.Dst, 1, 1).with(portWord+dialect.Dst, port, port)}
		part.moveTo(noItem - minEndpoints + len(parts))
		parts = append(parts, part)
	}
	if takeEndpoints(parts, dialect.Dst, &ir.Data{}) == nil {
		t.Fatal("no table")
	}
	for i, part := range parts {
		if stays := len(part.keys[narrow]) > 0; stays != (i >= minEndpoints) {
			t.Errorf("route %d stays in the classifier: %v", i, stays)
		}
	}
}
