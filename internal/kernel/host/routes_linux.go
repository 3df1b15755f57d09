package host

import (
	"cmp"
	"errors"
	"iter"
	"maps"
	"net"
	"net/netip"
	"path/filepath"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"github.com/baleen-xdp/baleen/internal/packet"
	"github.com/baleen-xdp/baleen/internal/service/reply"
	"github.com/baleen-xdp/baleen/internal/warning"
)

// An ipFamily is what routes differ in between the versions of IP.
type ipFamily struct {
	number     uint8
	everything netip.Prefix
	// headers is an MTU less its MSS, and largestMSS the most that a cookie can stand for.
	headers, largestMSS int
}

var ipFamilies = [...]ipFamily{
	{unix.AF_INET, netip.MustParsePrefix("0.0.0.0/0"), packet.IPv4Size + packet.TCPSize, 1460},
	{unix.AF_INET6, netip.MustParsePrefix("::/0"), packet.IPv6Size + packet.TCPSize, 8940},
}

// A route has what cookies depend on. Package netlink decodes routes only in listings of its own, and too slowly for a million.
type route struct {
	choice
	prefix    netip.Prefix
	kind      uint8
	hasWindow bool
}

// routing is what cookies need of one family's routes.
type routing struct {
	ipFamily
	// narrow has the MTUs of the devices that are up, and carry less than another does.
	narrow map[int]int

	own, broadcasts []netip.Prefix
	setsWindows     bool
	limits          []reply.Range
	exact           bool

	routes  *mssRoutes
	covered *netipx.IPSet
	// read counts the routes that were read to find all this.
	read int
}

// heedRoutes takes the host's addresses from the routes, where whole prefixes can be local too.
func (f *Facts) heedRoutes(routings []*routing) {
	var own netipx.IPSetBuilder
	host, exact := &f.Cookies, true
	for _, r := range routings {
		for _, prefix := range r.own {
			own.AddPrefix(prefix)
		}
		host.Broadcasts, host.MSSLimits = append(host.Broadcasts, r.broadcasts...), append(host.MSSLimits, r.limits...)
		host.RoutesSetWindows, exact = host.RoutesSetWindows || r.setsWindows, exact && r.exact
	}
	set, _ := own.IPSet() // the prefixes are valid
	host.Own = set.Prefixes()
	if !exact {
		f.Warnings.Addf(warning.Host, "too many routes differ in their MSS, so a cookie offers some clients a lower MSS than the kernel would")
	}
}

// readRouting goes through the routes twice if some limit the MSS, so that it need not keep those that do not matter.
func readRouting(family ipFamily, links []netlink.Link) (r *routing, err error) {
	r = &routing{ipFamily: family, narrow: family.narrowDevices(links), routes: newMSSRoutes()}
	err = r.each(func(found route) {
		r.setsWindows = r.setsWindows || found.hasWindow
		switch {
		case found.mss != noLimit:
			r.routes.add(found.prefix, found.choice)
		// In another table, a local route holds only for some packets, such as those that a proxy has marked.
		case found.kind == unix.RTN_LOCAL && (found.table == unix.RT_TABLE_LOCAL || found.prefix.IsSingleIP()):
			r.own = append(r.own, found.prefix)
		case found.kind == unix.RTN_BROADCAST:
			r.broadcasts = append(r.broadcasts, found.prefix)
		}
	})
	if r.covered = r.routes.covered(); err == nil && len(r.covered.Ranges()) > 0 {
		err = r.each(func(found route) {
			if r.isException(found) {
				r.routes.add(found.prefix, found.choice)
			}
		})
		r.covered = r.routes.covered()
	}
	if err != nil {
		return nil, err
	}
	uses, err := family.tableUses()
	r.limits, r.exact = r.routes.limits(family.everything, uses)
	return r, err
}

func (r *routing) isException(found route) bool {
	return found.kind == unix.RTN_UNICAST && found.mss == noLimit && r.covered.ContainsPrefix(found.prefix)
}

// each visits the routes of all tables. Where they never stop changing, no listing is of one moment. That is no
// error: a daemon hears of the changes that it missed.
func (r *routing) each(visit func(route)) error {
	request := nl.NewNetlinkRequest(unix.RTM_GETROUTE, unix.NLM_F_DUMP)
	request.AddData(&nl.RtMsg{RtMsg: unix.RtMsg{Family: r.number}})
	err := request.ExecuteIter(unix.NETLINK_ROUTE, unix.RTM_NEWROUTE, func(message []byte) bool {
		if found, ok := r.decode(message); ok {
			r.read++
			visit(found)
		}
		return true
	})
	if errors.Is(err, netlink.ErrDumpInterrupted) {
		return nil
	}
	return err
}

