package control

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/baleen-xdp/baleen/internal/added"
	"github.com/baleen-xdp/baleen/internal/guard"
	"github.com/baleen-xdp/baleen/internal/kernel/dataplane"
	"github.com/baleen-xdp/baleen/internal/kernel/host"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// GuardConfig describes the running filters to a guard, but for their routes. If several have a guard, the first one's settings hold.
// It is nil if none has.
func (k *Keeper) GuardConfig(ctx context.Context) (*guard.Config, error) {
	sites, err := k.c.kernel.Sites(ctx)
	if sites = slices.DeleteFunc(sites, func(s dataplane.Site) bool { return s.Guard == nil }); err != nil || len(sites) == 0 {
		return nil, err
	}
	attachments, err := k.c.kernel.Attachments(ctx)
	if err != nil {
		return nil, err
	}
	query := host.Query{UsesSockets: true, AnswersSYNs: true}
	for _, at := range attachments {
		query.Interfaces = append(query.Interfaces, at.Index)
	}
	facts, surveyErr := k.c.kernel.Survey(query)
	record, _ := k.c.folder.Read() // the upkeep reports a record that cannot be read
	ports := append(listeningSSHPorts("/proc"), configuredSSHPorts("/etc/ssh")...)
	if k.SSH.Local.IsValid() {
		ports = append(ports, k.SSH.Local.Port())
	}
	slices.Sort(ports)
	config := &guard.Config{Ground: sites[0].Ground, Lifelines: guard.Lifelines(slices.Compact(ports), record.Etcd)}
	config.Challenges = !slices.ContainsFunc(sites, func(s dataplane.Site) bool { return !s.CanReply })
	// Cookies would break a connection that is translated to a container.
	config.Cookies = config.Challenges && surveyErr == nil && facts.Forwarding == ""
	return config, nil
}

// GuardRules are the guard.Enforcer of the running filters. They need neither the disk nor its lock, so that neither can hold a rule up.
type GuardRules struct {
	ctx    context.Context
	kernel Kernel
}

// GuardRules returns an enforcer that works until a context ends.
func (c *Controller) GuardRules(ctx context.Context) GuardRules { return GuardRules{ctx, c.kernel} }

// Put implements guard.Enforcer.
func (g GuardRules) Put(rules added.Rules, lists added.Lists) (time.Time, error) {
	change := dataplane.RuleChange{Guard: &dataplane.GuardRules{Rules: rules, Lists: lists}}
	for _, rule := range rules {
		change.Needed = append(change.Needed, rule.Label())
	}
	_, err := g.kernel.ChangeRules(g.ctx, change) // its warnings are of the operator's rules, and were given when those were left out
	return time.Now(), err
}

// Renew implements guard.Enforcer.
func (g GuardRules) Renew(rules added.Rules) error { return g.kernel.RenewRules(g.ctx, rules) }

// Tallies implements guard.Enforcer.
func (g GuardRules) Tallies() (map[string]verdict.Tally, error) {
	rules, err := g.kernel.AddedRules(g.ctx)
	tallies := map[string]verdict.Tally{}
	for _, rule := range rules {
		if rule.Origin == added.Guard {
			tallies[rule.Name] = rule.Tally
		}
	}
	return tallies, err
}

// InForce returns what an earlier process has left.
func (g GuardRules) InForce() (rules added.Rules, lists added.Lists, err error) {
	all, rulesErr := g.kernel.AddedRules(g.ctx)
	lists, listsErr := g.kernel.RuleLists(g.ctx)
	if err := errors.Join(rulesErr, listsErr); err != nil {
		return nil, lists, fmt.Errorf("reading the guard's rules: %w", err)
	}
	for _, rule := range all {
		rules = append(rules, rule.Rule)
	}
	return rules, lists, nil
}
