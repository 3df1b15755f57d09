package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/baleen-xdp/baleen/internal/added"
	"github.com/baleen-xdp/baleen/internal/control"
	"github.com/baleen-xdp/baleen/internal/control/fleet"
	"github.com/baleen-xdp/baleen/internal/escape"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
)

func (a *app) fleetRuleCommand() *cobra.Command {
	add := &cobra.Command{
		Use:   "add NAME EXPRESSION",
		Short: "Drop what matches an expression on every node, ahead of the policy and in place of any rule of that name",
		Args:  operands("NAME", "EXPRESSION"),
	}
	flags := addRuleFlags(add)
	add.Flags().Lookup("force").Usage = "add it even if it cuts nodes off from etcd"
	a.onFleet(add, func(j fleetJob, args []string) error { return j.addFleetRule(flags, args) })

	del := &cobra.Command{Use: "del NAME", Short: "Delete a rule that was added to every node", Args: operands("NAME")}
	a.onFleet(del, func(j fleetJob, args []string) error {
		err := j.connected(func(ctx context.Context, g *fleet.Group) error { return g.DeleteRule(ctx, args[0]) })
		if err == nil {
			j.printf("deleted %s\n", escape.Line(args[0]))
		}
		return err
	})

	list := &cobra.Command{Use: "list", Short: "Show the rules that were added to every node", Args: operands()}
	asJSON := list.Flags().Bool("json", false, "print JSON")
	a.onFleet(list, func(j fleetJob, _ []string) error {
		return j.connected(func(ctx context.Context, g *fleet.Group) error {
			rules, err := g.Rules(ctx)
			if err != nil {
				return err
			}
			return j.printFleetRules(rules, *asJSON)
		})
	})

	command := commandGroup("rule", "Put rules ahead of the policy of every node, at once and for a time")
	command.AddCommand(add, del, list)
	return command
}

func (j fleetJob) addFleetRule(flags *ruleFlags, args []string) error {
	rule := fleet.Rule{Rule: flags.rule(added.Fleet, args), Forced: flags.force}
	if err := rule.Check(); err != nil {
		return &control.Error{Kind: control.BadRule, Message: err.Error()}
	}
	return j.connected(func(ctx context.Context, g *fleet.Group) error {
		if err := j.checkFleetRule(ctx, g, rule); err != nil {
			return err
		}
		rule.Expires = time.Now().Add(flags.ttl) // a large revision takes a while to read
		if err := g.AddRule(ctx, rule); errors.Is(err, added.ErrTooMany) {
			return &control.Error{Kind: control.BadRule, Message: err.Error()}
		} else if err != nil {
			return err
		}
		j.printf("added %s, for %s\n", rule.Name, flags.ttl)
		if names, _ := g.NodesWithoutRules(ctx); len(names) > 0 { // the rule is added all the same
			j.warn("the rule is not in force on %s: an earlier release of Baleen runs there", someOf(names))
		}
		return nil
	})
}

func (j fleetJob) checkFleetRule(ctx context.Context, g *fleet.Group, rule fleet.Rule) error {
	others, err := g.Rules(ctx)
	if err != nil {
		return err
	}
	// Only a rule that may name a set waits for the revision, whose lists can be long.
	var ground policy.Ground
	if strings.Contains(rule.Match, "@") {
		b, err := g.Current(ctx)
		if err != nil {
			return err
		}
		p, err := b.Thaw(j.ctx, policy.Options{})
		if err != nil {
			return fmt.Errorf("reading the sets of the current revision: %w", err)
		}
		ground = p.Ground()
	}
	warnings, err := control.CheckFleetRule(j.ctx, ground, rule, others, control.EtcdMembers(j.Endpoints, j.Resolver))
	j.printWarnings(warnings)
	return err
}

func (a *app) printFleetRules(rules []fleet.Rule, asJSON bool) error {
	type row struct {
		added.Rule
		Forced      bool  `json:"forced"`
		SecondsLeft int64 `json:"seconds_left"`
	}
	rows := make([]row, len(rules))
	for i, rule := range rules {
		rows[i] = row{rule.Rule, rule.Forced, secondsUntil(rule.Expires)}
	}
	if asJSON {
		return a.printJSON(struct {
			Version int   `json:"version"`
			Rules   []row `json:"rules"`
		}{jsonVersion, rows})
	}
	if len(rows) == 0 {
		a.printf("no rule was added\n")
		return nil
	}
	list := newTable(0, "NAME", "LEFT", "ACTION", "MATCH")
	for _, r := range rows {
		deed := r.Deed()
		if r.Forced {
			deed += " (forced)"
		}
		list.add(r.Name, time.Duration(r.SecondsLeft)*time.Second, deed, r.Match)
	}
	a.printf("%s", list)
	return nil
}
