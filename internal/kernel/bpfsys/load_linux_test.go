package bpfsys

import (
	"strings"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

func TestOnOldKernel(t *testing.T) { testbed.OnOldKernel(t, "^TestKernel") }

func TestKernelRefusalsNameTheirCause(t *testing.T) {
	testbed.NeedRoot(t)
	for want, code := range map[string]asm.Instructions{
		"the helper bpf_skb_store_bytes":     {asm.FnSkbStoreBytes.Call(), asm.Return()},
		"refused the filter (R0 !read_ok): ": {asm.Return()},
	} {
		_, err := Load(&ebpf.CollectionSpec{Programs: map[string]*ebpf.ProgramSpec{
			bpfasm.ProgramName: {Type: ebpf.XDP, License: "Dual MIT/GPL", Instructions: code},
		}}, nil)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestTooOld(t *testing.T) {
	for release, want := range map[string]bool{"5.15.0-91-generic": true, "6.0.19": true, "6.1.0-18-amd64": false, "10.0": false, "odd": false} {
		if TooOld(release) != want {
			t.Errorf("TooOld(%q) is not %t", release, want)
		}
	}
}
