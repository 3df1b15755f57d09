package dataplane

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/cilium/ebpf"

	"github.com/baleen-xdp/baleen/internal/kernel/bpfsys"
	"github.com/baleen-xdp/baleen/internal/service"
)

// A lasting map is one that all the generations of a namespace share. Its version is in the name of its pin, so a
// release that knows nothing of that version, or of versions at all, cannot open it by mistake.

const versionInfix = "-v"

func pinName(m *service.Map) string {
	if m.Version == 1 {
		return m.Pin
	}
	return fmt.Sprint(m.Pin, versionInfix, m.Version)
}

// versionOf returns the version of a map that a pin holds, if it holds that map.
func versionOf(m *service.Map, pin string) (version int, holds bool) {
	if pin == m.Pin {
		return 1, true
	}
	number, hasVersion := strings.CutPrefix(pin, m.Pin+versionInfix)
	version, err := strconv.Atoi(number)
	return version, hasVersion && err == nil
}

// A VersionError says that the namespace keeps some state in a layout that this release does not use.
// The state is neither read nor converted, and the filters that use it go on.
type VersionError struct {
	Pin           string
	Pinned, Known int
}

func (e *VersionError) Error() string {
	return fmt.Sprintf("the running filter has version %d of the map %q, and this release of Baleen knows only version %d: "+
		"use the release that applied it, or detach every filter and apply again, which empties the map", e.Pinned, e.Pin, e.Known)
}

// openMap is the only way to a lasting map. It returns nil if the namespace has none, as nil pins do.
func (p *pins) openMap(m *service.Map) (*ebpf.Map, error) {
	if p == nil {
		return nil, nil
	}
	array, err := ebpf.LoadPinnedMap(filepath.Join(p.home, pinName(m)), nil)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, p.checkNoOtherVersion(m)
	} else if err != nil {
		return nil, fmt.Errorf("opening the %s: %w", m.Pin, err)
	}
	if err := m.Spec.Compatible(array); err != nil {
		release(array)
		return nil, fmt.Errorf("opening the %s: %w", m.Pin, err)
	}
	return array, nil
}

func (p *pins) checkNoOtherVersion(m *service.Map) error {
	paths, err := list(p.home, m.Pin)
	for _, path := range paths {
		if version, holds := versionOf(m, filepath.Base(path)); holds && version != m.Version {
			return &VersionError{m.Pin, version, m.Version}
		}
	}
	return err
}

// withMemory calls f with the value of a lasting array, if the namespace has it.
func (p *pins) withMemory(m *service.Map, f func(bpfsys.Memory) error) error {
	array, err := p.openMap(m)
	if array == nil {
		return err
	}
	defer release(array)
	memory, err := bpfsys.Mmap(array)
	if err != nil {
		return err
	}
	defer memory.Unmap()
	return f(memory)
}

// lastingMaps are open, and go by their names in a program.
type lastingMaps map[string]*ebpf.Map

// openLasting opens those of a program's lasting maps that the namespace has already.
func (p *pins) openLasting(all []*service.Map) (lastingMaps, error) {
	existing := lastingMaps{}
	for _, m := range all {
		var array *ebpf.Map
		var err error
		switch m.Lifetime {
		case service.PerProgram:
		case service.PerNamespace:
			array, err = p.openMap(m)
		case service.PerPin:
			array, err = p.openInGenerations(m)
		}
		if err != nil {
			existing.close()
			return nil, err
		}
		if array != nil {
			existing[m.Name()] = array
		}
	}
	return existing, nil
}

// openInGenerations returns nil if no generation of the namespace has pinned the map.
func (p *pins) openInGenerations(m *service.Map) (*ebpf.Map, error) {
	if p == nil {
		return nil, nil
	}
	paths, err := list(p.home, generationPrefix)
	for _, path := range paths {
		if array, err := ebpf.LoadPinnedMap(generation(path).pin(pinName(m)), nil); !errors.Is(err, fs.ErrNotExist) {
			return array, err
		}
	}
	return nil, err
}

// pinShared pins the maps that later generations may share with this one.
func (g generation) pinShared(all []*service.Map, loaded *ebpf.Collection) (err error) {
	for _, m := range all {
		if m.Lifetime == service.PerPin {
			err = errors.Join(err, loaded.Maps[m.Name()].Pin(g.pin(pinName(m))))
		}
	}
	return err
}

func (m lastingMaps) close() {
	for _, array := range m {
		release(array)
	}
}

// same reports whether both hold the very same maps.
func (m lastingMaps) same(other lastingMaps) bool {
	return maps.EqualFunc(m, other, func(a, b *ebpf.Map) bool {
		first, firstErr := a.Info()
		second, secondErr := b.Info()
		if firstErr != nil || secondErr != nil {
			return false
		}
		firstID, _ := first.ID()
		secondID, _ := second.ID()
		return firstID == secondID
	})
}

// pinLasting pins the lasting maps that a program is the first to need.
func (p *pins) pinLasting(all []*service.Map, loaded *ebpf.Collection, existing lastingMaps) error {
	for _, m := range all {
		if m.Lifetime != service.PerNamespace || existing[m.Name()] != nil {
			continue
		}
		if err := p.publish(filepath.Join(p.home, pinName(m)), loaded.Maps[m.Name()].Pin); err != nil {
			return fmt.Errorf("pinning the %s: %w", m.Pin, err)
		}
	}
	return nil
}
