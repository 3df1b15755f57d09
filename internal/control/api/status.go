package api

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/baleen-xdp/baleen/client"
	"github.com/baleen-xdp/baleen/internal/added"
	"github.com/baleen-xdp/baleen/internal/control"
	"github.com/baleen-xdp/baleen/internal/guard/attack"
	"github.com/baleen-xdp/baleen/internal/inspect/live"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// OnRoute is the query of what can be narrowed to one route.
type OnRoute struct {
	Route string `query:"route" doc:"Only what concerns this route."`
}

func (s *service) addStatus() {
	add(s, s.reading, "GET status", "status", "Read the counters", s.status)
	add(s, s.reading, "GET attacks", "attacks", "List the floods that the guard has met", s.attacks)
}

type statusPage struct {
	client.Status
	More
}

// status keeps the policy's order, so it pages both lists by a count.
func (s *service) status(ctx context.Context, in *struct {
	OnRoute
	Paging
}) (out statusPage, err error) {
	first, err := strconv.ParseUint(cmp.Or(in.After, "0"), 10, 31)
	if err != nil {
		return out, errBadAfter
	}
	var summary verdict.Summary
	var status live.Status
	if in.Route != "" {
		status, err = s.filters.StatusWithRoute(ctx, in.Route)
		summary = status.RouteSummary(in.Route)
	} else {
		status, err = s.filters.Status(ctx)
		summary, out.Interfaces, out.Feeds = status.Summary(), s.interfaces(status.Attachments), s.feeds()
	}
	from, to := int(first), int(first)+in.Limit
	if to < max(len(summary.Routes), len(summary.Rules)) {
		out.Next = strconv.Itoa(to)
	}
	out.Totals = totalsOf(summary.Totals)
	out.Routes = convert(between(summary.Routes, from, to), func(r verdict.RouteTotals) client.Route {
		return client.Route{Route: r.Route, Profile: r.Profile, Totals: totalsOf(r.Totals)}
	})
	out.Rules = convert(between(summary.Rules, from, to), func(c verdict.Counter) client.Counter {
		return client.Counter{Route: c.Route, Profile: c.Profile, Rule: c.Rule, Verdict: string(c.Verdict), Tally: client.Tally(c.Tally)}
	})
	return out, err
}

func between[T any](items []T, from, to int) []T {
	return items[min(from, len(items)):min(to, len(items))]
}

func totalsOf(t verdict.Totals) client.Totals {
	return client.Totals{Passed: client.Tally(t.Passed), Dropped: client.Tally(t.Dropped), Answered: client.Tally(t.Answered)}
}

func (s *service) interfaces(attachments []live.Attachment) []client.Interface {
	waits, _ := s.Controller.Waits() // the counters are worth having without them
	return convert(attachments, func(at live.Attachment) client.Interface {
		i := client.Interface{Name: at.Interface, Hook: string(at.Hook), Policy: at.Policy, Applied: at.Applied, Monitor: at.Monitor, Faults: at.Faults}
		if w := slices.IndexFunc(waits, func(w control.Wait) bool { return w.Interface == at.Interface }); w >= 0 {
			i.ConfirmSecondsLeft = seconds(waits[w].Left)
		}
		return i
	})
}

func (s *service) feeds() []client.Feed {
	feeds, _ := s.Controller.Feeds() // the counters are worth having without them
	return convert(feeds, control.Feed.Summary)
}

type attacksPage struct {
	Attacks []client.Attack `json:"attacks"`
	More
}

func (s *service) attacks(_ context.Context, in *struct {
	OnRoute
	Since string `query:"since" example:"24h" doc:"Only those that lasted into this much of the past."`
	Paging
}) (out attacksPage, err error) {
	since, err := parseTime("since", in.Since, 0)
	if err != nil {
		return out, err
	}
	attacks, err := s.Controller.Folder().Attacks().Read()
	if err != nil && len(attacks) == 0 { // one damaged file hides no other
		return out, err
	}
	attacks = slices.DeleteFunc(attacks, func(a attack.Attack) bool {
		return in.Route != "" && a.Target.Route != in.Route || since > 0 && a.End != nil && time.Since(*a.End) > since
	})
	byStart := func(a attack.Attack) position { return position(a.Start.UTC().Format("20060102150405.000") + a.ID) }
	out.Attacks, out.More, err = page(in.Paging, attacks, byStart, attackOf)
	return out, err
}

func attackOf(a attack.Attack) client.Attack {
	return client.Attack{
		ID: a.ID, Start: a.Start, End: a.End, Kind: a.Kind, Peak: client.Rate(a.Peak), Monitor: a.Monitor, Evidence: a.Evidence,
		Target: client.Target{Prefix: a.Target.Prefix.String(), Protocol: a.Target.Protocol, Port: a.Target.Port, Route: a.Target.Route},
		Rules: convert(a.Rules, func(r attack.Rule) client.AttackRule {
			rule := control.CountedRule{Rule: added.Rule{Name: r.Name, Origin: added.Guard, Terms: r.Terms, Expires: r.Expires}, Tally: r.Tally}
			return client.AttackRule{Rule: ruleOf(rule), Why: r.Why, Start: r.Start, Lapsed: r.Lapsed}
		}),
	}
}
