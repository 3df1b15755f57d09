package cli

import (
	"errors"
	"math"
	"time"

	"github.com/spf13/cobra"
	"go4.org/netipx"

	"github.com/baleen-xdp/baleen/internal/control"
	"github.com/baleen-xdp/baleen/internal/lang/addrlist"
	"github.com/baleen-xdp/baleen/internal/source"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

func (a *app) banCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "ban",
		Short: "List or lift the bans that rules have imposed",
		Args:  operands(),
		RunE:  func(*cobra.Command, []string) error { return errors.New("no command given") },
	}
	command.AddCommand(a.banListCommand(), a.banDelCommand())
	return command
}

func (a *app) banListCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:   "list",
		Short: "Show who is banned, by which rule, and for how much longer",
		Args:  operands(),
		RunE:  a.run(func([]string) error { return a.listBans(asJSON) }),
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

type banRow struct {
	Source string `json:"source"`
	verdict.Label
	SecondsLeft int64 `json:"seconds_left"`
}

func (a *app) listBans(asJSON bool) error {
	bans, err := a.filters().Bans(a.ctx)
	if err != nil {
		return err
	}
	rows := make([]banRow, len(bans))
	for i, ban := range bans {
		rows[i] = banRow{ban.Source.String(), ban.Label, int64(math.Ceil(ban.Left.Seconds()))}
	}
	if asJSON {
		return a.printJSON(struct {
			Version int      `json:"version"`
			Bans    []banRow `json:"bans"`
		}{jsonVersion, rows})
	}
	if len(rows) == 0 {
		a.printf("no source is banned\n")
		return nil
	}
	list := newTable(1, "SOURCE", "ROUTE", "RULE", "VERDICT", "LEFT")
	for _, row := range rows {
		list.add(row.Source, row.Route, row.Decider(), row.Verdict, time.Duration(row.SecondsLeft)*time.Second)
	}
	a.printf("%s", list)
	return nil
}

func (a *app) banDelCommand() *cobra.Command {
	var all bool
	var rule string
	command := &cobra.Command{Use: "del PREFIX...|--all", Short: "Lift the bans that cover an address, or any part of a prefix"}
	command.RunE = a.run(func(args []string) error {
		switch {
		case all == (len(args) > 0):
			return usagef("give either addresses and prefixes, or --all")
		case rule == "" && command.Flags().Changed("rule"):
			return usagef("--rule is empty")
		}
		return a.liftBans(args, rule)
	})
	command.Flags().BoolVar(&all, "all", false, "lift the bans of all sources")
	command.Flags().StringVar(&rule, "rule", "", "lift only the bans of `RULE`, or of PROFILE/RULE")
	return command
}

func (a *app) parseAddressSet(prefixes []string) (*netipx.IPSet, error) {
	var builder netipx.IPSetBuilder
	for _, prefix := range prefixes {
		addresses, warning, err := addrlist.ParseEntry(source.Inline("PREFIX", prefix).Trim())
		if err != nil {
			return nil, err
		}
		if warning != nil {
			a.say("%v", warning)
		}
		builder.AddRange(addresses)
	}
	return builder.IPSet()
}

// liftBans takes no prefixes, or no rule, to mean all.
func (a *app) liftBans(prefixes []string, rule string) error {
	sources, err := a.parseAddressSet(prefixes)
	if err != nil {
		return err
	}
	lifted, warnings, err := a.controller().LiftBans(a.ctx, func(ban control.Ban) bool {
		return (len(prefixes) == 0 || sources.OverlapsPrefix(ban.Source)) && (rule == "" || rule == ban.Rule || rule == ban.Decider())
	})
	if a.printWarnings(warnings); err == nil {
		a.printf("lifted %s\n", counted(lifted, "ban"))
	}
	return err
}
