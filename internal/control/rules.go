package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/baleen-xdp/baleen/internal/added"
	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/kernel/dataplane"
	"github.com/baleen-xdp/baleen/internal/kernel/host"
	"github.com/baleen-xdp/baleen/internal/lang/lint"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/warning"
)

// A CountedRule is an added rule, with what it has stopped.
type CountedRule = dataplane.CountedRule

// A NewRule is one that the operator adds.
type NewRule struct {
	added.Rule
	// SSH is the operator's connection, if there is one. Force lets the rule cut that off, or etcd.
	SSH   lint.Connection
	Force bool
}

// AddRule puts a rule ahead of every running policy, in place of any of its name. It compiles no policy.
func (c *Controller) AddRule(ctx context.Context, rule NewRule) (warning.List, error) {
	if err := rule.Check(); err != nil {
		return nil, &Error{Kind: BadRule, Message: err.Error()}
	}
	return c.transact(ctx, func(t *transaction) error {
		if err := t.checkRule(ctx, rule); err != nil {
			return err
		}
		return t.editRules(ctx, []string{rule.Label()}, func(rules added.Rules) (added.Rules, error) { return rules.With(rule.Rule) })
	})
}

// checkRule reads the rule as each filter would, and runs the packets of the lifelines through it.
func (t *transaction) checkRule(ctx context.Context, rule NewRule) error {
	sites, err := t.kernel.Sites(ctx)
	if err := cmp.Or(t.runningErr, err); err != nil {
		return err
	}
	if len(sites) == 0 { // a mistake in the rule is still the first thing to tell
		sites = []dataplane.Site{{}}
	}
	lines := lifelines{rule.SSH, t.record.Etcd}
	facts, err := t.survey(lines)
	if err != nil {
		return err
	}
	for i, site := range sites {
		warnings, cut, err := lines.tryRule(ctx, site.Ground, rule.Rule, rule.Force, facts)
		if i == 0 {
			t.warnings.Add(warnings...)
		}
		if err != nil {
			return err
		} else if cut != "" {
			return fmt.Errorf("this rule would cut off %s, so it is not added: narrow it, or give --force", cut)
		}
	}
	return nil
}

// survey finds which lifelines arrive through a running filter.
func (t *transaction) survey(lines lifelines) (host.Facts, error) {
	query := host.Query{Peers: lines.peers()}
	if len(query.Peers) == 0 {
		return host.Facts{}, nil
	}
	for _, at := range t.running {
		query.Interfaces = append(query.Interfaces, at.Index)
	}
	return t.kernel.Survey(query)
}

// tryRule reads a rule and, unless it is forced, names the lifeline that it would cut off.
func (l lifelines) tryRule(ctx context.Context, ground policy.Ground, rule added.Rule, forced bool, facts host.Facts) (_ warning.List, cut string, _ error) {
	p, faults := policy.Added(ctx, ground, []added.Placed{{Rule: rule}}, added.Lists{})
	if err := faults[rule.Label()]; err != nil {
		return nil, "", err
	}
	if len(facts.Peers) > 0 && !forced {
		program, err := compiler.Unoptimized(ctx, p)
		if err != nil {
			return nil, "", err
		}
		cut = l.cutBy(program, facts)
	}
	return warning.OfFile(p.Warnings), cut, nil
}

// DeleteRule removes one of the operator's. It needs no filter.
func (c *Controller) DeleteRule(ctx context.Context, name string) (warning.List, error) {
	return c.transact(ctx, func(t *transaction) error {
		return t.editRules(ctx, nil, func(rules added.Rules) (added.Rules, error) {
			if i := rules.Index(added.Operator, name); i >= 0 {
				return slices.Delete(rules, i, i+1), nil
			}
			return nil, t.explainNoRule(ctx, name)
		})
	})
}

