package cookie

import "github.com/baleen-xdp/baleen/internal/service/reply"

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
