package dataplane

import (
	"context"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/baleen-xdp/baleen/internal/kernel/pindir"
	"github.com/baleen-xdp/baleen/internal/service"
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
			a, err := g.summary()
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
		usage.Buckets, err = p.fill(limit.BucketsMap, limit.BucketSlots, limit.Store.ActiveBuckets)
		if err != nil {
			return err
		}
		if usage.Known, err = p.knownFill(); err != nil {
			return err
		}
		usage.Bans, err = p.fill(limit.BansMap, limit.BanSlots, limit.Store.ActiveBans)
		return err
	})
	return usage, err
}

func (p *pins) fill(m *service.Map, capacity int, active func(s limit.Store, now uint64) int) (fill Fill, err error) {
	err = p.withStore(m, func(store limit.Store, now uint64) error {
		fill = Fill{active(store, now), capacity}
		return nil
	})
	return fill, err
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
