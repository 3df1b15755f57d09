package netdev

import (
	"github.com/safchain/ethtool"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// From the kernel's linux/netdev.h and linux/ethtool_netlink.h.
const (
	netdevGet, netdevIndex, netdevXDPFeatures = 1, 1, 3
	xdpBasic, xdpTransmit, xdpReceiveFrags    = 1 << 0, 1 << 2, 1 << 5
	headerSplitOn                             = 2
)

type drivers struct{ offloads map[int]Offloads }

func withEthtool(f func(*ethtool.Ethtool) error) error {
	tool, err := ethtool.NewEthtool()
	if err != nil {
		return err
	}
	defer tool.Close()
	return f(tool)
}

func (k drivers) Offloads(d Device) Offloads {
	if k.offloads[d.Index] == nil {
		k.offloads[d.Index] = ReadOffloads(d)
	}
	return k.offloads[d.Index]
}

// ReadOffloads reads them afresh. A device that has vanished has none.
func ReadOffloads(d Device) Offloads {
	offloads := Offloads{}
	_ = withEthtool(func(tool *ethtool.Ethtool) error {
		states, err := tool.FeaturesWithState(d.Name)
		for name, state := range states {
			offloads[Feature(name)] = Offload{On: state.Active, Fixed: !state.Available}
		}
		return err
	})
	return offloads
}

// TurnOn turns on an offload.
func TurnOn(d Device, feature Feature) error {
	return withEthtool(func(tool *ethtool.Ethtool) error { return tool.Change(d.Name, map[string]bool{string(feature): true}) })
}

func (drivers) Card(d Device) (card Card) {
	_ = withEthtool(func(tool *ethtool.Ethtool) error {
		card.Driver, _ = tool.DriverName(d.Name)
		channels, err := tool.GetChannels(d.Name)
		if channels.CombinedCount > 0 {
			card.Queues, card.MaxQueues, card.QueueKind = int(channels.CombinedCount), int(channels.MaxCombined), "combined"
		} else {
			card.Queues, card.MaxQueues, card.QueueKind = int(channels.RxCount), int(channels.MaxRx), "rx"
		}
		return err
	})
	if features, told := xdpFeatures(d); told {
		card.Native, card.Frags = supportIf(features&xdpBasic != 0), supportIf(features&xdpReceiveFrags != 0)
	}
	card.HeaderSplit = splitsHeaders(d)
	if peer := peerOf(d); peer != nil {
		card.PeerMTU = peer.Attrs().MTU
	}
	return card
}

func supportIf(supported bool) Support {
	if supported {
		return Supported
	}
	return Unsupported
}

// PeerTakesXDP cannot see GRO on a peer in another namespace before Linux 6.3.
func (k drivers) PeerTakesXDP(d Device) bool {
	if features, told := xdpFeatures(d); told {
		return features&xdpTransmit != 0
	}
	peer := peerOf(d)
	switch {
	case peer == nil:
		return false
	case peer.Attrs().Xdp != nil && peer.Attrs().Xdp.AttachMode == nl.XDP_ATTACHED_DRV:
		return true
	}
	return d.LinkNamespace == SameNamespace && k.Offloads(describe(peer))[GRO].On
}

// peerOf is nil but for a veth whose peer may be read.
func peerOf(d Device) netlink.Link {
	if d.Kind != Veth {
		return nil
	}
	request, header := nl.NewNetlinkRequest(unix.RTM_GETLINK, 0), nl.NewIfInfomsg(unix.AF_UNSPEC)
	header.Index = int32(d.Link)
	request.AddData(header)
	if d.LinkNamespace != SameNamespace {
		request.AddData(nl.NewRtAttr(unix.IFLA_TARGET_NETNSID, nl.Uint32Attr(uint32(d.LinkNamespace))))
	}
	replies, err := request.Execute(unix.NETLINK_ROUTE, unix.RTM_NEWLINK)
	if err != nil || len(replies) != 1 {
		return nil
	}
	peer, _ := netlink.LinkDeserialize(nil, replies[0])
	return peer
}

func xdpFeatures(d Device) (features uint64, told bool) {
	value := askFamily("netdev", netdevGet, nl.NewRtAttr(netdevIndex, nl.Uint32Attr(uint32(d.Index))), netdevXDPFeatures)
	if len(value) != 8 {
		return 0, false
	}
	return nl.NativeEndian().Uint64(value), true
}

func splitsHeaders(d Device) bool {
	header := nl.NewRtAttr(unix.ETHTOOL_A_RINGS_HEADER|unix.NLA_F_NESTED, nil)
	header.AddRtAttr(unix.ETHTOOL_A_HEADER_DEV_INDEX, nl.Uint32Attr(uint32(d.Index)))
	value := askFamily(unix.ETHTOOL_GENL_NAME, unix.ETHTOOL_MSG_RINGS_GET, header, unix.ETHTOOL_A_RINGS_TCP_DATA_SPLIT)
	return len(value) == 1 && value[0] == headerSplitOn
}

// askFamily returns one attribute of the answer to a generic netlink command, or nil.
func askFamily(name string, command uint8, argument *nl.RtAttr, wanted uint16) []byte {
	family, err := netlink.GenlFamilyGet(name)
	if err != nil {
		return nil
	}
	request := nl.NewNetlinkRequest(int(family.ID), 0)
	// nl.Genlmsg leaves garbage in the header's reserved bytes, which newer families refuse.
	request.AddRawData(append([]byte{command, uint8(family.Version), 0, 0}, argument.Serialize()...))
	replies, err := request.Execute(unix.NETLINK_GENERIC, 0)
	if err != nil || len(replies) != 1 {
		return nil
	}
	attributes, _ := nl.ParseRouteAttrAsMap(replies[0][nl.SizeofGenlmsg:])
	return attributes[wanted].Value
}
