package dataplane

import (
	"errors"
	"fmt"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/baleen-xdp/baleen/internal/kernel/attachpoint"
	"github.com/baleen-xdp/baleen/internal/kernel/netdev"
	"github.com/baleen-xdp/baleen/internal/kernel/pindir"
)

// A refusal is the kernel's answer to a link, which is only an error number.
type refusal struct {
	error
	shape shape
}

func (r *refusal) Unwrap() error { return r.error }

// A driverRefusal is a reason not to run native XDP that the other hooks do not share.
type driverRefusal struct {
	netdev.Obstacle
	device netdev.Device
	// setting is that of the cause, at the time.
	setting string
}

func (r *driverRefusal) Error() string {
	if r.Cause == attachpoint.Occupied {
		return r.Obstacle.Error()
	}
	return fmt.Sprintf("%v; --hook %s works without the driver", &r.Obstacle, Generic)
}

func (r *refusal) explain(stack netdev.Stack, d netdev.Device, hook Hook) error {
	errno, is := errors.AsType[unix.Errno](r.error)
	switch {
	case !is:
		return r.error
	case errno == unix.EPERM:
		return pindir.NeedRoot("attaching to an interface")
	case hook == TC:
		return fmt.Errorf("the kernel refuses a filter at TC: %w", errno)
	}
	if holder, found := xdpHolder(stack, d); found && (errno == unix.EBUSY || errno == unix.EEXIST) {
		reason := fmt.Sprintf("%s already has an XDP program", holder.Name)
		if holder.Index != d.Index {
			reason = fmt.Sprintf("%s, which %s receives for, already has an XDP program", holder.Name, d.Name)
		}
		return &driverRefusal{Obstacle: netdev.Obstacle{Cause: attachpoint.Occupied, Reason: reason, Also: "remove that, or use --hook " + string(TC)}, device: d}
	}
	if hook == Generic {
		return fmt.Errorf("the kernel refuses generic XDP: %w", errno)
	}
	card := stack.Diagnose(d)
	obstacle := card.Explain(r.driverMessage(d, errno))
	return &driverRefusal{obstacle, d, card.Setting(obstacle.Cause)}
}

// xdpHolder looks afresh, since this command may have attached or removed programs.
func xdpHolder(stack netdev.Stack, d netdev.Device) (netdev.Device, bool) {
	for _, near := range append([]netdev.Device{d}, stack.Uppers(d)...) {
		if now, err := netdev.ReadOne(near.Index); err == nil && now.HasXDP {
			return now, true
		}
	}
	return netdev.Device{}, false
}

// driverMessage repeats the attempt through netlink, which carries the driver's words, with a program that passes everything.
func (r *refusal) driverMessage(d netdev.Device, errno unix.Errno) string {
	slot, err := newSlot()
	if err != nil {
		return errno.Error()
	}
	defer release(slot)
	probe, err := r.shape.caller(slot)
	if err != nil {
		return errno.Error()
	}
	defer release(probe)
	err = netlink.LinkSetXdpFdWithFlags(d.Handle(), probe.FD(), unix.XDP_FLAGS_DRV_MODE|unix.XDP_FLAGS_UPDATE_IF_NOEXIST)
	if err == nil { // the cause has gone in the meantime
		return errors.Join(errno, netlink.LinkSetXdpFdWithFlags(d.Handle(), -1, unix.XDP_FLAGS_DRV_MODE)).Error()
	}
	return err.Error()
}

func dropsLongFrames(card netdev.Diagnosis) string {
	return fmt.Sprintf("the driver of %s drops long frames uncounted, since it cannot run XDP at this MTU (%d): run `%s`, then apply with --hook %s if you need the MTU",
		card.Name, card.MTU, card.LowerMTU(), TC)
}
