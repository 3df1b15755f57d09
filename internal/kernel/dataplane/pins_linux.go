package dataplane

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/cilium/ebpf"

	"github.com/baleen-xdp/baleen/internal/kernel/host"
	"github.com/baleen-xdp/baleen/internal/kernel/pindir"
)

// The names of the layout, which later releases must be able to open. They have no dots: bpffs forbids them.
const (
	formatPrefix     = "format-"
	format           = formatPrefix + "1"
	linksName        = "links"
	entriesName      = "entries"
	slotName         = "slot"
	namespacePrefix  = "net-"
	carriedName      = "carried"
	generationPrefix = "gen-"
	programName      = "program"
	countersName     = "counters"
	aboutName        = "about"
	nextName         = "next"
	scratchName      = "scratch"
)

// longestWait for the lock is far more than any change takes, so its holder hangs.
const longestWait = time.Minute

// pins is the pin folder.
type pins struct {
	// lock is nil if the Dataplane's patience ran out. Nothing is swept then, since it may be the holder's.
	lock *os.File
	root string
	// home is the folder of the caller's network namespace.
	home string
}

// withPins calls f under the lock. Unless it is creating, f gets nil where there is no pin folder.
func (d Dataplane) withPins(ctx context.Context, how pindir.Access, f func(*pins) error) error {
	p, err := d.openPins(ctx, how)
	if err == nil {
		defer release(p.lock)
	}
	if err == nil || errors.Is(err, pindir.ErrMissing) {
		err = f(p)
	}
	return d.explainPermission(err)
}

func (d Dataplane) explainPermission(err error) error {
	if errors.Is(err, os.ErrPermission) {
		return fmt.Errorf("%w: %w", pindir.NeedRoot("using the filters in "+d.PinDir), err)
	}
	return err
}

func (d Dataplane) openPins(ctx context.Context, how pindir.Access) (*pins, error) {
	cookie, err := host.NamespaceCookie()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(d.Patience, longestWait))
	defer cancel()
	held, err := pindir.Dir{Path: d.PinDir}.Lock(ctx, how)
	if impatient := d.Patience > 0 && errors.Is(err, context.DeadlineExceeded); err != nil && !impatient {
		return nil, err
	}
	if err := d.checkFormat(); err != nil {
		release(held)
		return nil, err
	}
	root := filepath.Join(d.PinDir, format)
	return &pins{held, root, filepath.Join(root, fmt.Sprint(namespacePrefix, cookie))}, nil
}

func (d Dataplane) checkFormat() error {
	formats, err := list(d.PinDir, formatPrefix)
	for _, path := range formats {
		if name := filepath.Base(path); name != format {
			return fmt.Errorf("%s holds filters in %s, and this release of Baleen knows only %s: use the release that applied them", d.PinDir, name, format)
		}
	}
	return err
}

// scratch is where pins are made and removed. Only the holder of the lock may use the usual place.
func (p *pins) scratch() string {
	if p.lock == nil {
		return filepath.Join(p.root, fmt.Sprint(scratchName, "-", rand.Text()))
	}
	return filepath.Join(p.root, scratchName)
}

// publish makes a pin or a folder of pins appear whole, in place of any pin that is there.
func (p *pins) publish(path string, build func(scratch string) error) error {
	scratch := p.scratch()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if err := build(scratch); err != nil {
		return err
	}
	return os.Rename(scratch, path)
}

// discard makes a folder of pins disappear whole.
func (p *pins) discard(path string) error {
	scratch := p.scratch()
	if err := os.Rename(path, scratch); err != nil {
		return err
	}
	return os.RemoveAll(scratch)
}

// list returns the paths in a folder whose names have the prefix. A missing folder is empty.
func list(dir, prefix string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var paths []string
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), prefix) {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths, err
}

// pinJSON stores a value as the only entry of an array, since bpffs has no ordinary files.
func pinJSON(path string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	blob, err := ebpf.NewMap(&ebpf.MapSpec{
		Name: "baleen_json", Type: ebpf.Array, KeySize: 4, ValueSize: uint32(len(data)), MaxEntries: 1,
		Contents: []ebpf.MapKV{{Key: uint32(0), Value: data}},
	})
	if err != nil {
		return err
	}
	defer release(blob)
	return blob.Pin(path)
}

func readJSON(path string, value any) error {
	blob, err := ebpf.LoadPinnedMap(path, nil)
	if err == nil {
		defer release(blob)
		var data []byte
		if data, err = blob.LookupBytes(uint32(0)); err == nil {
			err = json.Unmarshal(data, value)
		}
	}
	if err != nil {
		return fmt.Errorf("reading %s: %w", path, err)
	}
	return nil
}
