package dataplane

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/kernel/bpfsys"
	"github.com/baleen-xdp/baleen/internal/kernel/netdev"
	"github.com/baleen-xdp/baleen/internal/kernel/pindir"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
)

func TestOnOldKernel(t *testing.T) { testbed.OnOldKernel(t, "^TestKernel") }

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func testFilter(t testing.TB) Filter {
	return compileFilter(t, "version: 1\nrules: [{name: p1, match: udp dst port 1, action: drop}]\n")
}

func compileFilter(t testing.TB, text string) Filter {
	p, err := policy.Parse(t.Context(), "test", []byte(text), policy.Options{})
	ok(t, err)
	program, err := compiler.Policy(t.Context(), p)
	ok(t, err)
	spec, err := program.XDP(t.Context(), compiler.Live)
	ok(t, err)
	atTC, err := program.EBPF(t.Context(), bpfasm.TC, compiler.Live)
	ok(t, err)
	return Filter{Programs: map[bpfasm.Hook]*ebpf.CollectionSpec{bpfasm.XDP: spec, bpfasm.TC: atTC}, Maps: program.Maps(), Counters: program.Numbering}
}

func apply(t *testing.T, d Dataplane, filter Filter, name string, hook Hook) error {
	iface, err := net.InterfaceByName(name)
	ok(t, err)
	loaded, err := d.Load(t.Context(), filter, Placement{Interfaces: []int{iface.Index}, Hook: hook})
	if err != nil {
		return err
	}
	defer loaded.Close()
	_, _, err = loaded.Attach(t.Context())
	return err
}

// A command that is killed leaves the state after one of these steps, none of which may lose or repeat a count.
func TestKernelCountsOnceWhereverApplyStops(t *testing.T) {
	n, filter := testbed.NewNetwork(t), testFilter(t)
	d := Dataplane{PinDir: n.PinDir}
	var loaded *ebpf.Collection
	steps := []func(p *pins, links []pinnedLink) error{
		func(p *pins, _ []pinnedLink) error { return pinJSON(filepath.Join(p.root, scratchName), "half made") },
		func(p *pins, _ []pinnedLink) error {
			return errors.Join(p.sweep(), p.addGeneration(loaded, filter, Placement{}, variant{kind: bpfasm.XDP}, nil))
		},
		func(_ *pins, links []pinnedLink) error {
			return links[0].entry.put(loaded.Programs[bpfasm.ProgramName])
		},
		func(p *pins, links []pinnedLink) error {
			live, dead, err := generations(p.home, links)
			return errors.Join(err, p.fold(p.home, live, dead))
		},
	}
	sent := uint64(0)
	countOneMore := func(when string) {
		program, err := ebpf.NewProgramFromID(ebpf.ProgramID(n.Server.Link(testbed.Interface).Attrs().Xdp.ProgId))
		ok(t, err)
		defer release(program)
		_, err = program.Run(&ebpf.RunOptions{Data: testbed.Layers{}.UDP(1, nil)})
		ok(t, err)
		sent++
		if got := packets(t, d)["p1"]; got != sent {
			t.Fatalf("%s: counted %d of %d", when, got, sent)
		}
	}
	n.Server.Do(func() {
		for last := range len(steps) + 1 {
			err := apply(t, d, filter, testbed.Interface, Auto)
			ok(t, err)
			countOneMore("after a whole apply")
			loaded, err = bpfsys.Load(filter.Programs[bpfasm.XDP], nil)
			ok(t, err)
			for i, step := range steps[:min(last+1, len(steps))] {
				ok(t, d.withPins(t.Context(), pindir.Changing, func(p *pins) error {
					links, err := p.links()
					return errors.Join(err, step(p, links))
				}))
				countOneMore(fmt.Sprint("after step ", i))
			}
			loaded.Close()
		}
	})
}

func TestKernelFinishesAMoveThatWasCutShort(t *testing.T) {
	n, filter := testbed.NewNetwork(t), testFilter(t)
	d, iface := Dataplane{PinDir: n.PinDir}, n.Server.Link(testbed.Interface)
	hooks := func() (found []string) {
		attachments, err := d.Attachments(t.Context())
		ok(t, err)
		for _, at := range attachments {
			found = append(found, fmt.Sprint(at.Hook, " ", at.Leftover))
		}
		return found
	}
	n.Server.Do(func() {
		ok(t, apply(t, d, filter, testbed.Interface, Native))
		loaded, err := bpfsys.Load(filter.Programs[bpfasm.TC], nil)
		ok(t, err)
		defer loaded.Close()
		ok(t, d.withPins(t.Context(), pindir.Changing, func(p *pins) error {
			ok(t, p.addGeneration(loaded, filter, Placement{}, variant{kind: bpfasm.TC}, nil))
			_, err := p.attach(netdev.Device{Index: iface.Attrs().Index}, TC, payload{program: loaded.Programs[bpfasm.ProgramName]}, false)
			return err
		}))
		if got := hooks(); !slices.Equal(got, []string{"tc false", "xdp true"}) {
			t.Errorf("halfway, the hooks and whether each is left over: %q", got)
		}
		_, err = d.RemoveLeftovers(t.Context())
		ok(t, err)
		if got := hooks(); !slices.Equal(got, []string{"tc false"}) {
			t.Errorf("at the end: %q", got)
		}
	})
}

func packets(t *testing.T, d Dataplane) map[string]uint64 {
	status, err := d.Status(t.Context())
	ok(t, err)
	byRule := map[string]uint64{}
	for i, label := range status.Labels {
		byRule[label.Rule] = status.Tallies[i].Packets
	}
	return byRule
}

func TestKernelMountsOnlyOverNothing(t *testing.T) {
	host, filter, dir := testbed.NewHost(t), testFilter(t), t.TempDir()
	apply := func(pinDir string) (err error) {
		host.Do(func() { err = apply(t, Dataplane{PinDir: pinDir}, filter, "lo", Generic) })
		return err
	}
	ok(t, os.WriteFile(filepath.Join(dir, "precious"), nil, 0o600))
	if err := apply(dir); err == nil || !strings.Contains(err.Error(), "would hide") || pindir.OnBPFFS(dir) {
		t.Errorf("in a folder with files: %v", err)
	}

	pinDir := filepath.Join(dir, "new", "pins")
	mount := pinDir
	if testbed.InVM() { // whose system is the test's own
		pinDir, mount = pindir.Default, filepath.Dir(pindir.Default)
	}
	ok(t, errors.Join(apply(pinDir), apply(pinDir)))
	ok(t, unix.Unmount(mount, 0))
	if pindir.OnBPFFS(pinDir) {
		t.Error("two commands mounted twice")
	}
}
