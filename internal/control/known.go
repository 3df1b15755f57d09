package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/baleen-xdp/baleen/internal/kernel/dataplane"
	"github.com/baleen-xdp/baleen/internal/service/known"
)

// A KnownSource is trusted on a route or, if that is empty, everywhere.
type KnownSource struct {
	Source netip.Prefix
	Route  string
	Left   time.Duration
}

// withKnown takes no part in a transaction: the table is not recorded, and filters change it all the time.
func (c *Controller) withKnown(ctx context.Context, route string, f func(dataplane.Known) error) error {
	return c.kernel.WithKnown(ctx, func(k dataplane.Known) error {
		if name, inForce := k.Routes[known.ScopeOf(route)]; !inForce || name != route {
			return absent("no running filter has a route named %q", route)
		}
		return f(k)
	})
}

// KnownSources lists, by address, the chosen sources of the routes that are in force. A route's name leaves out the other routes.
func (c *Controller) KnownSources(ctx context.Context, route string, chosen func(netip.Prefix) bool) (sources []KnownSource, err error) {
	err = c.withKnown(ctx, route, func(k dataplane.Known) error {
		for entry := range k.Entries(k.Now) {
			if name, inForce := k.Routes[entry.Scope]; inForce && (route == "" || name == "" || name == route) && chosen(entry.Peer.Prefix()) {
				sources = append(sources, KnownSource{entry.Peer.Prefix(), name, entry.Left.Duration()})
			}
		}
		return nil
	})
	slices.SortFunc(sources, func(x, y KnownSource) int {
		return cmp.Or(x.Source.Addr().Compare(y.Source.Addr()), cmp.Compare(x.Route, y.Route))
	})
	return sources, err
}

// Trust trusts addresses on a route or, if that is empty, everywhere.
func (c *Controller) Trust(ctx context.Context, route string, addresses []netip.Addr, length time.Duration) error {
	return c.withKnown(ctx, route, func(k dataplane.Known) (err error) {
		for _, address := range addresses {
			peer, valid := known.PeerOf(address)
			try := func() bool { return k.Trust(peer, known.ScopeOf(route), k.Now, k.Now+known.TicksIn(length)) }
			if !valid {
				err = errors.Join(err, fmt.Errorf("%s cannot be a source", address))
			} else if trusted := try(); !trusted && !try() { // a filter may have changed the slot just then
				err = errors.Join(err, fmt.Errorf("the table has no room for %s", address))
			}
		}
		return err
	})
}

// Forget ends the trust of the chosen sources on a route or, if that is empty, on all routes and at the top level.
func (c *Controller) Forget(ctx context.Context, route string, chosen func(netip.Prefix) bool) (forgotten int, err error) {
	err = c.withKnown(ctx, route, func(k dataplane.Known) error {
		for entry := range k.Entries(k.Now) {
			if (route == "" || entry.Scope == known.ScopeOf(route)) && chosen(entry.Peer.Prefix()) {
				entry.Forget()
				forgotten++
			}
		}
		return nil
	})
	return forgotten, err
}
