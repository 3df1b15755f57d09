package testbed

import (
	"testing"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
)

func TestFramesDecode(t *testing.T) {
	payload := []byte("odd length!")
	for name, l := range map[string]Layers{
		"IPv4":       {},
		"options":    {Options: []byte{1, 1, 1, 1}, TCPOptions: []byte{1, 1, 1, 1}},
		"QinQ":       {Tags: []Tag{{EtherQinQ, 10}, {ID: 20}}},
		"IPv6":       {IPv6: true},
		"extensions": {Src: Client6, Extensions: []uint8{HopByHop, AH, DestOptions}},
	} {
		for _, frame := range [][]byte{l.UDP(9, payload), l.TCP(9, ACK, payload)} {
			packet := gopacket.NewPacket(frame, layers.LinkTypeEthernet, gopacket.Default)
			if got := packet.ApplicationLayer(); got == nil || string(got.Payload()) != string(payload) {
				t.Errorf("%s: the payload is lost in\n%v", name, packet)
			}
		}
	}
}
