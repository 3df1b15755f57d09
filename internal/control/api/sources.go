package api

import (
	"context"
	"net/netip"
	"slices"

	"github.com/baleen-xdp/baleen/client"
	"github.com/baleen-xdp/baleen/internal/control"
	"github.com/baleen-xdp/baleen/internal/duration"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/source"
)

func (s *service) addSources() {
	add(s, s.reading, "GET bans", "bans", "List the bans", s.bans)
	add(s, s.changing, "DELETE bans", "liftBans", "Lift the bans that cover any part of some prefixes", s.liftBans)
	add(s, s.reading, "GET known", "known", "List the known sources", s.known)
	add(s, s.changing, "POST known", "trust", "Trust addresses for a time", s.trust)
	add(s, s.changing, "DELETE known", "forget", "End the trust of the sources in some prefixes", s.forget)
}

type sourceQuery struct {
	OnRoute
	Prefixes []string `query:"prefix,explode" doc:"Only the sources in this address, prefix or range. Repeat it for several."`
	Paging
}

// chosen returns the test of a source.
func (q *sourceQuery) chosen() (func(netip.Prefix) bool, error) {
	set, _, err := parseAddressSet(q.Prefixes)
	return func(source netip.Prefix) bool { return len(q.Prefixes) == 0 || set.OverlapsPrefix(source) }, err
}

type sourceChoice struct {
	OnRoute
	Prefixes []string `query:"prefix,explode" required:"true" doc:"An address, a prefix or a range. Repeat it for several."`
}

type bansPage struct {
	Bans []client.Ban `json:"bans"`
	More
}

func (s *service) bans(ctx context.Context, in *sourceQuery) (out bansPage, err error) {
	chosen, err := in.chosen()
	if err != nil {
		return out, err
	}
	bans, err := s.filters.Bans(ctx)
	if err != nil {
		return out, err
	}
	bans = slices.DeleteFunc(bans, func(b control.Ban) bool { return !chosen(b.Source) || in.Route != "" && b.Route != in.Route })
	out.Bans, out.More, err = page(in.Paging, bans,
		func(b control.Ban) position { return addressPosition(b.Source, b.Route, b.Decider()) },
		func(b control.Ban) client.Ban {
			return client.Ban{Source: b.Source.String(), Route: b.Route, Profile: b.Profile, Rule: b.Rule, Verdict: string(b.Verdict), SecondsLeft: seconds(b.Left)}
		})
	return out, err
}

func (s *service) liftBans(ctx context.Context, in *sourceChoice) (client.Result, error) {
	sources, warnings, err := parseAddressSet(in.Prefixes)
	if err != nil {
		return client.Result{}, err
	}
	lifted, later, err := s.Controller.LiftBans(ctx, func(b control.Ban) bool {
		return sources.OverlapsPrefix(b.Source) && (in.Route == "" || b.Route == in.Route)
	})
	return s.done(lifted, append(warnings, later...), err, "lifted bans", "route", in.Route)
}

type knownPage struct {
	Known []client.KnownSource `json:"known"`
	More
}

func (s *service) known(ctx context.Context, in *sourceQuery) (out knownPage, err error) {
	chosen, err := in.chosen()
	if err != nil {
		return out, err
	}
	sources, err := s.Controller.KnownSources(ctx, in.Route, chosen)
	if err != nil {
		return out, err
	}
	out.Known, out.More, err = page(in.Paging, sources,
		func(k control.KnownSource) position { return addressPosition(k.Source, k.Route) },
		func(k control.KnownSource) client.KnownSource {
			return client.KnownSource{Source: k.Source.String(), Route: k.Route, SecondsLeft: seconds(k.Left)}
		})
	return out, err
}

func (s *service) trust(ctx context.Context, in *struct{ Body client.NewKnown }) (client.Result, error) {
	length, err := parseTime("ttl", in.Body.TTL, policy.UsualTrust)
	if err != nil {
		return client.Result{}, err
	} else if length > policy.LongestTrust {
		return client.Result{}, invalidf("ttl can be at most %d days", policy.LongestTrust/duration.Day)
	}
	var addresses []netip.Addr
	for i, text := range in.Body.Addresses {
		address, err := netip.ParseAddr(text)
		if err != nil || address.Zone() != "" {
			return client.Result{}, invalidf("addresses[%d]: %q is not one IPv4 or IPv6 address", i, source.Abbreviate(text))
		}
		addresses = append(addresses, address.Unmap())
	}
	return s.done(len(addresses), nil, s.Controller.Trust(ctx, in.Body.Route, addresses, length), "trusted sources", "route", in.Body.Route)
}

func (s *service) forget(ctx context.Context, in *sourceChoice) (client.Result, error) {
	sources, warnings, err := parseAddressSet(in.Prefixes)
	if err != nil {
		return client.Result{}, err
	}
	forgotten, err := s.Controller.Forget(ctx, in.Route, sources.OverlapsPrefix)
	return s.done(forgotten, warnings, err, "forgot sources", "route", in.Route)
}
