package api

import (
	"context"
	"slices"
	"strconv"

	"go4.org/netipx"

	"github.com/baleen-xdp/baleen/client"
	"github.com/baleen-xdp/baleen/internal/control"
	"github.com/baleen-xdp/baleen/internal/service/overlay"
)

func (s *service) addSets() {
	add(s, s.reading, "GET sets", "sets", "List the names of the sets", s.sets)
	add(s, s.reading, "GET sets/{set}/entries", "entries", "List the entries that were added to a set", s.entries)
	add(s, s.changing, "POST sets/{set}/entries", "addEntries", "Add entries to a set", s.addEntries)
	add(s, s.changing, "DELETE sets/{set}/entries", "deleteEntries", "Delete entries that were added to a set", s.deleteEntries)
}

type setsPage struct {
	Sets []string `json:"sets"`
	More
}

func (s *service) sets(ctx context.Context, in *Paging) (out setsPage, err error) {
	names, err := s.Controller.SetNames(ctx)
	if err == nil {
		out.Sets, out.More, err = page(*in, names, func(name string) position { return position(name) }, func(name string) string { return name })
	}
	return out, err
}

type entriesPage struct {
	Entries []client.Entry `json:"entries"`
	More
}

func (s *service) entries(ctx context.Context, in *struct {
	Set string `path:"set"`
	Paging
}) (out entriesPage, err error) {
	entries, err := s.Controller.AddedEntries()
	if entries = entries.Of(in.Set); err == nil && len(entries) == 0 {
		err = s.Controller.NeedSet(ctx, in.Set)
	}
	if err != nil {
		return out, err
	}
	out.Entries, out.More, err = page(in.Paging, entries,
		func(e overlay.Entry) position { return addressPosition(e.Prefix, strconv.FormatBool(e.Fleet)) },
		func(e overlay.Entry) client.Entry {
			return client.Entry{Prefix: e.Prefix.String(), Expires: e.Expires, Fleet: e.Fleet}
		})
	return out, err
}

func (s *service) addEntries(ctx context.Context, in *struct {
	Set  string `path:"set"`
	Body client.NewEntries
}) (client.Result, error) {
	ttl, err := parseTime("ttl", in.Body.TTL, 0)
	if err != nil {
		return client.Result{}, err
	}
	return s.changeSet(ctx, control.SetChange{Set: in.Set, TTL: ttl}, "prefixes", in.Body.Prefixes, "added entries")
}

func (s *service) deleteEntries(ctx context.Context, in *struct {
	Set      string   `path:"set"`
	Prefixes []string `query:"prefix,explode" required:"true" doc:"An entry as it was added. Repeat it for several."`
}) (client.Result, error) {
	return s.changeSet(ctx, control.SetChange{Set: in.Set, Delete: true}, "prefix", in.Prefixes, "deleted entries")
}

func (s *service) changeSet(ctx context.Context, change control.SetChange, name string, entries []string, deed string) (client.Result, error) {
	ranges, warnings, err := parseRanges(name, entries)
	if err != nil {
		return client.Result{}, err
	}
	for _, r := range ranges {
		if change.Prefixes = r.AppendPrefixes(change.Prefixes); len(change.Prefixes) > overlay.MaxEntries {
			return client.Result{}, invalidf("these are more than %d prefixes: give the set a file in the policy", overlay.MaxEntries)
		}
	}
	slices.SortFunc(change.Prefixes, netipx.ComparePrefix)
	change.Prefixes = slices.Compact(change.Prefixes)
	warnings.Add(s.Controller.CheckSetChange(ctx, change)...)
	later, err := s.Controller.ChangeSet(ctx, change)
	return s.done(len(change.Prefixes), append(warnings, later...), err, deed, "set", change.Set)
}
