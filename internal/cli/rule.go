package cli

import (
	"math"
	"time"

	"github.com/spf13/cobra"

	"github.com/baleen-xdp/baleen/internal/added"
	"github.com/baleen-xdp/baleen/internal/control"
	"github.com/baleen-xdp/baleen/internal/escape"
)

func (a *app) ruleCommand() *cobra.Command {
	command := commandGroup("rule", "Put rules ahead of the running policy, at once and for a time")
	del := &cobra.Command{
		Use:   "del NAME",
		Short: "Delete an added rule",
		Args:  operands("NAME"),
		RunE:  a.run(func(args []string) error { return a.deleteRule(args[0]) }),
	}
	command.AddCommand(a.ruleAddCommand(), del, a.ruleListCommand())
	return command
}

// ruleFlags are those of a command that takes the operands NAME EXPRESSION.
type ruleFlags struct {
	ttl            time.Duration
	limit          string
	monitor, force bool
}

func addRuleFlags(command *cobra.Command) *ruleFlags {
	f, flags := &ruleFlags{}, command.Flags()
	flags.Var(aTime(&f.ttl, added.UsualTTL), "ttl", "let the rule lapse after `TIME`, such as 90s, 10m or 7d")
	flags.StringVar(&f.limit, "limit", "", "drop only what exceeds `RATE`, such as 1000/s or 10mbit/s")
	flags.BoolVar(&f.monitor, "monitor", false, "count what the rule would drop, and drop nothing")
	flags.BoolVar(&f.force, "force", false, "add it even if it cuts off your SSH connection or etcd")
	command.PreRunE = func(*cobra.Command, []string) error {
		if f.ttl == 0 {
			return usagef("--ttl must be more than 0")
		}
		if flags.Changed("limit") && f.limit == "" { // as from a variable that is not set, and it would drop everything
			return usagef("--limit is empty: leave it out to drop all that matches")
		}
		return nil
	}
	return f
}

func (f *ruleFlags) rule(origin added.Origin, args []string) added.Rule {
	return added.Rule{
		Name: args[0], Origin: origin, Expires: time.Now().Add(f.ttl).UTC(),
		Terms: added.Terms{Match: args[1], Action: added.Drop, Limit: f.limit, Monitor: f.monitor},
	}
}

func (a *app) ruleAddCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "add NAME EXPRESSION",
		Short: "Drop what matches an expression, ahead of the policy and in place of any added rule of that name",
		Args:  operands("NAME", "EXPRESSION"),
	}
	flags := addRuleFlags(command)
	command.RunE = a.run(func(args []string) error {
		rule := control.NewRule{Rule: flags.rule(added.Operator, args), SSH: control.SSHConnection(a.Getenv), Force: flags.force}
		warnings, err := a.controller().AddRule(a.ctx, rule)
		if a.printWarnings(warnings); err == nil {
			a.printf("added %s, for %s\n", rule.Name, flags.ttl)
		}
		return err
	})
	return command
}

func (a *app) deleteRule(name string) error {
	warnings, err := a.controller().DeleteRule(a.ctx, name)
	if a.printWarnings(warnings); err == nil {
		a.printf("deleted %s\n", escape.Line(name))
	}
	return err
}

func (a *app) ruleListCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:   "list",
		Short: "Show the added rules, with those of the fleet and the guard",
		Args:  operands(),
		RunE: a.run(func([]string) error {
			rules, err := a.controller().AddedRules(a.ctx)
			if err != nil {
				return err
			}
			return a.printRules(rules, asJSON)
		}),
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

func secondsUntil(expires time.Time) int64 {
	return max(1, int64(math.Ceil(time.Until(expires).Seconds())))
}

func (a *app) printRules(rules []control.CountedRule, asJSON bool) error {
	type row struct {
		control.CountedRule
		SecondsLeft int64 `json:"seconds_left"`
	}
	rows := make([]row, len(rules))
	for i, rule := range rules {
		rows[i] = row{rule, secondsUntil(rule.Expires)}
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
	list := newTable(0, "NAME", "BY", "LEFT", "PACKETS", "BYTES", "ACTION", "MATCH")
	for _, r := range rows {
		list.add(r.Name, r.Origin, time.Duration(r.SecondsLeft)*time.Second, r.Packets, r.Bytes, r.Deed(), r.Match)
	}
	a.printf("%s", list)
	return nil
}
