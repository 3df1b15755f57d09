package rexdb

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cilium/ebpf"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

func TestLockdownOnOldKernel(t *testing.T) {
	const folders = "baleen-lockdown-*"
	var objects []string
	if testbed.InVM() {
		objects, _ = filepath.Glob(filepath.Join("/tmp", folders, "*", "caller.o"))
	} else {
		top, err := os.MkdirTemp("/tmp", folders)
		ok(t, err)
		t.Cleanup(func() { ok(t, os.RemoveAll(top)) })
		for i, flags := range [][]string{nil, {"-DREX_NO_PROBE_READ"}} {
			dir := filepath.Join(top, fmt.Sprint(i))
			ok(t, os.Mkdir(dir, 0o700))
			objects = append(objects, compileCaller(t, dir, Header(), flags...))
		}
	}
	if !testbed.UnderLockdown(t, objects...) {
		return
	}
	plain, err := ebpf.LoadCollectionSpec(objects[0])
	ok(t, err)
	unprobing, err := ebpf.LoadCollectionSpec(objects[1])
	ok(t, err)

	refused := plain.Copy()
	delete(refused.Programs, "single_shot")
	// With a small log, the kernel would verify the program again for each larger one.
	_, err = ebpf.NewCollectionWithOptions(refused, ebpf.CollectionOptions{Programs: ebpf.ProgramOptions{LogLevel: ebpf.LogLevelBranch, LogSizeStart: 64 << 20}})
	if refusal, is := errors.AsType[*ebpf.VerifierError](err); !is || !strings.Contains(strings.Join(refusal.Log, "\n"), "define REX_NO_PROBE_READ") {
		t.Errorf("bpf_scan_bytes gave %-10v", err)
	}

	c, lines := newCaller(t, unprobing, "asked"), []string{`/ne+dle/`, `/[0-9]{4}$/`}
	if c.agreeOnSamples(testbed.Rand(t), c.load(lines...), lines, 10) == 0 {
		t.Error("nothing matched")
	}
}

func TestTheStackIsScannedWithoutAProbe(t *testing.T) {
	spec, err := ebpf.LoadCollectionSpec(compileCaller(t, t.TempDir(), Header(), "-DREX_NO_PROBE_READ"))
	ok(t, err)
	c := newCaller(t, spec, "on_stack")
	c.load("7:/needle/")
	frame := testbed.Layers{}.UDP(9, slices.Concat([]byte("a needle"), make([]byte, 64)))
	if id, err := c.Programs["on_stack"].Run(&ebpf.RunOptions{Data: frame}); id != 7 || err != nil {
		t.Errorf("found %d, %v", int32(id), err)
	}
}
