package testbed

import (
	"net"
	"net/netip"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

// Interface is the name of both ends of a Network's first veth pair.
const Interface = "eth0"

// A Network is two hosts joined by a veth pair, with no route to anywhere else. It ends with the test.
type Network struct {
	Client, Server *Host
	// PinDir does not exist yet, and is on a BPF file system of its own.
	PinDir string
}

// NewNetwork needs root. The hosts have the addresses Client4, Client6, Server4 and Server6, in a /24 and a /64.
func NewNetwork(t testing.TB) *Network {
	t.Helper()
	return newNetwork(t, func(n *Network) { n.Connect(Interface) })
}

func newNetwork(t testing.TB, connect func(*Network)) *Network {
	t.Helper()
	n := &Network{Client: NewHost(t), Server: NewHost(t), PinDir: filepath.Join(MountBPF(t), "baleen")}
	connect(n)
	n.Client.AddAddress(Interface, netip.PrefixFrom(Client4, 24))
	n.Client.AddAddress(Interface, netip.PrefixFrom(Client6, 64))
	n.Server.AddAddress(Interface, netip.PrefixFrom(Server4, 24))
	n.Server.AddAddress(Interface, netip.PrefixFrom(Server6, 64))
	return n
}

// Connect adds a veth pair whose ends both have this name, and brings it up.
func (n *Network) Connect(name string) {
	t := n.Server.t
	t.Helper()
	must(t, n.Server.Netlink.LinkAdd(&netlink.Veth{
		LinkAttrs: netlink.LinkAttrs{Name: name, HardwareAddr: ServerMAC[:], TxQLen: -1},
		PeerName:  name, PeerHardwareAddr: ClientMAC[:], PeerNamespace: netlink.NsFd(n.Client.namespace), PeerTxQLen: -1,
	}))
	n.bringUp(name)
}

func (n *Network) bringUp(name string) {
	t := n.Server.t
	t.Helper()
	hosts := []*Host{n.Server, n.Client}
	for _, h := range hosts {
		must(t, h.Netlink.LinkSetUp(h.Link(name)))
	}
	// The kernel notices the carrier a moment later, and sends nothing until then.
	for _, h := range hosts {
		for deadline := time.Now().Add(10 * time.Second); h.Link(name).Attrs().OperState != netlink.OperUp; {
			if time.Now().After(deadline) {
				t.Fatalf("%s does not come up", name)
			}
			time.Sleep(5 * time.Millisecond)
		}
	}
}

// MountBPF mounts a new BPF file system until the test ends, and returns its path.
func MountBPF(t testing.TB) string {
	t.Helper()
	NeedRoot(t)
	dir := t.TempDir()
	must(t, unix.Mount("bpf", dir, "bpf", 0, ""))
	t.Cleanup(func() { must(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	return dir
}

// A Host is a network namespace.
type Host struct {
	// Netlink configures the host from any goroutine.
	Netlink *netlink.Handle

	t         testing.TB
	namespace netns.NsHandle
}

// NewHost returns a host that has only its loopback interface.
func NewHost(t testing.TB) *Host {
	t.Helper()
	NeedRoot(t)
	h := &Host{t: t}
	visit(t, func() {
		var err error
		h.namespace, err = netns.New()
		must(t, err)
		h.Netlink, err = netlink.NewHandle(unix.NETLINK_ROUTE)
		must(t, err)
	})
	t.Cleanup(func() {
		h.Netlink.Close()
		must(t, h.namespace.Close())
	})
	must(t, h.Netlink.LinkSetUp(h.Link("lo")))
	return h
}

// Do calls f inside the host. Sockets that f opens and processes that it starts belong there; goroutines do not.
func (h *Host) Do(f func()) {
	h.t.Helper()
	visit(h.t, func() {
		must(h.t, netns.Set(h.namespace))
		f()
	})
}

// Link returns the present state of an interface.
func (h *Host) Link(name string) netlink.Link {
	h.t.Helper()
	link, err := h.Netlink.LinkByName(name)
	must(h.t, err)
	return link
}

// AddAddress gives an interface an address that is usable at once.
func (h *Host) AddAddress(name string, address netip.Prefix) {
	h.t.Helper()
	ipNet := &net.IPNet{IP: address.Addr().AsSlice(), Mask: net.CIDRMask(address.Bits(), address.Addr().BitLen())}
	must(h.t, h.Netlink.AddrAdd(h.Link(name), &netlink.Addr{IPNet: ipNet, Flags: unix.IFA_F_NODAD}))
}

// Send puts frames on the wire as they are.
func (h *Host) Send(name string, frames ...[]byte) {
	h.t.Helper()
	to := &unix.SockaddrLinklayer{Ifindex: h.Link(name).Attrs().Index}
	h.Do(func() {
		fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, 0)
		must(h.t, err)
		defer func() { must(h.t, unix.Close(fd)) }()
		for _, frame := range frames {
			must(h.t, unix.Sendto(fd, frame, 0, to))
		}
	})
}

// visit calls f, which may leave the thread in another namespace, and brings the thread back.
func visit(t testing.TB, f func()) {
	t.Helper()
	runtime.LockOSThread()
	home, err := netns.Get()
	must(t, err)
	defer func() {
		must(t, netns.Set(home))
		must(t, home.Close())
		runtime.UnlockOSThread()
	}()
	f()
}
