package expr

import (
	"fmt"
	"testing"

	"github.com/baleen-xdp/baleen/internal/packet"
)

func TestPrintedProtocolNamesMeanTheSameInExpressions(t *testing.T) {
	for number := range 256 {
		name := packet.ProtocolName(uint8(number))
		if got, known := ipProtocols[name]; name != fmt.Sprint("proto ", number) && (!known || got != uint32(number)) {
			t.Errorf("protocol %d is printed as %s, which an expression takes for %d", number, name, got)
		}
	}
}
