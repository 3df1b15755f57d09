package cookie

import (
	"net/netip"

	"go4.org/netipx"

	"github.com/baleen-xdp/baleen/internal/packet"
	"github.com/baleen-xdp/baleen/internal/service/reply"
)

// A Host is what a program assumes about the machine. If that changes, the policy should be applied again.
// The zero value is a machine with no address, which answers no SYN.
type Host struct {
	reply.Host
	// MaxSocketBuffer is net.core.rmem_max.
	MaxSocketBuffer int32
	// RoutesSetWindows is set if some route limits the window, so that the kernel's scale cannot be foreseen.
	RoutesSetWindows bool
	// MSSLimits has the highest MSS that the routes allow for a client, in order. Most hosts need none.
	MSSLimits []reply.Range
	// Layout is nil if the kernel has no BTF. Replies then offer only the MSS, and no segment's numbers are checked.
	Layout *Layout
	// ReadsMemory is set if programs may call bpf_probe_read_kernel, without which a half-open socket's numbers are not checked.
	ReadsMemory bool
}

// CostliestHost returns a machine for which the services run as many instructions as they can. It is for measuring
// their code: its Layout is no kernel's.
func CostliestHost() *Host {
	h := &Host{Layout: &Layout{}, RoutesSetWindows: true, ReadsMemory: true}
	h.HidesTags = true
	for _, address := range []netip.Addr{netip.MustParseAddr("10.0.0.0"), netip.MustParseAddr("2001:db8::")} {
		for range reply.MaxAddresses {
			address = address.Next().Next() // with a gap, so that no two make one range
			h.Broadcasts = append(h.Broadcasts, netip.PrefixFrom(address, address.BitLen()))
			address = address.Next().Next()
			h.Own = append(h.Own, netip.PrefixFrom(address, address.BitLen()))
			h.MSSLimits = append(h.MSSLimits, reply.Range{IPRange: netipx.IPRangeFrom(address, address), Value: 1})
		}
	}
	for i := range reply.MaxAddresses {
		h.MACs = append(h.MACs, [packet.MACSize]byte{4: byte(i >> 8), 5: byte(i)})
	}
	return h
}
