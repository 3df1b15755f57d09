package host

import (
	"context"
	"errors"
	"fmt"
	"unsafe"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Dump repeats a listing that the kernel's changes interrupted.
func Dump[T any](list func() ([]T, error)) (items []T, err error) {
	const attempts = 10
	for range attempts {
		if items, err = list(); !errors.Is(err, netlink.ErrDumpInterrupted) {
			break
		}
	}
	return items, err
}

// List returns the interfaces.
func List() (Interfaces, error) {
	links, err := Dump(netlink.LinkList)
	if err != nil {
		return nil, fmt.Errorf("listing interfaces: %w", err)
	}
	all := make(Interfaces, len(links))
	for i, link := range links {
		attrs := link.Attrs()
		all[i] = Interface{attrs.Index, attrs.Name, attrs.AltNames, attrs.HardwareAddr.String(), attrs.MTU, attrs.RawFlags&unix.IFF_UP == 0}
	}
	return all, nil
}

// InterfaceChanges signals when an interface may have come, gone or changed. It can miss a change, so poll too.
func InterfaceChanges(ctx context.Context) <-chan struct{} {
	changes, updates := make(chan struct{}, 1), make(chan netlink.LinkUpdate)
	if netlink.LinkSubscribe(updates, ctx.Done()) != nil {
		return changes
	}
	go func() {
		for range updates {
			select {
			case changes <- struct{}{}:
			default:
			}
		}
	}()
	return changes
}

// StripsTags reports whether the card takes VLAN tags off frames before XDP sees them.
func StripsTags(name string) bool {
	const rxVLAN = 1 << 8 // ETH_FLAG_RXVLAN
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Close(fd) }()
	value := struct{ command, flags uint32 }{command: unix.ETHTOOL_GFLAGS}
	request := struct { // struct ifreq
		name [unix.IFNAMSIZ]byte
		data unsafe.Pointer
		_    [16]byte
	}{data: unsafe.Pointer(&value)}
	copy(request.name[:], name)
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.SIOCETHTOOL, uintptr(unsafe.Pointer(&request)))
	return errno == 0 && value.flags&rxVLAN != 0
}
