package dataplane

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/baleen-xdp/baleen/internal/kernel/bpfsys"
	"github.com/baleen-xdp/baleen/internal/kernel/pindir"
	"github.com/baleen-xdp/baleen/internal/service"
	"github.com/baleen-xdp/baleen/internal/service/overlay"
)

// SyncAdded gives the filters, if there are any, the entries that the file now has.
func (d Dataplane) SyncAdded(ctx context.Context) error {
	return d.withPins(ctx, pindir.Changing, func(p *pins) error {
		if p == nil {
			return nil
		}
		return p.putAdded(d.Added)
	})
}

// putAdded brings the kernel's copy up to date. An address that is in a set before and after never leaves it.
func (p *pins) putAdded(file overlay.File) error {
	trie, err := p.openMap(overlay.TrieMap)
	if trie == nil { // without an error if no filter tests a set
		return err
	}
	defer release(trie)
	entries, err := file.Read()
	if err != nil {
		return err
	}
	err = fillTrie(trie, entries)
	if err == nil {
		err = p.flagSets(entries)
	}
	if err != nil {
		return fmt.Errorf("giving the added entries to the kernel: %w", err)
	}
	return nil
}

func fillTrie(trie *ebpf.Map, entries overlay.Entries) error {
	have, err := readTrie(trie)
	if err != nil {
		return err
	}
	var sinceBoot unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_BOOTTIME, &sinceBoot); err != nil {
		return err
	}
	want := entries.Trie(time.Now(), time.Duration(sinceBoot.Nano()))
	// The two clocks are never read at quite the same moment, which is no reason to write every entry again.
	const jitter = uint64(time.Millisecond)
	for key, until := range want {
		if old, there := have[key]; !there || max(old, until)-min(old, until) > jitter {
			if err := trie.Put(key, until); err != nil {
				return err
			}
		}
	}
	for key := range have {
		if _, stays := want[key]; !stays {
			if err := trie.Delete(key); err != nil {
				return err
			}
		}
	}
	return nil
}

func readTrie(trie *ebpf.Map) (map[overlay.Key]uint64, error) {
	const batch = 1024
	all, keys, values := map[overlay.Key]uint64{}, make([]overlay.Key, batch), make([]uint64, batch)
	var cursor ebpf.MapBatchCursor
	for {
		count, err := trie.BatchLookup(&cursor, keys, values, nil)
		for i, key := range keys[:count] {
			all[key] = values[i]
		}
		if errors.Is(err, ebpf.ErrKeyNotExist) {
			return all, nil
		} else if err != nil {
			return nil, err
		}
	}
}

// flagSets writes through a mapping. An update of the map would write the whole array, and so undo what samplers
// and the kernel have written to their own flags meanwhile.
func (p *pins) flagSets(entries overlay.Entries) error {
	return p.withMemory(service.FlagsMap, func(flags bpfsys.Memory) error {
		entries.WriteFlags(flags.Uint32s())
		return nil
	})
}
