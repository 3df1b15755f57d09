package host

import (
	"context"
	"errors"
	"fmt"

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