func (t *transaction) explainNoRule(ctx context.Context, name string) error {
	others, _ := t.kernel.AddedRules(ctx) // they only refine the message
	switch i := slices.IndexFunc(others, func(r CountedRule) bool { return r.Origin != added.Operator && (r.Name == name || r.Label() == name) }); {
	case i < 0:
		return absent("there is no added rule %q: `baleen rule list` shows them", name)
	case others[i].Origin == added.Fleet:
		return fmt.Errorf("%q is a rule of the fleet: `baleen fleet rule del` removes it", name)
	}
	return fmt.Errorf("%q is a rule of the guard, which would only add it again: give the guard a `spare` for that traffic, or `mode: monitor`", name)
}

func (t *transaction) replaceFleetRules(ctx context.Context, ofFleet added.Rules) error {
	return t.editRules(ctx, nil, func(rules added.Rules) (added.Rules, error) {
		return rules.Without(isOfFleet).With(ofFleet.At(time.Now())...)
	})
}

// editRules writes the disk first. If the process dies before the kernel follows, the next change or start makes up for that.
func (t *transaction) editRules(ctx context.Context, needed []string, edit func(added.Rules) (added.Rules, error)) error {
	if t.lockErr != nil {
		return t.lockErr
	}
	before, err := t.folder.Rules().Read()
	if err != nil {
		return err
	}
	after, err := edit(slices.Clone(before))
	if errors.Is(err, added.ErrTooMany) {
		return &Error{Kind: BadRule, Message: err.Error()}
	} else if err != nil {
		return err
	}
	changed := !slices.EqualFunc(before, after, func(a, b added.Rule) bool {
		return a.Label() == b.Label() && a.Terms == b.Terms && a.Expires.Equal(b.Expires)
	})
	if changed {
		if err := t.folder.SaveRules(after); err != nil {
			return err
		}
	}
	warnings, err := t.kernel.ChangeRules(ctx, dataplane.RuleChange{Stored: &after, Needed: needed})
	if t.warnings.Add(warnings...); err != nil && changed {
		err = errors.Join(err, t.folder.SaveRules(before))
		_, _ = t.kernel.ChangeRules(ctx, dataplane.RuleChange{Stored: &before}) // takes back what it can, and has just said why it might fail
	}
	return err
}

// syncRules makes the kernel follow the disk.
func (t *transaction) syncRules(ctx context.Context) {
	if err := t.editRules(ctx, nil, func(rules added.Rules) (added.Rules, error) { return rules, nil }); err != nil {
		t.warnings.Addf(warning.Filter, "the rules of `baleen rule add` are not restored: %v", err)
	}
}

// AddedRules lists those in force, in the order in which a packet meets them. With no filter, it lists those that the next one will get.
func (c *Controller) AddedRules(ctx context.Context) ([]CountedRule, error) {
	rules, err := c.kernel.AddedRules(ctx)
	if err == nil && len(rules) == 0 {
		var stored added.Rules
		stored, err = c.folder.Rules().Read()
		for _, rule := range stored {
			rules = append(rules, CountedRule{Rule: rule})
		}
	}
	return slices.DeleteFunc(rules, hasLapsed), err
}

func hasLapsed(r CountedRule) bool { return !r.Expires.After(time.Now()) }

// ruleCompiler looks at the host only for rules that answer packets.
func ruleCompiler(surveyor *host.Surveyor) dataplane.RuleCompiler {
	return func(ctx context.Context, site dataplane.Site, placed []added.Placed, lists added.Lists) (compiled dataplane.CompiledRules, err error) {
		p, faults := policy.Added(ctx, site.Ground, placed, lists)
		if compiled.Faults = faults; len(p.Rules) == 0 {
			return compiled, ctx.Err()
		}
		program, err := compiler.ForKernel(ctx, p)
		if err != nil {
			return compiled, err
		}
		if answers := p.AnswersSYNs(); answers || p.Replies() {
			facts, err := surveyor.Survey(host.Query{UsesSockets: answers, AnswersSYNs: answers})
			if err != nil {
				return compiled, err
			}
			program.Host = facts.Cookies
			program.Host.HidesTags = site.HidesTags
		}
		compiled.Maps, compiled.Labels = program.Maps(), program.Labels
		compiled.Program, err = program.EBPF(ctx, site.Kind, compiler.Live)
		return compiled, err
	}
}
