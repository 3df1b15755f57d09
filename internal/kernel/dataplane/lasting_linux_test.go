package dataplane

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/vishvananda/netlink"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/kernel/bpfsys"
	"github.com/baleen-xdp/baleen/internal/kernel/pindir"
	"github.com/baleen-xdp/baleen/internal/service"
	"github.com/baleen-xdp/baleen/internal/service/overlay"
	"github.com/baleen-xdp/baleen/internal/service/sample"
)

const usesEveryLastingMap = `version: 1
sets: {blocked: [198.51.100.0/24]}
rules:
  - {name: blocked, match: src net @blocked, action: drop}
  - {name: banning, match: udp dst port 1, action: drop, limit: {rate: 1/h, burst: 1, per: src}, ban: {for: 1h}}
  - {name: cookies, match: tcp, action: syncookie}
`

// inNamespace calls f in a new network namespace that has the filter.
func inNamespace(t *testing.T, filter Filter, f func(d Dataplane, p *pins, running func() ebpf.ProgramID)) {
	n := testbed.NewNetwork(t)
	d := Dataplane{PinDir: n.PinDir, Added: overlay.File(filepath.Join(t.TempDir(), "added.json"))}
	n.Server.Do(func() {
		ok(t, apply(t, d, filter, testbed.Interface, Auto))
		p, err := d.openPins(t.Context(), pindir.Reading)
		ok(t, err)
		release(p.lock)
		f(d, p, func() ebpf.ProgramID {
			id, err := p.entryOf(ebpf.ProgramID(n.Server.Link(testbed.Interface).Attrs().Xdp.ProgId)).program()
			ok(t, err)
			return id
		})
	})
}

func TestKernelPinsVersion1UnderTheReleasedNames(t *testing.T) {
	inNamespace(t, compileFilter(t, usesEveryLastingMap), func(_ Dataplane, p *pins, running func() ebpf.ProgramID) {
		paths, err := list(p.home, "")
		ok(t, err)
		for i, path := range paths {
			paths[i] = filepath.Base(path)
		}
		want := []string{
			"added", "bans", "buckets", "flags", generationName(running()),
			"sample-rings", "sample-scratch", "sample-seen", "sample-slots", "sample-tests",
		}
		if !slices.Equal(paths, want) {
			t.Errorf("the pins are %q, want %q", paths, want)
		}
	})
}

// withToyMap gives a filter a lasting map that the dataplane has never heard of.
func withToyMap(filter Filter, version, words int) (Filter, *service.Map) {
	m := &service.Map{Spec: service.Array("toy", words), Lifetime: service.PerNamespace, Pin: "toy", Version: version}
	spec := filter.Programs[bpfasm.XDP].Copy()
	spec.Maps[m.Name()] = &m.Spec
	filter.Programs, filter.Maps = map[bpfasm.Hook]*ebpf.CollectionSpec{bpfasm.XDP: spec}, append(slices.Clone(filter.Maps), m)
	return filter, m
}

func TestKernelKeepsAMapOnlyForItsOwnVersion(t *testing.T) {
	plain := testFilter(t)
	for pinned, other := range map[int]int{1: 2, 2: 1, 10: 11} {
		filter, m := withToyMap(plain, pinned, 1)
		inNamespace(t, filter, func(d Dataplane, p *pins, running func() ebpf.ProgramID) {
			swap := func(next uint64) (old uint64) {
				ok(t, p.withMemory(m, func(memory bpfsys.Memory) error {
					old, memory.Words()[0] = memory.Words()[0], next
					return nil
				}))
				return old
			}
			swap(7)
			ok(t, apply(t, d, plain, testbed.Interface, Auto))
			ok(t, apply(t, d, filter, testbed.Interface, Auto))
			before := running()

			otherVersion, _ := withToyMap(plain, other, 1)
			err := apply(t, d, otherVersion, testbed.Interface, Auto)
			if got, is := errors.AsType[*VersionError](err); !is || *got != (VersionError{"toy", pinned, other}) {
				t.Errorf("version %d over %d: %v", other, pinned, err)
			}
			otherShape, _ := withToyMap(plain, pinned, 2)
			if err := apply(t, d, otherShape, testbed.Interface, Auto); !errors.Is(err, ebpf.ErrMapIncompatible) {
				t.Errorf("another size under the same version: %v", err)
			}
			if word := swap(0); running() != before || word != 7 {
				t.Errorf("program %d runs in place of %d, and the map holds %d", running(), before, word)
			}

			iface, err := net.InterfaceByName(testbed.Interface)
			ok(t, err)
			_, _, err = d.Detach(t.Context(), []int{iface.Index})
			ok(t, err)
			ok(t, apply(t, d, otherVersion, testbed.Interface, Auto))
		})
	}
}

func TestKernelCommandsRefuseMapsOfALaterRelease(t *testing.T) {
	inNamespace(t, compileFilter(t, usesEveryLastingMap), func(d Dataplane, p *pins, _ func() ebpf.ProgramID) {
		for _, name := range []string{"bans", "added", "sample-slots"} {
			ok(t, os.Rename(filepath.Join(p.home, name), filepath.Join(p.home, name+"-v2")))
		}
		_, bansErr := d.Bans(t.Context())
		_, usageErr := d.Usage(t.Context())
		_, sampleErr := d.Sample(t.Context(), sample.Request{Rate: 1, Snapshot: 1}, nil)
		for name, err := range map[string]error{"Bans": bansErr, "Usage": usageErr, "Sample": sampleErr, "SyncAdded": d.SyncAdded(t.Context())} {
			if got, is := errors.AsType[*VersionError](err); !is || got.Pinned != 2 {
				t.Errorf("%s: %v", name, err)
			}
		}
	})
}

// Another writer counts in the samplers' flag. Each write of the whole array would take some of its counts back.
func TestKernelFlagsOfSetsLoseNoOtherUpdate(t *testing.T) {
	inNamespace(t, compileFilter(t, usesEveryLastingMap), func(_ Dataplane, p *pins, _ func() ebpf.ProgramID) {
		// A stray packet would make the filter lower the flag, since no sampler holds a lease.
		iface, err := netlink.LinkByName(testbed.Interface)
		ok(t, err)
		ok(t, netlink.LinkSetDown(iface))
		entries := overlay.Entries{{Set: "blocked", Prefix: netip.MustParsePrefix("192.0.2.0/24")}}
		ok(t, p.withMemory(service.FlagsMap, func(memory bpfsys.Memory) error {
			flags, setFlag := memory.Uint32s(), overlay.IDOf("blocked").Flag()
			var stop atomic.Bool
			var writer sync.WaitGroup
			var written uint32
			writer.Go(func() {
				for ; !stop.Load(); written++ {
					atomic.AddUint32(&flags[sample.Flag], 1)
				}
			})
			var err error
			for round := 0; round < 2000 && err == nil; round++ {
				count := uint32(round % 2)
				err = p.flagSets(entries[:count])
				if err == nil && flags[setFlag] != count {
					err = fmt.Errorf("with %d entries the set's flag is %d", count, flags[setFlag])
				}
			}
			stop.Store(true)
			writer.Wait()
			if flags[sample.Flag] != written {
				t.Errorf("%d of %d updates are left", flags[sample.Flag], written)
			}
			return err
		}))
	})
}
