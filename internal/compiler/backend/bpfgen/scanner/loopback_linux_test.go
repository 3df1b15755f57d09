package scanner

import (
	"bytes"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/cilium/ebpf/link"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/regex/regextest"
)

// TestLargestLinearFrames uses generic XDP on loopback, since a test run cannot make a long frame in one buffer.
func TestLargestLinearFrames(t *testing.T) {
	const largestDatagram = 65507
	h := loadWithFlags(t, 0, tunedAllowance, regextest.Compile(t, `/needle/`, `/^~.*!\z/s`, `/foo.*bar.{0,30}baz/s`))
	host := testbed.NewHost(t)
	loopback := host.Link("lo").Attrs().Index
	var socket *net.UDPConn
	var attached link.Link
	var err error
	host.Do(func() {
		if socket, err = net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)}); err == nil {
			attached, err = link.AttachXDP(link.XDPOptions{Program: h.program, Interface: loopback, Flags: link.XDPGenericMode})
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = attached.Close(), socket.Close() })
	received := make([]byte, largestDatagram)
	for _, frameSize := range []int{9000, directLimit - 1, directLimit, directLimit + 1, udpHeaders + largestDatagram} {
		// Only the last does not match, so it must be the first to arrive.
		var datagram []byte
		for _, ending := range []string{"needle", "!", "barbaz", "barba"} {
			payload := slices.Concat([]byte("~foo"), bytes.Repeat([]byte{'~'}, frameSize-headerSize-len("~foo"+ending)), []byte(ending))
			datagram = frame(0, nil, payload, nil)[udpHeaders:]
			if _, err := socket.WriteTo(datagram, socket.LocalAddr()); err != nil {
				t.Fatal(err)
			}
		}
		if err := socket.SetReadDeadline(time.Now().Add(10 * time.Second)); err != nil {
			t.Fatal(err)
		}
		if n, err := socket.Read(received); err != nil || !bytes.Equal(received[:n], datagram) {
			t.Fatalf("frames of %d bytes: got one that ends in %q, error %v", frameSize, received[max(n-6, 0):n], err)
		}
	}
}
