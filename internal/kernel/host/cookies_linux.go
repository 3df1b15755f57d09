package host

import (
	"fmt"
	"math"
	"net/netip"
	"path/filepath"
	"slices"
	"sync"

	"github.com/cilium/ebpf/btf"
	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"github.com/baleen-xdp/baleen/internal/service/cookie"
	"github.com/baleen-xdp/baleen/internal/service/reply"
	"github.com/baleen-xdp/baleen/internal/warning"
)

var kernelLayout = sync.OnceValues(func() (*cookie.Layout, error) {
	types, err := btf.LoadKernelSpec()
	if err != nil {
		return nil, err
	}
	return cookie.NewLayout(types)
})

// surveyCookies reads what a filter must know to answer SYNs, and warns of what it will not be able to do.
func (f *Facts) surveyCookies(q Query, links []netlink.Link) (err error) {
	f.Sysctls = CookieSysctls()
	host := &f.Cookies
	for _, link := range links {
		attrs := link.Attrs()
		if len(attrs.HardwareAddr) == len([6]byte{}) {
			host.MACs = append(host.MACs, [6]byte(attrs.HardwareAddr))
		}
		if !q.AtTC && slices.Contains(q.Interfaces, attrs.Index) && carriesVLANs(link, links) && StripsTags(attrs.Name) {
			host.HidesTags = true
			f.Warnings.Addf(warning.Host, "%s strips VLAN tags, which a reply from XDP would lack, so SYNs that look untagged are left to the kernel: "+
				"run `ethtool -K %[1]s rxvlan off` and apply again, or use --hook tc", attrs.Name)
		}
	}
	if err := readRoutes(host); err != nil {
		return fmt.Errorf("listing the host's addresses: %w", err)
	}
	if max(len(host.Own), len(host.Broadcasts), len(host.MACs)) > reply.MaxAddresses {
		f.Warnings.Addf(warning.Host, "this host has more than %d addresses of a kind, and SYNs to the others are left to the kernel", reply.MaxAddresses)
		host.Own, host.Broadcasts, host.MACs = firstAddresses(host.Own), firstAddresses(host.Broadcasts), firstAddresses(host.MACs)
	}
	if host.RoutesSetWindows {
		f.Warnings.Addf(warning.Host, "a route sets `window`, so a connection made with a cookie has no window scale")
	}
	if loose, err := readNumber(filepath.Join(netSysctls, "netfilter/nf_conntrack_tcp_loose")); err == nil && loose == 0 {
		f.Warnings.Addf(warning.Host, "conntrack sees no SYN of a connection made with a cookie, and a firewall may drop it as invalid: "+
			"set net.netfilter.nf_conntrack_tcp_loose=1")
	}
	if host.Layout, err = kernelLayout(); err != nil {
		f.Warnings.Addf(warning.Host, "a connection made with a cookie has no window scale, SACK, timestamps or ECN, which need a kernel with BTF: %v", err)
	}
	host.MaxSocketBuffer, err = maxSocketBuffer()
	return err
}

func firstAddresses[T any](all []T) []T { return all[:min(len(all), reply.MaxAddresses)] }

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
		broadcasts, err := Dump(func() (broadcasts []netip.Prefix, err error) {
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
