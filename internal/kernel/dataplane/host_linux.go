package dataplane

import (
	"fmt"
	"math"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/cilium/ebpf/btf"
	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"github.com/baleen-xdp/baleen/internal/service/cookie"
)

var kernelLayout = sync.OnceValues(func() (*cookie.Layout, error) {
	types, err := btf.LoadKernelSpec()
	if err != nil {
		return nil, err
	}
	return cookie.NewLayout(types)
})

// CookieHost reads what a filter on these interfaces must know to answer SYNs, and warns of what it will not be able to do.
func (d Dataplane) CookieHost(interfaces []string, hook Hook) (host cookie.Host, err error) {
	links, err := dump(netlink.LinkList)
	if err != nil {
		return host, fmt.Errorf("listing interfaces: %w", err)
	}
	for _, link := range links {
		attrs := link.Attrs()
		if len(attrs.HardwareAddr) == len([6]byte{}) {
			host.MACs = append(host.MACs, [6]byte(attrs.HardwareAddr))
		}
		if hook != TC && slices.Contains(interfaces, attrs.Name) && carriesVLANs(link, links) && stripsTags(attrs.Name) {
			host.HidesTags = true
			d.Warn("%s strips VLAN tags, which a reply from XDP would lack, so SYNs that look untagged are left to the kernel: "+
				"run `ethtool -K %[1]s rxvlan off` and apply again, or use --hook tc", attrs.Name)
		}
	}
	if err := readRoutes(&host); err != nil {
		return host, fmt.Errorf("listing the host's addresses: %w", err)
	}
	if max(len(host.Own), len(host.Broadcasts), len(host.MACs)) > cookie.MaxAddresses {
		d.Warn("this host has more than %d addresses of a kind, and SYNs to the others are left to the kernel", cookie.MaxAddresses)
		host.Own, host.Broadcasts, host.MACs = firstAddresses(host.Own), firstAddresses(host.Broadcasts), firstAddresses(host.MACs)
	}
	if host.RoutesSetWindows {
		d.Warn("a route sets `window`, so a connection made with a cookie has no window scale")
	}
	if loose, err := readNumber(filepath.Join(netSysctls, "netfilter/nf_conntrack_tcp_loose")); err == nil && loose == 0 {
		d.Warn("conntrack sees no SYN of a connection made with a cookie, and a firewall may drop it as invalid: set net.netfilter.nf_conntrack_tcp_loose=1")
	}
	if host.Layout, err = kernelLayout(); err != nil {
		d.Warn("a connection made with a cookie has no window scale, SACK, timestamps or ECN, which need a kernel with BTF: %v", err)
	}
	host.MaxSocketBuffer, err = maxSocketBuffer()
	return host, err
}

func firstAddresses[T any](all []T) []T { return all[:min(len(all), cookie.MaxAddresses)] }

// carriesVLANs reports whether there is a VLAN on an interface, or on the bond or bridge that it is part of.
func carriesVLANs(iface netlink.Link, links []netlink.Link) bool {
	attrs := iface.Attrs()
	return slices.ContainsFunc(links, func(other netlink.Link) bool {
		parent := other.Attrs().ParentIndex
		return other.Type() == "vlan" && parent != 0 && (parent == attrs.Index || parent == attrs.MasterIndex)
	})
}

// readRoutes finds the host's addresses among the routes, where whole prefixes can be local too.
func readRoutes(host *cookie.Host) error {
	var own netipx.IPSetBuilder
	for _, family := range []int{netlink.FAMILY_V4, netlink.FAMILY_V6} {
		broadcasts, err := dump(func() (broadcasts []netip.Prefix, err error) {
			everyTable := &netlink.Route{Table: unix.RT_TABLE_UNSPEC}
			err = netlink.RouteListFilteredIter(family, everyTable, netlink.RT_FILTER_TABLE, func(route netlink.Route) bool {
				host.RoutesSetWindows = host.RoutesSetWindows || route.Window != 0
				if route.Dst == nil {
					return true
				}
				// In another table, a local route holds only for some packets, such as those that a proxy has marked.
				switch prefix, ok := netipx.FromStdIPNet(route.Dst); {
				case ok && route.Type == unix.RTN_LOCAL && (route.Table == unix.RT_TABLE_LOCAL || prefix.IsSingleIP()):
					own.AddPrefix(prefix)
				case ok && route.Type == unix.RTN_BROADCAST:
					broadcasts = append(broadcasts, prefix)
				}
				return true
			})
			return broadcasts, err
		})
		if err != nil {
			return err
		}
		host.Broadcasts = append(host.Broadcasts, broadcasts...)
	}
	set, err := own.IPSet()
	host.Own = set.Prefixes()
	return err
}

// maxSocketBuffer finds net.core.rmem_max by asking for more, since older kernels hide the sysctl inside a namespace.
func maxSocketBuffer() (int32, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	defer func() { _ = unix.Close(fd) }()
	if err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, math.MaxInt32); err != nil {
		return 0, err
	}
	doubled, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF)
	return int32(doubled / 2), err
}

// Forwarding says how packets that arrive on these interfaces may be meant for others. It is empty if they are not.
func Forwarding(interfaces []string) (string, error) {
	for _, pattern := range []string{"ipv4/ip_forward", "ipv4/conf/*/forwarding", "ipv6/conf/all/forwarding", "ipv6/conf/*/force_forwarding"} {
		paths, _ := filepath.Glob(filepath.Join(netSysctls, pattern)) // fails only for a bad pattern
		for _, path := range paths {
			if value, err := readNumber(path); err == nil && value != 0 && filepath.Base(filepath.Dir(path)) != "default" {
				return "net" + strings.ReplaceAll(strings.TrimPrefix(path, netSysctls), "/", ".") + " is on", nil
			}
		}
	}
	for _, name := range interfaces {
		iface, err := findInterface(name)
		for err == nil && iface.Attrs().MasterIndex != 0 {
			if iface, err = netlink.LinkByIndex(iface.Attrs().MasterIndex); err == nil && (iface.Type() == "bridge" || iface.Type() == "openvswitch") {
				return fmt.Sprintf("%s is part of the bridge %s", name, iface.Attrs().Name), nil
			}
		}
		if err != nil {
			return "", err
		}
	}
	return "", nil
}