// decode reads a message about a route of this family. It passes over what the kernel has learned of single paths.
func (r *routing) decode(message []byte) (found route, ok bool) {
	header := nl.DeserializeRtMsg(message)
	if header.Family != r.number || header.Flags&unix.RTM_F_CLONED != 0 {
		return found, false
	}
	const unusable = unix.RTNH_F_DEAD | unix.RTNH_F_LINKDOWN
	found.kind, found.table = header.Type, uint32(header.Table)
	found.conditional = header.Tos != 0 || header.Src_len != 0 || header.Flags&unusable != 0
	address, metrics, deviceMTU := r.everything.Addr(), [unix.RTAX_ADVMSS + 1]int{}, 0
	via := func(device uint32) {
		if mtu, is := r.narrow[int(device)]; is && (deviceMTU == 0 || mtu < deviceMTU) {
			deviceMTU = mtu
		}
	}
	number, namesDevice := nl.NativeEndian().Uint32, false
	for kind, value := range attributes(message[unix.SizeofRtMsg:]) {
		switch kind {
		case unix.RTA_DST:
			address, _ = netip.AddrFromSlice(value)
		case unix.RTA_TABLE:
			found.table = number(value)
		case unix.RTA_OIF:
			namesDevice = true
			via(number(value))
		case unix.RTA_MULTIPATH:
			namesDevice = true
			for hop := range records(value, unix.SizeofRtNexthop) {
				via(uint32(nl.DeserializeRtNexthop(hop).Ifindex))
			}
		case unix.RTA_METRICS:
			for metric, value := range attributes(value) {
				if int(metric) < len(metrics) {
					metrics[metric] = int(number(value))
				}
			}
		}
	}
	if !namesDevice { // it has only the number of a next hop
		for device := range r.narrow {
			via(uint32(device))
		}
	}
	found.prefix, found.hasWindow = netip.PrefixFrom(address, int(header.Dst_len)).Masked(), metrics[unix.RTAX_WINDOW] != 0
	if found.mss = noLimit; found.kind == unix.RTN_UNICAST {
		found.mss = r.mss(metrics[unix.RTAX_ADVMSS], cmp.Or(metrics[unix.RTAX_MTU], deviceMTU))
	}
	return found, found.prefix.IsValid()
}

// mss takes a route's advmss and MTU, each 0 if it has none.
func (f ipFamily) mss(advertised, mtu int) uint16 {
	if advertised == 0 && mtu != 0 {
		advertised = max(mtu-f.headers, 1)
	}
	if advertised == 0 || advertised >= f.largestMSS {
		return noLimit
	}
	return uint16(advertised)
}

// records splits netlink's padded records, each of which starts with its length.
func records(data []byte, headerSize int) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for len(data) >= headerSize {
			size := int(nl.NativeEndian().Uint16(data))
			if size < headerSize || size > len(data) || !yield(data[:size]) {
				return
			}
			data = data[min((size+unix.RTA_ALIGNTO-1)&^(unix.RTA_ALIGNTO-1), len(data)):]
		}
	}
}

func attributes(data []byte) iter.Seq2[uint16, []byte] {
	return func(yield func(uint16, []byte) bool) {
		for record := range records(data, unix.SizeofRtAttr) {
			if !yield(nl.NativeEndian().Uint16(record[2:])&nl.NLA_TYPE_MASK, record[unix.SizeofRtAttr:]) {
				return
			}
		}
	}
}

// narrowDevices leaves out the widest, since the filter itself heeds the MTU of the interface that a SYN comes in on.
func (f ipFamily) narrowDevices(links []netlink.Link) map[int]int {
	mtus, widest := map[int]int{}, 0
	for _, link := range links {
		attrs := link.Attrs()
		if attrs.Flags&(net.FlagUp|net.FlagLoopback) != net.FlagUp {
			continue
		}
		mtus[attrs.Index] = attrs.MTU
		if len(attrs.HardwareAddr) == packet.MACSize {
			widest = max(widest, attrs.MTU)
		}
		if f.number == unix.AF_INET6 {
			if mtu, err := readNumber(filepath.Join(netSysctls, "ipv6/conf", attrs.Name, "mtu")); err == nil {
				mtus[attrs.Index] = mtu
			}
		}
	}
	maps.DeleteFunc(mtus, func(_, mtu int) bool { return mtu >= widest || f.mss(0, mtu) == noLimit })
	return mtus
}

// tableUses heeds only a rule's `to`. Its other conditions may hold for any client.
func (f ipFamily) tableUses() (uses []tableUse, err error) {
	rules, err := Dump(func() ([]netlink.Rule, error) { return netlink.RuleList(int(f.number)) })
	if err != nil && !errors.Is(err, unix.EAFNOSUPPORT) && !errors.Is(err, unix.EOPNOTSUPP) {
		return nil, err
	}
	for _, rule := range rules {
		// The rule of VRFs names no table, and nor does one that jumps or refuses.
		use := tableUse{uint32(rule.Table), f.everything}
		if rule.Dst != nil && !rule.Invert {
			if to, ok := netipx.FromStdIPNet(rule.Dst); ok && to.Addr().BitLen() == f.everything.Addr().BitLen() {
				use.to = to.Masked()
			}
		}
		uses = append(uses, use)
	}
	if len(uses) == 0 { // this kernel has no rules
		uses = []tableUse{{anyTable, f.everything}}
	}
	return uses, nil
}
