package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

const servicePort = 5000

// An arena is a server on a LAN, where each client has a host of its own. Another host holds the prefix from which floods come.
type arena struct {
	lab
	lan     *testbed.LAN
	server  netip.Addr
	flooder testbed.Station
}

func newArena(t testing.TB) *arena {
	lan := testbed.NewLAN(t)
	server := lan.Join()
	a := &arena{lab{newShell(t), &testbed.Network{Server: server.Host}}, lan, server.Address, lan.Join()}
	a.pinDir, a.within = filepath.Join(testbed.MountBPF(t), "baleen"), server.Do
	forged := netipx.PrefixIPNet(floodPrefixes[testbed.Server4])
	a.ok(a.flooder.Netlink.RouteAdd(&netlink.Route{
		Dst: forged, Type: unix.RTN_LOCAL, Table: unix.RT_TABLE_LOCAL, Scope: unix.RT_SCOPE_HOST, LinkIndex: a.flooder.Link("lo").Attrs().Index,
	}))
	a.ok(server.Netlink.RouteAdd(&netlink.Route{Dst: forged, Gw: a.flooder.Address.AsSlice()}))
	return a
}

func (a *arena) service() netip.AddrPort { return netip.AddrPortFrom(a.server, servicePort) }

// A message is what a flood sends. It is a datagram if it has no flags of TCP.
type message struct {
	flags   uint8
	payload []byte
}

// tap returns a function that lists what a client has sent to the service so far.
func (a *arena) tap(client testbed.Station) func() []message {
	wire := cookieLab{TB: a.TB}.wire(client.Host, unix.ETH_P_ALL)
	return func() (sent []message) {
		for {
			frame := make([]byte, 1514)
			size, _, err := unix.Recvfrom(wire, frame, unix.MSG_DONTWAIT)
			if err != nil {
				return sent
			}
			switch segment := gopacket.NewPacket(frame[:size], layers.LinkTypeEthernet, gopacket.Default).TransportLayer().(type) {
			case *layers.UDP:
				if segment.DstPort == servicePort {
					sent = append(sent, message{0, segment.Payload})
				}
			case *layers.TCP:
				if segment.DstPort == servicePort {
					sent = append(sent, message{segment.Contents[13], segment.Payload})
				}
			}
		}
	}
}

// flood sends messages from ever new sources, up to so many a second, until stop is called or patience has run out.
func (a *arena) flood(messages []message, perSecond int) (stop func() (sent int)) {
	const tick = 10 * time.Millisecond
	rng, wire := testbed.Rand(a.TB), cookieLab{TB: a.TB}.wire(a.flooder.Host, 0)
	macs := slices.Concat(a.Server.Link(eth0).Attrs().HardwareAddr, a.flooder.Link(eth0).Attrs().HardwareAddr)
	done, count := make(chan struct{}), make(chan int, 1)
	go func() {
		sent, ticks := 0, time.NewTicker(tick)
		defer func() { ticks.Stop(); count <- sent }()
		for range patience / tick {
			select {
			case <-done:
				return
			case <-ticks.C:
			}
			for range perSecond / int(time.Second/tick) {
				m := messages[rng.IntN(len(messages))]
				ends := testbed.Layers{
					Src: netip.AddrFrom4([4]byte{198, 18 + byte(rng.IntN(2)), byte(rng.Uint32()), byte(rng.Uint32())}), Dst: a.server,
					SrcPort: uint16(1024 + rng.IntN(60000)), Sequence: rng.Uint32(), Ack: rng.Uint32(),
				}
				frame := ends.UDP(servicePort, m.payload)
				if m.flags != 0 {
					frame = ends.TCP(servicePort, m.flags, m.payload)
				}
				copy(frame, macs)
				if _, err := unix.Write(wire, frame); err == nil {
					sent++
				}
			}
		}
	}()
	stop = sync.OnceValue(func() int {
		close(done)
		return <-count
	})
	a.Cleanup(func() { stop() })
	return stop
}

// A peer is a client or a server in a process of its own, which ends with the test.
type peer struct {
	*arena
	input  io.Writer
	output string // the path of a file
	lines  int
}

// start takes a command line whose words have no spaces.
func (a *arena) start(on *testbed.Host, format string, args ...any) *peer {
	a.Helper()
	words := strings.Fields(fmt.Sprintf(format, args...))
	command := exec.Command(testbed.NeedTool(a.TB, words[0]), words[1:]...)
	output, err := os.CreateTemp(a.dir, "output")
	a.ok(err)
	command.Stdout, command.Stderr, command.Env = output, output, append(os.Environ(), "HOME="+a.dir)
	p := &peer{arena: a, output: output.Name()}
	p.input, err = command.StdinPipe()
	a.ok(err)
	on.Do(func() { a.ok(command.Start()) })
	a.ok(output.Close())
	a.Cleanup(func() {
		_ = command.Process.Signal(syscall.SIGTERM) // it may have ended
		killer := time.AfterFunc(5*time.Second, func() { _ = command.Process.Kill() })
		_ = command.Wait()
		if killer.Stop(); a.Failed() {
			a.Logf("%s printed:\n%.4000s", command, a.read(p.output))
		}
	})
	return p
}

func (p *peer) prints(text string) *peer {
	p.Helper()
	p.eventually("a peer prints "+text, func() bool { return strings.Contains(p.read(p.output), text) })
	return p
}

// tell gives the peer a new line, which another must print.
func (p *peer) tell(other *peer) {
	p.Helper()
	p.lines++
	line := fmt.Sprintf("line %d of the test", p.lines)
	_, err := fmt.Fprintln(p.input, line)
	p.ok(err)
	other.prints(line)
}

// asks runs a command until its output has the text. It is for clients that give up sooner than a busy machine may answer.
func (a *arena) asks(from testbed.Station, text, format string, args ...any) {
	a.Helper()
	words := strings.Fields(fmt.Sprintf(format, args...))
	path := testbed.NeedTool(a.TB, words[0])
	a.eventually(words[0]+" prints "+text, func() (printed bool) {
		from.Do(func() {
			output, _ := exec.Command(path, words[1:]...).CombinedOutput() // the text is the test
			printed = bytes.Contains(output, []byte(text))
		})
		return printed
	})
}
