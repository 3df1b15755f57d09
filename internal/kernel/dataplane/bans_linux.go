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
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// Bans lists the bans of the rules that are in force, in no order.
func (d Dataplane) Bans(ctx context.Context) (bans []Ban, err error) {
	err = d.eachBan(ctx, pindir.Reading, func(ban Ban, _ limit.Ban) {
		if ban.inForce() {
			bans = append(bans, ban)
		}
	})
	return bans, err
}

// LiftBans ends the chosen bans, and returns how many of them were in force. The bans of a rule that has left the
// policy have no label, and would return with the rule.
func (d Dataplane) LiftBans(ctx context.Context, chosen func(Ban) bool) (lifted int, err error) {
	err = d.eachBan(ctx, pindir.Changing, func(ban Ban, stored limit.Ban) {
		if !chosen(ban) {
			return
		}
		if stored.Lift(); ban.inForce() {
			lifted++
		}
	})
	return lifted, err
}

func (b Ban) inForce() bool { return b.Rule != "" }

func (d Dataplane) eachBan(ctx context.Context, how pindir.Access, visit func(Ban, limit.Ban)) error {
	return d.withPins(ctx, how, func(p *pins) error {
		if p == nil {
			return nil
		}
		array, err := ebpf.LoadPinnedMap(filepath.Join(p.home, bansName), nil)
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return fmt.Errorf("opening the bans: %w", err)
		}
		defer release(array)
		labels, err := p.banners()
		if err != nil {
			return err
		}
		store, err := bpfsys.Mmap(array)
		if err != nil {
			return err
		}
		defer store.Unmap()
		var now unix.Timespec
		if err := unix.ClockGettime(unix.CLOCK_MONOTONIC, &now); err != nil {
			return fmt.Errorf("reading the clock: %w", err)
		}
		for ban := range limit.Store(store.Words()).Bans(uint64(now.Nano())) {
			visit(Ban{labels[ban.Banner], ban.Source, ban.Left}, ban)
		}
		return nil
	})
}

// banners returns the labels of the live generations' rules that ban, by ID.
func (p *pins) banners() (map[uint64]verdict.Label, error) {
	links, err := p.links()
	if err != nil {
		return nil, err
	}
	live, _, err := generations(p.home, links)
	if err != nil {
		return nil, err
	}
	labels := map[uint64]verdict.Label{}
	for _, g := range live {
		a, err := g.about()
		if err != nil {
			return nil, err
		}
		for _, banner := range a.Banners {
			labels[banner.ID] = banner.Label
		}
	}
	return labels, nil
}
