package dataplane

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/cilium/ebpf"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/kernel/pindir"
)

const standardMTU = 1500

func findInterface(index int) (netlink.Link, error) {
	iface, err := netlink.LinkByIndex(index)
	if err != nil {
		return nil, fmt.Errorf("the interface with index %d: %w", index, err)
	}
	return iface, nil
}

// findUsable refuses an interface for the reasons that do not depend on our pins.
func findUsable(index int) (netlink.Link, error) {
	iface, err := findInterface(index)
	if err != nil {
		return nil, err
	}
	if encapsulation := iface.Attrs().EncapType; encapsulation != "ether" && encapsulation != "loopback" {
		return nil, fmt.Errorf("%s is a %s device whose packets have no Ethernet header, and policies judge Ethernet frames: "+
			"apply the policy to the interface that carries its traffic", iface.Attrs().Name, iface.Type())
	}
	return iface, nil
}

// An occupant is the XDP program on an interface. Its name is empty if it cannot be read.
type occupant struct {
	id   ebpf.ProgramID
	name string
}

func occupantOf(iface netlink.Link) (occupant, bool) {
	xdp := iface.Attrs().Xdp
	if xdp == nil || !xdp.Attached {
		return occupant{}, false
	}
	o := occupant{id: ebpf.ProgramID(xdp.ProgId)}
	if program, err := ebpf.NewProgramFromID(o.id); err == nil {
		defer release(program)
		if info, err := program.Info(); err == nil {
			o.name = info.Name
		}
	}
	return o, true
}

func (o occupant) isBaleen() bool { return o.name == bpfasm.ProgramName }

func (o occupant) inTheWay(iface string) error {
	return fmt.Errorf("%s runs %s: remove it the way it was attached", iface, o)
}

// String describes a program that no link of ours holds.
func (o occupant) String() string {
	switch {
	case o.isBaleen():
		return fmt.Sprintf("a Baleen filter (id %d) whose pins are under another BALEEN_PIN_DIR, or hidden by `ip netns exec`", o.id)
	case o.name != "":
		return fmt.Sprintf("someone else's XDP program, %q (id %d)", o.name, o.id)
	}
	return "an XDP program that Baleen did not attach"
}

// stranger returns the program on an interface that has no link of ours. With nil pins no lock is held, and the
// program may be that of an apply which has overtaken this command: then it is no stranger.
func (d Dataplane) stranger(p *pins, iface netlink.Link) (occupant, bool) {
	o, found := occupantOf(iface)
	if !found || p != nil {
		return o, found
	}
	if _, err := os.Stat(filepath.Join(d.PinDir, format)); err == nil {
		return o, false
	}
	again, err := netlink.LinkByIndex(iface.Attrs().Index)
	return o, err == nil && again.Attrs().Xdp.ProgId == uint32(o.id)
}

// A nativeRefusal is a driver's reason not to run a program, which generic XDP does not share.
type nativeRefusal string

func (r nativeRefusal) Error() string {
	return string(r) + "; --hook xdp-generic works without the driver"
}

// explainRefusal guesses the cause from the error number, which is all that the kernel gives for a link.
func explainRefusal(iface netlink.Link, hook Hook, err error) error {
	attrs := iface.Attrs()
	var errno unix.Errno
	switch {
	case !errors.As(err, &errno):
		return err
	case errno == unix.EPERM:
		return pindir.NeedRoot("attaching to an interface")
	case hook == TC:
		return fmt.Errorf("the kernel refuses a filter at TC: %w", errno)
	case errno == unix.EBUSY || errno == unix.EEXIST:
		return errors.New("it, or the bond or bridge that it is part of, already has an XDP program: `ip link` shows which")
	case hook == Generic:
		return fmt.Errorf("the kernel refuses generic XDP: %w", errno)
	case errno == unix.ERANGE && iface.Type() == "veth":
		return nativeRefusal(fmt.Sprintf("the driver refuses native XDP with the peer's MTU above this MTU (%d): "+
			"make them equal, as with `ip link set %s mtu N`", attrs.MTU, attrs.Name))
	case errno == unix.ERANGE || errno == unix.EINVAL && attrs.MTU > standardMTU:
		return nativeRefusal(fmt.Sprintf("the driver refuses native XDP at this MTU (%d): `ip link set %s mtu %d` lowers it",
			attrs.MTU, attrs.Name, standardMTU))
	case errno == unix.EOPNOTSUPP && attrs.MTU > standardMTU && attrs.EncapType != "loopback":
		return nativeRefusal(fmt.Sprintf("the driver has no native XDP, or none at this MTU (%d)", attrs.MTU))
	case errno == unix.EOPNOTSUPP:
		return nativeRefusal("the driver has no native XDP")
	}
	return nativeRefusal(fmt.Sprintf("the driver refuses native XDP (%v): check its queues with `ethtool -l %s`, and `dmesg`", errno, attrs.Name))
}
