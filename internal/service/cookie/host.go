package cookie

import (
	"net/netip"
	"slices"
	"sync"

	"go4.org/netipx"
)

// MaxAddresses bounds each list of a Host, so that the code that searches it stays within the reach of a jump.
const MaxAddresses = 1000

// A Host is what a program takes for granted about the machine. If it changes, the policy should be applied again.
// The zero value is a machine with no address, which answers no SYN.
type Host struct {
	// Own are the addresses that are delivered here, and Broadcasts those of the subnets.
	Own, Broadcasts []netip.Prefix
	MACs            [][macSize]byte
	// HidesTags is set if a frame that looks untagged at XDP may be from a VLAN, to which a reply would not find its way.
	HidesTags bool
	// MaxSocketBuffer is net.core.rmem_max.
	MaxSocketBuffer int32
	// RoutesSetWindows is set if some route limits the window, so that the kernel's scale cannot be foreseen.
	RoutesSetWindows bool
	// Layout is nil if the kernel does not describe itself. Replies then offer only the MSS.
	Layout *Layout
}

// neverPeers are the addresses that neither end of a connection over a link can have.
var neverPeers = sync.OnceValue(func() *netipx.IPSet {
	var set netipx.IPSetBuilder
	for _, prefix := range []string{"0.0.0.0/32", "127.0.0.0/8", "224.0.0.0/4", "255.255.255.255/32", "::/127", "::ffff:0:0/96", "ff00::/8"} {
		set.AddPrefix(netip.MustParsePrefix(prefix))
	}
	return finish(&set)
})

func (h *Host) own() *netipx.IPSet {
	var set netipx.IPSetBuilder
	for _, prefix := range h.Own {
		set.AddPrefix(prefix)
	}
	for _, prefix := range h.Broadcasts {
		set.RemovePrefix(prefix)
	}
	set.RemoveSet(neverPeers())
	return finish(&set)
}

// notPeers are the sources that get no reply.
func (h *Host) notPeers() *netipx.IPSet {
	var set netipx.IPSetBuilder
	for _, prefix := range slices.Concat(h.Own, h.Broadcasts) {
		set.AddPrefix(prefix)
	}
	set.AddSet(neverPeers())
	return finish(&set)
}

func finish(builder *netipx.IPSetBuilder) *netipx.IPSet {
	set, _ := builder.IPSet() // the error only tells of invalid prefixes, which are left out
	return set
}
