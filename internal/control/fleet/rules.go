package fleet

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	etcd "go.etcd.io/etcd/client/v3"

	"github.com/baleen-xdp/baleen/internal/added"
	"github.com/baleen-xdp/baleen/internal/lang/bundle"
)

// A Rule is one that is put ahead of every node's policy.
type Rule struct {
	added.Rule
	// Forced lets it cut a node off from etcd.
	Forced bool
}

// storedRule spells out its fields, so that no key can ask for what only the guard's rules may do.
type storedRule struct {
	versioned
	Match   string `json:"match"`
	Limit   string `json:"limit,omitempty"`
	Monitor bool   `json:"monitor,omitempty"`
	Forced  bool   `json:"forced,omitempty"`
	// Order is kept by a rule that replaces this one.
	Order   int64     `json:"order"`
	Expires time.Time `json:"expires"`
}

// decodeRule returns nil for one that is damaged.
func decodeRule(it item) *storedRule {
	var stored storedRule
	if decode(it.value, &stored) != nil || stored.Expires.IsZero() || stored.rule(it.path).Check() != nil {
		return nil
	}
	return &stored
}

func (s *storedRule) rule(path string) Rule {
	rule := added.Rule{
		Name: strings.TrimPrefix(path, rulesPrefix), Origin: added.Fleet, Expires: s.Expires,
		Terms: added.Terms{Match: s.Match, Action: added.Drop, Limit: s.Limit, Monitor: s.Monitor},
	}
	// A node whose clock is behind must still take the rule.
	if latest := time.Now().Add(added.LongestTTL).UTC(); rule.Expires.After(latest) {
		rule.Expires = latest
	}
	return Rule{rule, s.Forced}
}

func (s *storedRule) isLive() bool { return s != nil && s.Expires.After(time.Now()) }

// liveRules leaves out those that have expired, and the damaged ones, of which it returns the paths.
func (p *plan) liveRules() (rules []Rule, damaged []string) {
	for path, stored := range p.rules {
		if stored == nil {
			damaged = append(damaged, path)
		} else if stored.isLive() {
			rules = append(rules, stored.rule(path))
		}
	}
	slices.Sort(damaged)
	slices.SortFunc(rules, func(a, b Rule) int {
		return cmp.Or(cmp.Compare(p.rules[rulesPrefix+a.Name].Order, p.rules[rulesPrefix+b.Name].Order), cmp.Compare(a.Name, b.Name))
	})
	return rules, damaged
}

// Rules lists the group's, in the order in which a packet meets them.
func (g *Group) Rules(ctx context.Context) ([]Rule, error) {
	p, _, err := g.readPlan(ctx, rulesPrefix)
	if err != nil {
		return nil, err
	}
	rules, damaged := p.liveRules()
	for _, path := range damaged {
		g.Warn("nodes ignore the damaged key %s", g.key(path))
	}
	return rules, nil
}

// Current fetches the newest released revision whose record is whole.
func (g *Group) Current(ctx context.Context) (*bundle.Bundle, error) {
	p, err := g.readRevisions(ctx)
	if err != nil {
		return nil, err
	}
	for _, r := range p.releases() {
		if r.Damage() == nil {
			return g.fetch(ctx, &r, nil)
		}
	}
	return nil, g.errNoRevision()
}

// AddRule takes a rule that has been checked, in place of any of its name. The error may be added.ErrTooMany.
func (g *Group) AddRule(ctx context.Context, rule Rule) error {
	return g.change(ctx, func(c *change) error {
		if c.plan.current() == 0 { // nodes would not take the rule
			return g.errNoRevision()
		}
		p, snapshot, err := g.readPlan(ctx, rulesPrefix)
		if err != nil {
			return err
		}
		path := rulesPrefix + rule.Name
		stored := storedRule{thisFormat, rule.Match, rule.Limit, rule.Monitor, rule.Forced, snapshot, rule.Expires.UTC()}
		if old := p.rules[path]; old.isLive() {
			stored.Order = old.Order
		} else if others, _ := p.liveRules(); len(others) >= added.MaxRules {
			return added.ErrTooMany
		}
		lease, err := g.grant(ctx, max(time.Until(rule.Expires), 0)+leaseGrace)
		if err != nil {
			return err
		}
		return c.publish(ctx, etcd.OpPut(g.key(path), encode(stored), etcd.WithLease(lease)))
	})
}

// DeleteRule also deletes one that is damaged, or that has expired only by this host's clock.
func (g *Group) DeleteRule(ctx context.Context, name string) error {
	return g.change(ctx, func(c *change) error {
		p, _, err := g.readPlan(ctx, rulesPrefix)
		if err != nil {
			return err
		}
		if _, there := p.rules[rulesPrefix+name]; !there {
			return fmt.Errorf("the group %s has no rule %q: `baleen fleet rule list` shows them", g.name, name)
		}
		return c.publish(ctx, etcd.OpDelete(g.key(rulesPrefix+name)))
	})
}

// NodesWithoutRules names the live nodes whose release knows nothing of rules.
func (g *Group) NodesWithoutRules(ctx context.Context) (names []string, err error) {
	nodes, err := g.nodes(ctx)
	for _, node := range nodes {
		if node.Mode != "" && !node.TakesRules {
			names = append(names, node.Name)
		}
	}
	return names, err
}
