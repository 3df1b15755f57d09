package host

import (
	"math"
	"path/filepath"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/baleen-xdp/baleen/internal/service/reply"
	"github.com/baleen-xdp/baleen/internal/warning"
)

// surveyCookies reads what a filter must know to answer SYNs, and warns of what it will not be able to do.
func (f *Facts) surveyCookies(links []netlink.Link) (err error) {
	f.Sysctls = CookieSysctls()
	host := &f.Cookies
	for _, link := range links {
		attrs := link.Attrs()
		if len(attrs.HardwareAddr) == len([6]byte{}) {
			host.MACs = append(host.MACs, [6]byte(attrs.HardwareAddr))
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
