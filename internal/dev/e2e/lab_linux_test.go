package e2e

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/cilium/ebpf"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

const (
	eth0    = testbed.Interface
	eth1    = "eth1"
	udpPort = 9
	// patience allows for emulation on a busy machine. Only a test that fails waits so long.
	patience = 2 * time.Minute
)

var serverAddresses = []netip.Addr{testbed.Server4, testbed.Server6}

// A lab is a shell on the server of a private network.
type lab struct {
	*shell
	*testbed.Network
}

func newLab(t testing.TB) lab {
	l := lab{newShell(t), testbed.NewNetwork(t)}
	l.pinDir, l.within = l.PinDir, l.Server.Do
	return l
}

// onClient returns a shell on the other host, with the same pin folder.
func (l lab) onClient() lab {
	s := *l.shell
	s.within = l.Client.Do
	return lab{&s, &testbed.Network{Client: l.Server, Server: l.Client}}
}

func (l lab) status() counters {
	l.Helper()
	return l.run(0, "status", "--json").says().counters()
}

func (l lab) wantPackets(want map[string]int) {
	l.Helper()
	status := l.status()
	for rule, packets := range want {
		if got := status.packets(rule); got != packets {
			l.Errorf("rule %s has counted %d packets, want %d", rule, got, packets)
		}
	}
}

// attachedID is 0 for an interface with no XDP program.
func (l lab) attachedID(iface string) ebpf.ProgramID {
	return ebpf.ProgramID(l.Server.Link(iface).Attrs().Xdp.ProgId)
}

// programID is that of the policy's program, behind the entry program if there is one.
func (l lab) programID(iface string) ebpf.ProgramID {
	id := l.attachedID(iface)
	slot, err := ebpf.LoadPinnedMap(filepath.Join(l.pinDir, "format-1", "entries", fmt.Sprint(id), "slot"), nil)
	if err != nil {
		return id
	}
	defer func() { l.ok(slot.Close()) }()
	if slot.Lookup(uint32(0), &id) != nil {
		return 0
	}
	return id
}

// drops runs an interface's program on a frame. Unlike sending the frame, that has counted it when it returns.
func (l lab) drops(iface string, frame []byte, times int) bool {
	l.Helper()
	const xdpDrop = 1
	program, err := ebpf.NewProgramFromID(l.attachedID(iface))
	l.ok(err)
	defer func() { l.ok(program.Close()) }()
	var action uint32
	for range times {
		action, err = program.Run(&ebpf.RunOptions{Data: frame})
		l.ok(err)
	}
	return action == xdpDrop
}

// pins counts what is pinned.
func (l lab) pins() (count int) {
	l.ok(filepath.WalkDir(filepath.Dir(l.pinDir), func(_ string, entry fs.DirEntry, err error) error {
		// The ip of another test may put its symbolic links in whichever bpffs it finds first.
		if err == nil && entry.Type().IsRegular() && filepath.Ext(entry.Name()) != ".debug" {
			count++
		}
		return err
	}))
	return count
}

func (l lab) wantNothingLeft() {
	l.Helper()
	if _, err := os.Stat(l.pinDir); !errors.Is(err, fs.ErrNotExist) {
		l.Errorf("%d pins are left (%v)", l.pins(), err)
	}
}

// command returns baleen as a process, to be started within the server.
func (l lab) command(args ...string) *exec.Cmd {
	self, err := os.Executable()
	l.ok(err)
	command := exec.Command(self, args...)
	command.Env = append(os.Environ(), asCommand+"=1", "BALEEN_PIN_DIR="+l.pinDir, "BALEEN_STATE_DIR="+l.path("state"), "SSH_CONNECTION=", "SUDO_USER=")
	if slices.Contains(args, "--confirm") {
		l.awaitWatchdog(command)
	}
	return command
}

// awaitWatchdog makes the test end only after the watchdog that a command starts, which writes to the state folder.
// The watchdog inherits one end of a pipe, and the other end reads EOF once it is gone.
func (l lab) awaitWatchdog(command *exec.Cmd) {
	gone, inherited, err := os.Pipe()
	l.ok(err)
	command.ExtraFiles = []*os.File{inherited}
	l.Cleanup(func() {
		l.ok(errors.Join(inherited.Close(), gone.SetDeadline(time.Now().Add(patience))))
		if _, err := io.Copy(io.Discard, gone); err != nil {
			l.Errorf("the watchdog stays, though no policy waits: %v", err)
		}
		l.ok(gone.Close())
	})
}

func (l lab) keep(socket interface {
	Close() error
	SetDeadline(time.Time) error
}) {
	l.Cleanup(func() { _ = socket.Close() })
	l.ok(socket.SetDeadline(time.Now().Add(patience)))
}

func (l lab) listenUDP() (socket *net.UDPConn) {
	l.Server.Do(func() {
		var err error
		socket, err = net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv6unspecified, Port: udpPort})
		l.ok(err)
	})
	l.keep(socket)
	return socket
}

func (l lab) listenTCP(port int) (listener *net.TCPListener) {
	l.Server.Do(func() {
		var err error
		listener, err = net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv6unspecified, Port: port})
		l.ok(err)
	})
	l.keep(listener)
	return listener
}

func (l lab) dial(network string, server netip.Addr, port uint16) (socket net.Conn) {
	l.Helper()
	l.Client.Do(func() {
		var err error
		socket, err = net.DialTimeout(network, netip.AddrPortFrom(server, port).String(), patience)
		l.ok(err)
	})
	l.keep(socket)
	return socket
}

func (l lab) accept(listener net.Listener) net.Conn {
	l.Helper()
	socket, err := listener.Accept()
	l.ok(err)
	l.keep(socket)
	return socket
}

func (l lab) send(socket net.Conn, messages ...string) {
	l.Helper()
	for _, message := range messages {
		_, err := socket.Write([]byte(message))
		l.ok(err)
	}
}

// receive checks the next thing to arrive, and so that nothing sent before it got through.
func (l lab) receive(socket net.Conn, want string) {
	l.Helper()
	buffer := make([]byte, 1<<16)
	size, err := socket.Read(buffer)
	if err != nil || string(buffer[:size]) != want {
		l.Fatalf("received %.40q (%v), want %.40q", buffer[:size], err, want)
	}
}

func (l lab) eventually(what string, holds func() bool) {
	l.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			l.Fatalf("gave up waiting until %s", what)
		}
	}
}
