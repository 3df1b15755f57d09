package dataplane

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/cilium/ebpf"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/kernel/bpfsys"
	"github.com/baleen-xdp/baleen/internal/service/limit"
	"github.com/baleen-xdp/baleen/internal/service/overlay"
	"github.com/baleen-xdp/baleen/internal/service/sample"
)

// lastingPins names the maps that all the generations of a namespace share.
var lastingPins = map[string]string{
	limit.BucketsMap: bucketsName, limit.BansMap: bansName, overlay.TrieMap: addedName, bpfasm.FlagsMap: flagsName,
	sample.SlotsMap: slotsName, sample.RingsMap: ringsName, sample.SeenMap: seenName,
}

// load gives a program the namespace's lasting maps, and pins those that it is the first to need.
func (p *pins) load(spec *ebpf.CollectionSpec) (*ebpf.Collection, error) {
	existing := map[string]*ebpf.Map{}
	for name, pin := range lastingPins {
		if spec.Maps[name] == nil {
			continue
		}
		array, err := ebpf.LoadPinnedMap(filepath.Join(p.home, pin), nil)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("opening the %s: %w", pin, err)
		}
		defer release(array)
		existing[name] = array
	}
	loaded, err := bpfsys.Load(spec, existing)
	if err != nil {
		return nil, err
	}
	for name, pin := range lastingPins {
		if array := loaded.Maps[name]; array != nil && existing[name] == nil {
			if err := p.publish(filepath.Join(p.home, pin), array.Pin); err != nil {
				loaded.Close()
				return nil, fmt.Errorf("pinning the %s: %w", pin, err)
			}
		}
	}
	return loaded, nil
}
