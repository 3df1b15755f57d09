package bpfasm

import (
	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
)

// What the kernel's work in a helper counts as, in instructions. These are round figures, and define the unit of cost.
const (
	helperCharge = 20
	// searchCharge is for a helper that searches a trie or the sockets, or that computes a cookie.
	searchCharge   = 200
	bytesPerCharge = 8
)

// Charge is what a call of a helper costs beyond its one instruction. For a lookup it takes the type of the map, and
// for a copy the number of bytes, which is in R4.
func Charge(helper asm.BuiltinFunc, in ebpf.MapType, copied int) int {
	switch helper {
	case asm.FnMapLookupElem:
		if in != ebpf.Array && in != ebpf.PerCPUArray {
			return searchCharge
		}
	case asm.FnSkcLookupTcp, asm.FnSkLookupUdp, asm.FnTcpGenSyncookie, asm.FnTcpCheckSyncookie:
		return searchCharge
	case asm.FnXdpLoadBytes, asm.FnXdpStoreBytes:
		return helperCharge + (copied+bytesPerCharge-1)/bytesPerCharge
	}
	return helperCharge
}
