package host

import (
	"math"
	"path/filepath"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/baleen-xdp/baleen/internal/service/reply"
	"github.com/baleen-xdp/baleen/internal/warning"
)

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
