package rexdb

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/cpu"
	"golang.org/x/sys/unix"

	"github.com/baleen-xdp/baleen/internal/kernel/pindir"
	"github.com/baleen-xdp/baleen/internal/regex"
)

// Load puts a database under an id, in place of any that is there. Every scan sees the one or the other, whole.
func (s Store) Load(id uint32, db *regex.Database, note string) (info Info, err error) {
	if err := CheckNote(note); err != nil {
		return Info{}, err
	}
	if cpu.IsBigEndian {
		return Info{}, errors.New("regexes in eBPF need a little-endian machine")
	}
	image, err := encode(db)
	if err != nil {
		return Info{}, err
	}
	l := label{Format: format, ID: id, Patterns: uint64(len(db.NFAs)), Size: uint64(len(image))}
	copy(l.Note[:], note)
	err = s.withMap(pindir.Creating, func(databases *ebpf.Map) error {
		slot, old, err := find(databases, id)
		if err != nil && !errors.Is(err, ErrNotLoaded) {
			return err
		}
		l.Epoch, l.Loaded = old.Epoch+1, time.Now().Unix()
		return install(databases, slot, l, image)
	})
	if err != nil {
		return Info{}, err
	}
	return l.info(), nil
}

// List describes the databases, in the order of their ids.
func (s Store) List() ([]Info, error) {
	infos := []Info{}
	err := s.withMap(pindir.Reading, func(databases *ebpf.Map) error {
		for slot := range uint32(slots) {
			if l, err := readLabel(databases, slot); err == nil {
				infos = append(infos, l.info())
			} else if !errors.Is(err, ErrNotLoaded) {
				return err
			}
		}
		return nil
	})
	slices.SortFunc(infos, func(a, b Info) int { return cmp.Compare(a.ID, b.ID) })
	return infos, err
}

// Remove takes a database away. The map stays, even if it is empty: programs hold it, and wait for the next load.
func (s Store) Remove(id uint32) error {
	removed := false
	err := s.withMap(pindir.Changing, func(databases *ebpf.Map) error {
		slot, _, err := find(databases, id)
		if errors.Is(err, ErrNotLoaded) || errors.Is(err, errCrowded) {
			return nil
		} else if err != nil {
			return err
		}
		removed = true
		return databases.Delete(slot)
	})
	if err == nil && !removed {
		return fmt.Errorf("removing database %d: %w", id, ErrNotLoaded)
	}
	return err
}

// lock drops the warnings of a mount: a caller who shows them mounts first.
func (s Store) lock(how pindir.Access) (*os.File, error) {
	if how == pindir.Creating {
		if _, err := pindir.Dir(s).Mount(context.Background()); err != nil {
			return nil, err
		}
	}
	return pindir.Dir(s).Lock(context.Background(), how)
}

// withMap calls f under the lock of the pin folder. Unless it is creating, it does nothing where there is no map.
func (s Store) withMap(how pindir.Access, f func(databases *ebpf.Map) error) error {
	held, err := s.lock(how)
	if err == nil {
		defer release(held)
		err = useMap(filepath.Join(s.Path, MapName), how, f)
	}
	switch {
	case errors.Is(err, pindir.ErrMissing):
		return nil
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%w: %w", pindir.NeedRoot("using the databases in "+s.Path), err)
	}
	return err
}

func useMap(path string, how pindir.Access, f func(databases *ebpf.Map) error) error {
	databases, err := ebpf.LoadPinnedMap(path, nil)
	if errors.Is(err, fs.ErrNotExist) {
		if how != pindir.Creating {
			return pindir.ErrMissing
		}
		databases, err = pinNewMap(path)
	}
	if err != nil {
		return fmt.Errorf("opening %s: %w", path, err)
	}
	defer release(databases)
	if databases.Type() != ebpf.ArrayOfMaps || databases.MaxEntries() != slots {
		return fmt.Errorf("%s is not the map that `baleen db header` declares: remove it, or set BALEEN_PIN_DIR", path)
	}
	return f(databases)
}

