package netdev

import (
	"fmt"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"

	"github.com/baleen-xdp/baleen/internal/kernel/host"
)

// A driver gives its reason for a refusal only to a socket that asks for it.
func init() { nl.EnableErrorMessageReporting = true }

// Read lists the devices. It needs no privileges. The stack must be used on the same thread.
func Read() (Stack, error) {
	links, err := host.Dump(netlink.LinkList)
	if err != nil {
		return Stack{}, fmt.Errorf("listing interfaces: %w", err)
	}
	s := Stack{Devices: make([]Device, len(links)), Drivers: drivers{offloads: map[int]Offloads{}}}
	for i, link := range links {
		s.Devices[i] = describe(link)
	}
	return s, nil
}

// ReadOne reads a device again.
func ReadOne(index int) (Device, error) {
	link, err := netlink.LinkByIndex(index)
	if err != nil {
		return Device{}, fmt.Errorf("the interface with index %d: %w", index, err)
	}
	return describe(link), nil
}

func describe(link netlink.Link) Device {
	attrs := link.Attrs()
	d := Device{
		Index: attrs.Index, Name: attrs.Name, Kind: Kind(link.Type()), MTU: attrs.MTU,
		Ethernet: attrs.EncapType == "ether" || attrs.EncapType == "loopback", Loopback: attrs.EncapType == "loopback",
		Master: attrs.MasterIndex, Link: attrs.ParentIndex, LinkNamespace: attrs.NetNsID,
	}
	copy(d.MAC[:], attrs.HardwareAddr)
	if xdp := attrs.Xdp; xdp != nil {
		d.HasXDP, d.XDPProgram = xdp.Attached, xdp.ProgId
	}
	switch link := link.(type) {
	case *netlink.Vlan:
		d.Tag = Tag{uint16(link.VlanProtocol), uint16(link.VlanId)}
	case *netlink.Bridge:
		d.FiltersVLANs = link.VlanFiltering != nil && *link.VlanFiltering
	}
	return d
}

// Handle is the device as package netlink takes it.
func (d Device) Handle() netlink.Link {
	return &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: d.Index}}
}
