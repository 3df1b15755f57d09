package dataplane

import (
	"context"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/baleen-xdp/baleen/internal/kernel/bpfsys"
	"github.com/baleen-xdp/baleen/internal/kernel/pindir"
	"github.com/baleen-xdp/baleen/internal/service"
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
		stored.Lift()
		if ban.inForce() {
			lifted++
		}
	})
	return lifted, err
}

func (b Ban) inForce() bool { return b.Rule != "" }

func (d Dataplane) eachBan(ctx context.Context, how pindir.Access, visit func(Ban, limit.Ban)) error {
	return d.withPins(ctx, how, func(p *pins) error {
		return p.withStore(limit.BansMap, func(store limit.Store, now uint64) error {
			labels, err := p.banRules()
			if err != nil {
				return err
			}
			for ban := range store.Bans(now) {
				visit(Ban{labels[ban.RuleID], ban.Source, ban.Left}, ban)
			}
			return nil
		})
	})
}

// withStore calls f with the buckets or the bans, if the namespace has them, and with the time on their clock.
func (p *pins) withStore(m *service.Map, f func(store limit.Store, now uint64) error) error {
	return p.withClockedMemory(m, func(words []uint64, now uint64) error { return f(words, now) })
}

func (p *pins) withClockedMemory(m *service.Map, f func(words []uint64, now uint64) error) error {
	return p.withMemory(m, func(memory bpfsys.Memory) error {
		var now unix.Timespec
		if err := unix.ClockGettime(unix.CLOCK_MONOTONIC, &now); err != nil {
			return fmt.Errorf("reading the clock: %w", err)
		}
		return f(memory.Words(), uint64(now.Nano()))
	})
}

// banRules returns the labels of the live generations' rules that ban, by ID.
func (p *pins) banRules() (map[uint64]verdict.Label, error) {
	labels := map[uint64]verdict.Label{}
	return labels, p.eachLive(generation.summary, func(a about) {
		for _, rule := range a.BanRules {
			labels[rule.ID] = rule.Label
		}
	})
}

func (p *pins) eachLive(read func(generation) (about, error), visit func(about)) error {
	links, err := p.links()
	if err != nil {
		return err
	}
	live, _, err := generations(p.home, links)
	for _, g := range live {
		a, err := read(g)
		if err != nil {
			return err
		}
		visit(a)
	}
	return err
}
