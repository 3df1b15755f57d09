package dataplane

import (
	"context"

	"github.com/baleen-xdp/baleen/internal/kernel/bpfsys"
	"github.com/baleen-xdp/baleen/internal/kernel/pindir"
	"github.com/baleen-xdp/baleen/internal/service/known"
)

// WithKnown calls f with the known sources, which it may change. It fails with ErrNoKnown if the namespace keeps none.
func (d Dataplane) WithKnown(ctx context.Context, f func(Known) error) error {
	return d.withPins(ctx, pindir.Reading, func(p *pins) error {
		result := ErrNoKnown
		err := p.withMemory(known.KeyMap, func(key bpfsys.Memory) error {
			return p.withClockedMemory(known.SourcesMap, func(words []uint64, now uint64) error {
				routes, err := p.routesByScope()
				if err == nil {
					result = f(Known{known.Table{Key: key.Words(), Words: words}, known.TickAt(now), routes})
				}
				return err
			})
		})
		if err != nil {
			return err
		}
		return result
	})
}

// KnownFill counts the known sources, once for each route that trusts them. It is zero if the namespace keeps none.
func (d Dataplane) KnownFill(ctx context.Context) (fill Fill, err error) {
	err = d.withPins(ctx, pindir.Reading, func(p *pins) (err error) {
		fill, err = p.knownFill()
		return err
	})
	return fill, err
}

func (p *pins) knownFill() (fill Fill, err error) {
	err = p.withClockedMemory(known.SourcesMap, func(words []uint64, now uint64) error {
		fill.Capacity = known.Slots
		for range (known.Table{Words: words}).Entries(known.TickAt(now)) {
			fill.Entries++
		}
		return nil
	})
	return fill, err
}

func (p *pins) routesByScope() (map[known.Scope]string, error) {
	routes, last := map[known.Scope]string{known.Everywhere: ""}, ""
	return routes, p.eachLive(generation.about, func(a about) {
		for _, label := range a.Labels {
			if label.Route != last {
				routes[known.ScopeOf(label.Route)], last = label.Route, label.Route
			}
		}
	})
}
