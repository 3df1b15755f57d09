package dataplane

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/baleen-xdp/baleen/internal/kernel/bpfsys"
	"github.com/baleen-xdp/baleen/internal/kernel/pindir"
	"github.com/baleen-xdp/baleen/internal/service/limit"
	"github.com/baleen-xdp/baleen/internal/service/overlay"
)

// Usage measures the tables. It changes nothing.
func (d Dataplane) Usage(ctx context.Context) (usage Usage, err error) {
	err = d.withPins(ctx, pindir.Reading, func(p *pins) error {
		links, err := p.links()
		if err != nil || len(links) == 0 {
			return err
		}
		live, _, err := generations(p.home, links)
		if err != nil {
			return err
		}
		for _, g := range live {
			a, err := g.about()
			if err != nil {
				return err
			}
			usage.TableBytes += a.TableBytes
		}
		added, err := d.Added.Read()
		if err != nil {
			return err
		}
		usage.Added = Fill{len(added), overlay.MaxEntries}
		if usage.Buckets, err = p.fill(bucketsName, limit.BucketSeats, limit.Store.TakenByBuckets); err != nil {
			return err
		}
		usage.Bans, err = p.fill(bansName, limit.BanSeats, limit.Store.TakenByBans)
		return err
	})
	return usage, err
}

func (p *pins) fill(pin string, capacity int, taken func(s limit.Store, now uint64) int) (Fill, error) {
	array, err := ebpf.LoadPinnedMap(filepath.Join(p.home, pin), nil)
	if errors.Is(err, fs.ErrNotExist) {
		return Fill{}, nil
	} else if err != nil {
		return Fill{}, fmt.Errorf("opening the %s: %w", pin, err)
	}
	defer release(array)
	store, err := bpfsys.Mmap(array)
	if err != nil {
		return Fill{}, err
	}
	defer store.Unmap()
	var now unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_MONOTONIC, &now); err != nil {
		return Fill{}, fmt.Errorf("reading the clock: %w", err)
	}
	return Fill{taken(store.Words(), uint64(now.Nano())), capacity}, nil
}

// tableBytes is the size of the maps that a program only reads.
func tableBytes(loaded *ebpf.Collection) (size uint64) {
	for _, m := range loaded.Maps {
		if m.Flags()&unix.BPF_F_RDONLY_PROG != 0 {
			size += uint64(m.ValueSize()) * uint64(m.MaxEntries())
		}
	}
	return size
}