func chunksSpec(count int) *ebpf.MapSpec {
	return &ebpf.MapSpec{
		Name: "rex_chunks", Type: ebpf.Array, KeySize: 4, ValueSize: chunkSize, MaxEntries: uint32(count), Flags: unix.BPF_F_INNER_MAP,
	}
}

func pinNewMap(path string) (*ebpf.Map, error) {
	databases, err := ebpf.NewMap(&ebpf.MapSpec{
		Name: MapName, Type: ebpf.ArrayOfMaps, KeySize: 4, ValueSize: 4, MaxEntries: slots, InnerMap: chunksSpec(1),
	})
	if err != nil {
		return nil, err
	}
	if err = databases.Pin(path); err == nil {
		return databases, nil
	}
	release(databases)
	if errors.Is(err, fs.ErrExist) { // a program's loader, which takes no lock, came first
		return ebpf.LoadPinnedMap(path, nil)
	}
	return nil, err
}

// install fills an array of chunks that nothing can see yet, and then switches to it in one update.
func install(databases *ebpf.Map, slot uint32, l label, image []byte) error {
	count := (len(image) + chunkStep - 1) / chunkStep
	chunks, err := ebpf.NewMap(chunksSpec(count))
	if errors.Is(err, unix.ENOMEM) {
		return errors.New("the kernel has too little memory for the database: free some, or use fewer patterns")
	} else if err != nil {
		return err
	}
	defer release(chunks)
	chunk := make([]byte, chunkSize)
	if _, err := binary.Encode(chunk, binary.LittleEndian, l); err != nil {
		return err
	}
	for i := range count {
		clear(chunk[labelSize+copy(chunk[labelSize:], image[i*chunkStep:]):])
		if err := chunks.Put(uint32(i), chunk); err != nil {
			return err
		}
	}
	if err = databases.Put(slot, chunks); errors.Is(err, unix.EINVAL) {
		return fmt.Errorf("%s was made for other tables than those of `baleen db header`: remove it, or set BALEEN_PIN_DIR", MapName)
	}
	return err
}

var errCrowded = errors.New(MapName + " has no slot left for that id: remove a database, or choose another id")

func slotOf(id, try uint32) uint32 { return (id + try*(id*slotMultiplier>>20|1)) % slots }

// find returns the slot of a database, or with ErrNotLoaded the first that is free for it.
func find(databases *ebpf.Map, id uint32) (uint32, label, error) {
	free, outcome := uint32(0), errCrowded
	for try := range uint32(tries) {
		switch l, err := readLabel(databases, slotOf(id, try)); {
		case err == nil && l.ID == id:
			return slotOf(id, try), l, nil
		case err == nil:
		case !errors.Is(err, ErrNotLoaded):
			return 0, l, err
		case errors.Is(outcome, errCrowded):
			free, outcome = slotOf(id, try), ErrNotLoaded
		}
	}
	return free, label{}, outcome
}

func readLabel(databases *ebpf.Map, slot uint32) (l label, err error) {
	var chunks *ebpf.Map
	if err = databases.Lookup(slot, &chunks); errors.Is(err, ebpf.ErrKeyNotExist) {
		return l, ErrNotLoaded
	}
	if err == nil {
		defer release(chunks)
		var chunk []byte
		if chunk, err = chunks.LookupBytes(uint32(0)); err == nil {
			_, err = binary.Decode(chunk, binary.LittleEndian, &l)
		}
	}
	if err != nil {
		return l, fmt.Errorf("reading slot %d of %s: %w", slot, MapName, err)
	}
	return l, nil
}

func (l label) info() Info {
	note, _, _ := bytes.Cut(l.Note[:], []byte{0})
	return Info{l.ID, l.Epoch, l.Format, int(l.Patterns), l.Size, time.Unix(l.Loaded, 0).UTC(), string(note)}
}

// release closes a descriptor through which nothing is buffered, so that an error could not matter.
func release(descriptor io.Closer) { _ = descriptor.Close() }
