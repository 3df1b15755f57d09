package reply

import (
	"net/netip"
	"slices"
	"sync"

	"github.com/cilium/ebpf/asm"
	"go4.org/netipx"

	"github.com/baleen-xdp/baleen/internal/packet"
)

// MaxAddresses bounds each list of a Host, so that the code that searches it stays within the reach of a jump.
const MaxAddresses = 1000

// A Host is the addresses of the machine that replies. The zero value has none, and answers nothing.
// A nil *Host, as in a test run, stands for a machine that has every unicast address.
type Host struct {
	// Own are the addresses that are delivered here, and Broadcasts those of the subnets.
	Own, Broadcasts []netip.Prefix
	MACs            [][packet.MACSize]byte
	// HidesTags is set if a frame that looks untagged at XDP may be from a VLAN, to which a reply would not find its way.
	HidesTags bool
}

// neverPeers are the addresses that neither end of a conversation over a link can have.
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

// groupBit, in the first byte of a MAC address, marks multicast and broadcast.
const groupBit = 1

// needReturnPath goes on if neither MAC address is a group's, and the frame still has its tags.
func (e *Emitter) needReturnPath(host *Host, declined string) {
	for _, at := range []int16{packet.EtherDestinationAt, packet.EtherSourceAt} {
		e.Emit(asm.LoadMem(asm.R0, RegScratch, at, asm.Byte), asm.JSet.Imm(asm.R0, groupBit, declined))
	}
	if host != nil && host.HidesTags && !e.AtTC() {
		e.Emit(e.loadNetworkOffset(asm.R0), asm.JEq.Imm32(asm.R0, packet.EtherSize, declined))
	}
}

// NeedUnicast goes on if the request is between two single machines, of which the host need not be one.
func (e *Emitter) NeedUnicast(host *Host, declined string) {
	e.needReturnPath(host, declined)
	groups := neverPeers()
	if host != nil {
		groups = (&Host{Broadcasts: host.Broadcasts}).notPeers()
	}
	e.testAddress(e.SourceAt(), groups, asm.JNE, declined)
	e.testAddress(e.destinationAt(), groups, asm.JNE, declined)
}

// NeedPeer goes on if the request came to one of the host's MAC addresses, from a single other machine that a reply can reach.
func (e *Emitter) NeedPeer(host *Host, declined string) {
	e.needReturnPath(host, declined)
	if host == nil {
		e.testAddress(e.SourceAt(), neverPeers(), asm.JNE, declined)
		return
	}
	e.Emit(
		asm.Mov.Imm(asm.R1, 0),
		asm.LoadMem(asm.R2, RegScratch, packet.EtherDestinationAt, asm.DWord),
		asm.HostTo(asm.BE, asm.R2, asm.DWord), asm.RSh.Imm(asm.R2, 64-8*packet.MACSize),
		macRanges(host.MACs).generate(e.Builder).Call(), asm.JEq.Imm32(asm.R0, 0, declined),
	)
	e.testAddress(e.SourceAt(), host.notPeers(), asm.JNE, declined)
}

// NeedLocal goes on if the request is for one of the host's own IP addresses, and is no broadcast.
func (e *Emitter) NeedLocal(host *Host, declined string) {
	if host == nil {
		e.testAddress(e.destinationAt(), neverPeers(), asm.JNE, declined)
	} else {
		e.testAddress(e.destinationAt(), host.own(), asm.JEq, declined)
	}
}

// testAddress jumps if the address at an offset of the scratch is in the set (asm.JNE), or if it is not (asm.JEq).
func (e *Emitter) testAddress(at int16, set *netipx.IPSet, jump asm.JumpOp, to string) {
	e.lookUpAddress(at, addressRanges(e.Family, set))
	e.Emit(jump.Imm32(asm.R0, 0, to))
}

// IfSourceIn runs body if a range holds the request's source, with its value in R0. With no range of this family it emits nothing.
func (e *Emitter) IfSourceIn(list []Range, body func()) {
	if all := valueRanges(e.Family, list); len(all) > 0 {
		e.lookUpAddress(e.SourceAt(), all)
		e.Emit(asm.Mov.Reg32(asm.R0, asm.R0))
		e.Unless(asm.JEq.Imm(asm.R0, 0, ""), body)
	}
}

func (e *Emitter) lookUpAddress(at int16, all ranges) {
	if e.Family == IPv6 {
		for i, half := range []asm.Register{asm.R1, asm.R2} {
			e.Emit(asm.LoadMem(half, RegScratch, at+int16(8*i), asm.DWord), asm.HostTo(asm.BE, half, asm.DWord))
		}
	} else {
		e.Emit(asm.Mov.Imm(asm.R1, 0), Word(at).Load(asm.R2, RegScratch), asm.HostTo(asm.BE, asm.R2, asm.Word))
	}
	e.Emit(all.generate(e.Builder).Call())
}
