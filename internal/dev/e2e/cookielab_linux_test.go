package e2e

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"github.com/baleen-xdp/baleen/internal/cli"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

const (
	cookiePort  = 443
	cookiesRule = "name: cookies, match: tcp dst port 443, action: syncookie"
)

var cookieHooks = []string{"xdp", "xdp-generic", "tc"}

// The client holds these prefixes, from which floods come.
var floodPrefixes = map[netip.Addr]netip.Prefix{
	testbed.Server4: netip.MustParsePrefix("198.18.0.0/15"),
	testbed.Server6: netip.MustParsePrefix("2001:db8:f::/48"),
}

// linuxOptions are MSS 1460, SACK, timestamps and window scale 7.
var linuxOptions = []byte{2, 4, 5, 0xb4, 4, 2, 8, 10, 0, 0, 0, 9, 0, 0, 0, 0, 1, 3, 3, 7}

// newCookieLab has a server that always gives cookies. A veth delivers XDP_TX only to a peer that runs XDP,
// so the client gets a filter too, which also keeps it from resetting the flood's connections.
func newCookieLab(t testing.TB) cookieLab {
	l := cookieLab{t, testbed.NewNetwork(t), t.TempDir()}
	l.sysctl(l.Server, "ipv4/tcp_syncookies=2", "ipv4/tcp_timestamps=2")
	l.sysctl(l.Client, "ipv4/tcp_ecn=1")
	for server, prefix := range floodPrefixes {
		l.giveClient(server.Prev(), prefix)
	}
	sink := fmt.Sprintf("name: sink, match: 'tcp and (dst net %s or dst net %s)', action: drop", floodPrefixes[testbed.Server4], floodPrefixes[testbed.Server6])
	l.baleen(l.Client, "apply", l.policy(sink), "-i", eth0, "--hook", "xdp")
	return l
}

// giveClient makes the client's namespace hold a prefix, and routes it there.
func (l cookieLab) giveClient(client netip.Addr, prefix netip.Prefix) {
	network := netipx.PrefixIPNet(prefix)
	l.ok(l.Client.Netlink.RouteAdd(&netlink.Route{
		Dst: network, Type: unix.RTN_LOCAL, Table: unix.RT_TABLE_LOCAL, Scope: unix.RT_SCOPE_HOST, LinkIndex: l.Client.Link("lo").Attrs().Index,
	}))
	index := l.Server.Link(eth0).Attrs().Index
	l.ok(l.Server.Netlink.RouteAdd(&netlink.Route{Dst: network, Gw: client.AsSlice(), LinkIndex: index}))
	l.ok(l.Server.Netlink.NeighSet(&netlink.Neigh{LinkIndex: index, State: netlink.NUD_PERMANENT, IP: client.AsSlice(), HardwareAddr: testbed.ClientMAC[:]}))
}

// A cookieLab serves benchmarks as well as tests.
type cookieLab struct {
	testing.TB
	*testbed.Network
	dir string
}

func (l cookieLab) ok(err error) {
	l.Helper()
	if err != nil {
		l.Fatal(err)
	}
}

func (l cookieLab) policy(rules ...string) string {
	path := l.dir + "/policy.yaml"
	l.ok(os.WriteFile(path, []byte("version: 1\nrules:\n  - {"+strings.Join(rules, "}\n  - {")+"}\n"), 0o644))
	return path
}

func (l cookieLab) baleen(on *testbed.Host, args ...string) string {
	l.Helper()
	var stdout, stderr strings.Builder
	variables := map[string]string{"BALEEN_PIN_DIR": l.PinDir, "BALEEN_STATE_DIR": l.TempDir()}
	getenv := func(name string) string { return variables[name] }
	on.Do(func() {
		if code := cli.Run(cli.Env{Stdout: &stdout, Stderr: &stderr, Getenv: getenv}, args); code != 0 {
			l.Fatalf("baleen %s: exit %d\n%s", args, code, &stderr)
		}
	})
	return stdout.String()
}

func (l cookieLab) apply(hook string, rules ...string) {
	l.Helper()
	l.baleen(l.Server, "apply", l.policy(rules...), "-i", eth0, "--hook", hook)
}

func (l cookieLab) shell() lab {
	s := newShell(l.TB)
	s.pinDir, s.within = l.PinDir, l.Server.Do
	return lab{s, l.Network}
}

// sysctl takes PATH=VALUE, with paths under /proc/sys/net.
func (l cookieLab) sysctl(on *testbed.Host, settings ...string) {
	l.Helper()
	on.Do(func() {
		for _, setting := range settings {
			path, value, _ := strings.Cut(setting, "=")
			l.ok(os.WriteFile("/proc/sys/net/"+path, []byte(value), 0))
		}
	})
}

func (l cookieLab) readOnServer(path string) (text string) {
	l.Server.Do(func() {
		content, err := os.ReadFile(path)
		l.ok(err)
		text = strings.TrimSpace(string(content))
	})
	return text
}

