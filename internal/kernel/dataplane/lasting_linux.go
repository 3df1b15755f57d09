package dataplane

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"

	"github.com/cilium/ebpf"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/service/limit"
	"github.com/baleen-xdp/baleen/internal/service/overlay"
	"github.com/baleen-xdp/baleen/internal/service/sample"
)

// lastingPins names the maps that all the generations of a namespace share.
var lastingPins = map[string]string{
	limit.BucketsMap: bucketsName, limit.BansMap: bansName, overlay.TrieMap: addedName, bpfasm.FlagsMap: flagsName,
	sample.SlotsMap: slotsName, sample.RingsMap: ringsName, sample.SeenMap: seenName,
}

// lastingMaps are open, and go by their names in a program.
type lastingMaps map[string]*ebpf.Map

// openLasting opens those of a program's lasting maps that the namespace has already. Nil pins have none.
func (p *pins) openLasting(spec *ebpf.CollectionSpec) (lastingMaps, error) {
	existing := lastingMaps{}
	for name, pin := range lastingPins {
		if p == nil || spec.Maps[name] == nil {
			continue
		}
		array, err := ebpf.LoadPinnedMap(filepath.Join(p.home, pin), nil)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			existing.close()
			return nil, fmt.Errorf("opening the %s: %w", pin, err)
		}
		existing[name] = array
	}
	return existing, nil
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
func (p *pins) pinLasting(loaded *ebpf.Collection, existing lastingMaps) error {
	for name, pin := range lastingPins {
		if array := loaded.Maps[name]; array != nil && existing[name] == nil {
			if err := p.publish(filepath.Join(p.home, pin), array.Pin); err != nil {
				return fmt.Errorf("pinning the %s: %w", pin, err)
			}
		}
	}
	return nil
}
