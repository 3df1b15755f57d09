// Package netdev describes the network devices of the calling thread's namespace: how they are stacked,
// and what their drivers and offloads mean for XDP.
package netdev

import (
	"slices"

	"github.com/baleen-xdp/baleen/internal/packet"
)

// A Kind is the type of a device, as `ip -d link` prints it.
type Kind string

// The kinds that matter here. Physical is any device that a bus provides, virtio's and Hyper-V's included.
const (
	Physical Kind = "device"
	Bond     Kind = "bond"
	Team     Kind = "team"
	Bridge   Kind = "bridge"
	VLAN     Kind = "vlan"
	Veth     Kind = "veth"
)

// A MAC is an Ethernet address.
type MAC = [packet.MACSize]byte

// A Tag is a VLAN's type (0x8100 or 0x88a8) and number.
type Tag struct{ Type, ID uint16 }

// A Device is a network interface at one moment.
type Device struct {
	Index int
	Name  string
	Kind  Kind
	// Ethernet is set if its packets start with an Ethernet header, as those of Loopback do too.
	Ethernet, Loopback bool
	MAC                MAC
	MTU                int

	// Master is the index of the bond or bridge that it is part of, or 0.
	Master int
	// Link is the index of the device under a VLAN, or of a veth's peer. LinkNamespace is the ID of that device's
	// namespace, or SameNamespace.
	Link, LinkNamespace int
	Tag                 Tag
	// FiltersVLANs is set for a bridge that adds and removes tags itself.
	FiltersVLANs bool

	// HasXDP is set if it has an XDP program. XDPProgram is that program's ID, or 0 if it has several.
	HasXDP     bool
	XDPProgram uint32
}

// SameNamespace is the LinkNamespace of a device whose link is beside it.
const SameNamespace = -1

// Stacked reports whether it is a kind of device that gets its frames from others.
func (d Device) Stacked() bool { return slices.Contains([]Kind{Bond, Team, Bridge, VLAN}, d.Kind) }

// A Stack is all the devices of a namespace.
type Stack struct {
	Devices []Device
	Drivers
}

// Drivers answers the questions that take a call into a driver. What a driver does not tell is left zero.
type Drivers interface {
	Offloads(Device) Offloads
	Card(Device) Card
	// PeerTakesXDP reports whether the peer of a veth is known to accept the frames that native XDP sends back.
	PeerTakesXDP(Device) bool
}

// ByIndex finds a device.
func (s Stack) ByIndex(index int) (Device, bool) {
	if i := slices.IndexFunc(s.Devices, func(d Device) bool { return d.Index == index }); i >= 0 {
		return s.Devices[i], true
	}
	return Device{}, false
}

// feeds reports whether frames go straight from one device up to another.
func feeds(lower, upper Device) bool {
	if upper.Kind == VLAN {
		return upper.Link == lower.Index && upper.LinkNamespace == SameNamespace
	}
	return upper.Stacked() && lower.Master == upper.Index
}

func (s Stack) where(holds func(Device) bool) (found []Device) {
	for _, d := range s.Devices {
		if holds(d) {
			found = append(found, d)
		}
	}
	return found
}

// Lowers returns the members of a bond, the ports of a bridge, or the device under a VLAN.
func (s Stack) Lowers(d Device) []Device {
	if !d.Stacked() {
		return nil
	}
	return s.where(func(lower Device) bool { return feeds(lower, d) })
}

// Uppers is the reverse of Lowers.
func (s Stack) Uppers(d Device) []Device {
	return s.where(func(upper Device) bool { return feeds(d, upper) })
}

// Below returns every device whose frames reach d, at any depth.
func (s Stack) Below(d Device) []Device { return closure(d, s.Lowers) }

// Above returns every device that the frames of d reach.
func (s Stack) Above(d Device) []Device { return closure(d, s.Uppers) }

// closure ends, since the kernel allows no loop in a stack.
func closure(d Device, next func(Device) []Device) (all []Device) {
	for _, near := range next(d) {
		for _, far := range append([]Device{near}, closure(near, next)...) {
			if !slices.Contains(all, far) {
				all = append(all, far)
			}
		}
	}
	return all
}

// Receivers returns the devices at the bottom of d's stack, which is d alone if it is not stacked.
func (s Stack) Receivers(d Device) []Device {
	return slices.DeleteFunc(append([]Device{d}, s.Below(d)...), Device.Stacked)
}

// CarriesVLANs reports whether the host takes tagged frames from a device.
func (s Stack) CarriesVLANs(d Device) bool {
	return d.FiltersVLANs || slices.ContainsFunc(s.Above(d), func(upper Device) bool { return upper.Kind == VLAN || upper.FiltersVLANs })
}

// Names lists the devices' names.
func Names(devices []Device) []string {
	names := make([]string, len(devices))
	for i, d := range devices {
		names[i] = d.Name
	}
	return names
}
