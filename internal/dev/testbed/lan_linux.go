package testbed

import (
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// A LAN is a bridge in a namespace of its own, with no route to anywhere else. It ends with the test.
type LAN struct {
	hub  *Host
	last netip.Addr
}

const bridge = "bridge"

// NewLAN needs root.
func NewLAN(t testing.TB) *LAN {
	t.Helper()
	lan := &LAN{NewHost(t), netip.MustParseAddr("192.0.2.0")}
	must(t, lan.hub.Netlink.LinkAdd(&netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: bridge, TxQLen: -1, Flags: net.FlagUp}}))
	return lan
}

// A Station is a host whose Interface is on a LAN.
type Station struct {
	*Host
	Address netip.Addr
}

// Join adds a host.
func (l *LAN) Join() Station {
	t := l.hub.t
	t.Helper()
	l.last = l.last.Next()
	s, port := Station{NewHost(t), l.last}, fmt.Sprint("port", l.last.As4()[3])
	must(t, l.hub.Netlink.LinkAdd(&netlink.Veth{
		LinkAttrs: netlink.LinkAttrs{Name: port, TxQLen: -1, MasterIndex: l.hub.Link(bridge).Attrs().Index, Flags: net.FlagUp},
		PeerName:  Interface, PeerNamespace: netlink.NsFd(s.namespace), PeerTxQLen: -1,
	}))
	must(t, s.Netlink.LinkSetUp(s.Link(Interface)))
	s.AddAddress(Interface, netip.PrefixFrom(s.Address, 24))
	return s
}

// Shun keeps the station's packets from the others, who are told nothing, until heal is called.
func (s Station) Shun(others ...Station) (heal func()) {
	s.t.Helper()
	each := func(change func(*netlink.Route) error) {
		for _, other := range others {
			must(s.t, change(&netlink.Route{Type: unix.RTN_BLACKHOLE, Dst: netlink.NewIPNet(other.Address.AsSlice())}))
		}
	}
	each(s.Netlink.RouteAdd)
	return func() { each(s.Netlink.RouteDel) }
}

// NewEtcdCluster starts a member on each station.
func NewEtcdCluster(stations ...Station) []*Etcd {
	var cluster []string
	for _, s := range stations {
		cluster = append(cluster, fmt.Sprintf("%s=http://%[1]s:2380", s.Address))
	}
	var members []*Etcd
	for i, s := range stations {
		name, peer, _ := strings.Cut(cluster[i], "=")
		members = append(members, newEtcd(s.t, s.Do, name, "http://"+name+":2379", peer, strings.Join(cluster, ",")))
	}
	StartEtcd(members...)
	return members
}
