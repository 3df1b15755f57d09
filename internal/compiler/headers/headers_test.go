package headers

import (
	"net/netip"
	"testing"

	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/packet"
)

// TestEveryDissectorVerifies covers all that NewDissector heeds in a policy.
func TestEveryDissectorVerifies(t *testing.T) {
	from, to := netip.MustParseAddrPort("192.0.2.1:1000"), netip.MustParseAddrPort("192.0.2.2:80")
	for choice := range 64 {
		p := &policy.Policy{JudgeMalformed: choice&1 != 0, Unwrap: policy.Tunnels{
			GRE: choice&2 != 0, IPIP: choice&4 != 0, VXLAN: choice&8 != 0, ERSPAN: choice&16 != 0, PPPoE: choice&32 != 0,
		}}
		found := NewDissector(p).Dissect(packet.TCPFrame(from, to, packet.ACK, "hello"))
		if _, port, _ := found.Ports(); port != 80 || string(found.Payload()) != "hello" {
			t.Errorf("dissector %d finds port %d and the payload %q", choice, port, found.Payload())
		}
	}
}
