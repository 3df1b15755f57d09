package host

import (
	"errors"
	"sync"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
	"github.com/cilium/ebpf/features"

	"github.com/baleen-xdp/baleen/internal/service/cookie"
	"github.com/baleen-xdp/baleen/internal/warning"
)

var kernelLayout = sync.OnceValues(func() (*cookie.Layout, error) {
	types, err := btf.LoadKernelSpec()
	if err != nil {
		return nil, err
	}
	return cookie.NewLayout(types)
})

// surveySockets finds out how much of a socket a filter can read.
func (f *Facts) surveySockets(q Query) {
	var err error
	if f.Cookies.Layout, err = kernelLayout(); err != nil && q.AnswersSYNs {
		f.Warnings.Addf(warning.Host, "a connection made with a cookie has no window scale, SACK, timestamps or ECN, which need a kernel with BTF: %v", err)
	}
	if !q.AsksSockets {
		return
	}
	if err != nil {
		f.Warnings.Addf(warning.Host, "`unsolicited` goes by addresses and ports alone, so a forged segment that guesses a connection's ports can bring a ban: "+
			"its numbers can be checked only on a kernel with BTF: %v", err)
		return
	}
	err = features.HaveProgramHelper(ebpf.XDP, asm.FnProbeReadKernel)
	if f.Cookies.ReadsMemory = err == nil; errors.Is(err, ebpf.ErrNotSupported) {
		f.Warnings.Addf(warning.Host, "`unsolicited` lets by any segment that follows a SYN, though none of them brings a ban: "+
			"this kernel offers no bpf_probe_read_kernel, as under lockdown=confidentiality")
	}
}
