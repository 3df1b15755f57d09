package testrun

import (
	"fmt"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
)

func TestOnOldKernel(t *testing.T) { testbed.OnOldKernel(t, "^TestKernel") }

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestKernelReadsEveryCounter(t *testing.T) {
	testbed.NeedRoot(t)
	const ports = 300 // more than one batch
	var text strings.Builder
	for port := 1; port <= ports; port++ {
		fmt.Fprintf(&text, "  - {name: p%d, match: udp dst port %[1]d, action: drop}\n", port)
	}
	parsed, err := policy.Parse(t.Context(), "test", []byte("version: 1\nrules:\n"+text.String()), policy.Options{})
	ok(t, err)
	compiled, err := compiler.Policy(t.Context(), parsed)
	ok(t, err)
	spec, err := compiled.EBPF(t.Context(), bpfasm.XDP, compiler.Live)
	ok(t, err)
	loaded, err := Load(spec)
	ok(t, err)
	defer loaded.Close()
	for port := 1; port <= ports; port++ {
		_, err := loaded.Run(testbed.Layers{}.UDP(uint16(port), make([]byte, port)))
		ok(t, err)
	}
	tallies, err := loaded.Tallies()
	ok(t, err)
	for i, label := range compiled.Labels {
		if want := fmt.Sprint("p", tallies[i].Bytes-42); label.Rule[0] == 'p' && label.Rule != want {
			t.Errorf("%s has %+v", label.Rule, tallies[i])
		}
	}
}
