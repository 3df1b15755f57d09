package packet_test

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/packet"
)

// A frame that a policy took for malformed, or for another packet, would make the warnings of lock-out wrong.
func TestTCPFrameIsWhatAPolicyExpects(t *testing.T) {
	for _, c := range []struct {
		from, to string
		flags    byte
		payload  string
		match    string
	}{
		{"192.0.2.1:50000", "192.0.2.2:22", packet.SYN, "", "ip[2:2] = 60 and tcp[13] = 2 and tcp[8:4] = 0 and tcp[20:4] = 0x020405b4"},
		{"[2001:db8::1]:50000", "[2001:db8::2]:22", packet.PSH | packet.ACK, "hi", "ip6[4:2] = 34 and tcp[13] = 0x18 and payload ~ /^hi$/"},
	} {
		from, to := netip.MustParseAddrPort(c.from), netip.MustParseAddrPort(c.to)
		text := fmt.Sprintf("version: 1\nrules: [{name: it, action: drop, match: 'src host %s and dst host %s and tcp src port 50000 and tcp dst port 22 and %s'}]",
			from.Addr(), to.Addr(), c.match)
		p, err := policy.Parse(t.Context(), "policy.yaml", []byte(text), policy.Options{})
		if err != nil {
			t.Fatal(err)
		}
		program, err := compiler.Policy(t.Context(), p)
		if err != nil {
			t.Fatal(err)
		}
		frame := packet.TCPFrame(from, to, c.flags, c.payload)
		if rule := program.Labels[program.NewJudge().Judge(frame).Counter()].Rule; rule != "it" {
			t.Errorf("%x met the rule %q", frame, rule)
		}
	}
}
