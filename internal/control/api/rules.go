package api

import (
	"context"
	"time"

	"github.com/baleen-xdp/baleen/client"
	"github.com/baleen-xdp/baleen/internal/added"
	"github.com/baleen-xdp/baleen/internal/control"
)

func (s *service) addRules() {
	add(s, s.reading, "GET rules", "rules", "List the added rules, in the order in which a packet meets them", s.rules)
	add(s, s.changing, "PUT rules/{name}", "addRule", "Put a rule ahead of the policy, in place of any of its name", s.addRule)
	add(s, s.changing, "DELETE rules/{name}", "deleteRule", "Delete an added rule", s.deleteRule)
}

// A ruleList needs no pages, since only so many rules can be added.
type ruleList struct {
	Rules []client.Rule `json:"rules"`
}

func (s *service) rules(ctx context.Context, _ *struct{}) (ruleList, error) {
	rules, err := s.Controller.AddedRules(ctx)
	return ruleList{convert(rules, ruleOf)}, err
}

func ruleOf(r control.CountedRule) client.Rule {
	return client.Rule{
		Name: r.Name, Origin: string(r.Origin), Match: r.Match, Action: string(r.Action), Limit: r.Limit, PerSource: r.PerSource,
		Challenge: r.Challenge, Monitor: r.Monitor, Expires: r.Expires, Tally: client.Tally(r.Tally),
	}
}

func (s *service) addRule(ctx context.Context, in *struct {
	Name string `path:"name"`
	Body client.NewRule
}) (client.Result, error) {
	ttl, err := parseTime("ttl", in.Body.TTL, added.UsualTTL)
	if err != nil {
		return client.Result{}, err
	}
	warnings, err := s.Controller.AddRule(ctx, control.NewRule{Force: in.Body.Force, Rule: added.Rule{
		Name: in.Name, Origin: added.Operator, Expires: time.Now().Add(ttl).UTC(),
		Terms: added.Terms{Match: in.Body.Match, Action: added.Drop, Limit: in.Body.Limit, Monitor: in.Body.Monitor},
	}})
	return s.done(1, warnings, err, "added a rule", "name", in.Name, "match", in.Body.Match)
}

func (s *service) deleteRule(ctx context.Context, in *struct {
	Name string `path:"name"`
}) (client.Result, error) {
	warnings, err := s.Controller.DeleteRule(ctx, in.Name)
	return s.done(1, warnings, err, "deleted a rule", "name", in.Name)
}