// kernelCookies counts the cookies that the server's kernel has sent itself.
func (l cookieLab) kernelCookies() int {
	lines := strings.Split(l.readOnServer("/proc/thread-self/net/netstat"), "\n")
	count, err := strconv.Atoi(strings.Fields(lines[1])[slices.Index(strings.Fields(lines[0]), "SyncookiesSent")])
	l.ok(err)
	return count
}

// offloadChecksums is `ethtool -K eth0 tx on` or off.
func (l cookieLab) offloadChecksums(on *testbed.Host, enabled bool) {
	value := struct{ command, data uint32 }{command: unix.ETHTOOL_STXCSUM}
	if enabled {
		value.data = 1
	}
	request := struct {
		name [unix.IFNAMSIZ]byte
		data unsafe.Pointer
		_    [16]byte
	}{data: unsafe.Pointer(&value)}
	copy(request.name[:], eth0)
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(l.wire(on, 0)), unix.SIOCETHTOOL, uintptr(unsafe.Pointer(&request))); errno != 0 {
		l.Fatal(errno)
	}
}

// wire opens a packet socket on eth0, which receives the frames of a protocol, or none for 0.
func (l cookieLab) wire(on *testbed.Host, protocol uint16) (fd int) {
	on.Do(func() {
		var err error
		fd, err = unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, 0)
		l.ok(err)
	})
	l.Cleanup(func() { l.ok(unix.Close(fd)) })
	bigEndian := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, protocol))
	l.ok(unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: bigEndian, Ifindex: on.Link(eth0).Attrs().Index}))
	return fd
}

// A listening is a way to open a listener.
type listening struct {
	network, host string
	multipath     bool
	// level, option and value are for setsockopt, if option is not 0.
	level, option, value int
}

var dualStack = listening{network: "tcp", host: "::"}

func (l cookieLab) listen(how listening) (listener *net.TCPListener) {
	l.Helper()
	config := net.ListenConfig{Control: func(_, _ string, socket syscall.RawConn) error {
		return socket.Control(func(fd uintptr) {
			if how.option != 0 {
				l.ok(unix.SetsockoptInt(int(fd), how.level, how.option, how.value))
			}
		})
	}}
	config.SetMultipathTCP(how.multipath)
	l.Server.Do(func() {
		opened, err := config.Listen(context.Background(), how.network, net.JoinHostPort(how.host, strconv.Itoa(cookiePort)))
		l.ok(err)
		listener = opened.(*net.TCPListener)
	})
	l.Cleanup(func() { _ = listener.Close() })
	return listener
}

// floodFrames returns SYNs from random addresses and ports of the client's prefix.
func floodFrames(t testing.TB, server netip.Addr, options []byte, count int) [][]byte {
	random, prefix, frames := testbed.Rand(t), floodPrefixes[server], make([][]byte, count)
	for i := range frames {
		address := prefix.Addr().AsSlice()
		for at := (prefix.Bits() + 7) / 8; at < len(address); at++ {
			address[at] = byte(random.Uint32())
		}
		source, _ := netip.AddrFromSlice(address)
		frames[i] = testbed.Layers{Src: source, SrcPort: uint16(1024 + random.IntN(60000)), TCPOptions: options}.TCP(cookiePort, testbed.SYN, nil)
	}
	return frames
}

// carry sends data from each end to the other.
func (l cookieLab) carry(client, server net.Conn, data []byte) {
	l.Helper()
	for _, ends := range [][2]net.Conn{{client, server}, {server, client}} {
		sent := make(chan error, 1)
		go func() {
			_, err := ends[0].Write(data)
			sent <- err
		}()
		got := make([]byte, len(data))
		if _, err := io.ReadFull(ends[1], got); err != nil || !bytes.Equal(got, data) {
			l.Fatalf("the data from %s did not arrive whole (%v)", ends[0].LocalAddr(), err)
		}
		l.ok(<-sent)
	}
}

// Bits of tcp_info.tcpi_options.
const (
	hasTimestamps = 1 << iota
	hasSACK
	hasScale
	hasECN
	everyOption = hasTimestamps | hasSACK | hasScale | hasECN
)

// agreedOptions returns the options of a connection, and checks that both ends have the same ones and the same scales.
func (l cookieLab) agreedOptions(client, server net.Conn) uint8 {
	l.Helper()
	const optionsAt, scalesAt = 5, 6
	info := func(socket net.Conn) (options, scales uint8) {
		raw, err := socket.(*net.TCPConn).SyscallConn()
		l.ok(err)
		l.ok(raw.Control(func(fd uintptr) {
			info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)
			l.ok(err)
			fields := (*[8]byte)(unsafe.Pointer(info)) // package unix has no field for the scales
			options, scales = fields[optionsAt]&everyOption, fields[scalesAt]
		}))
		return options, scales
	}
	options, scales := info(client)
	if serverOptions, serverScales := info(server); options != serverOptions || scales != serverScales<<4|serverScales>>4 {
		l.Errorf("the client has options %04b and scales %02x, and the server %04b and %02x", options, scales, serverOptions, serverScales)
	}
	return options
}
