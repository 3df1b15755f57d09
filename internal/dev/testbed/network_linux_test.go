package testbed

import (
	"net"
	"testing"
	"time"
)

// The kernel checks lengths and checksums, so it is the oracle for the frames too.
func TestFramesReachASocket(t *testing.T) {
	n := NewNetwork(t)
	var socket *net.UDPConn
	n.Server.Do(func() {
		var err error
		socket, err = net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv6unspecified, Port: 9})
		must(t, err)
	})
	defer func() { must(t, socket.Close()) }()
	must(t, socket.SetDeadline(time.Now().Add(10*time.Second)))
	for name, l := range map[string]Layers{
		"IPv4":       {},
		"options":    {Options: []byte{1, 1, 1, 1}},
		"extensions": {IPv6: true, Extensions: []uint8{HopByHop, DestOptions, Routing}, Fragment: &Fragment{}},
	} {
		n.Client.Send(Interface, l.UDP(9, []byte(name)))
		buffer := make([]byte, 100)
		size, err := socket.Read(buffer)
		if err != nil || string(buffer[:size]) != name {
			t.Errorf("%s: got %q, %v", name, buffer[:size], err)
		}
	}
}

func TestOnOldKernel(t *testing.T) { OnOldKernel(t, "TestFramesReachASocket") }
