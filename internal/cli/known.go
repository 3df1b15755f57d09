package cli

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"time"

	"github.com/spf13/cobra"

	"github.com/baleen-xdp/baleen/internal/control"
	"github.com/baleen-xdp/baleen/internal/duration"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
)

func (a *app) knownCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "known",
		Short: "List, add, remove or test the sources that are trusted",
		Args:  operands(),
		RunE:  func(*cobra.Command, []string) error { return errors.New("no command given") },
	}
	var route string
	for _, each := range []*cobra.Command{a.knownListCommand(&route), a.knownAddCommand(&route), a.knownDelCommand(&route), a.knownTestCommand(&route)} {
		each.Flags().StringVar(&route, "route", "", "only on the route `NAME`")
		each.PreRunE = func(each *cobra.Command, _ []string) error {
			if route == "" && each.Flags().Changed("route") {
				return usagef("--route is empty")
			}
			return nil
		}
		command.AddCommand(each)
	}
	return command
}

func (a *app) knownListCommand(route *string) *cobra.Command {
	var asJSON bool
	command := &cobra.Command{Use: "list", Short: "Show who is trusted, where, and for how much longer", Args: operands()}
	command.RunE = a.run(func([]string) error {
		sources, err := a.controller().KnownSources(a.ctx, *route, func(netip.Prefix) bool { return true })
		if err != nil {
			return err
		}
		return a.printKnown(sources, asJSON)
	})
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

func (a *app) knownTestCommand(route *string) *cobra.Command {
	command := &cobra.Command{Use: "test ADDRESS", Short: "Show where an address is trusted, and fail if nowhere", Args: operands("ADDRESS")}
	command.RunE = a.run(func(args []string) error {
		addresses, err := parseAddresses(args)
		if err != nil {
			return err
		}
		sources, err := a.controller().KnownSources(a.ctx, *route, func(source netip.Prefix) bool { return source.Contains(addresses[0]) })
		if err != nil {
			return err
		} else if len(sources) == 0 {
			return fmt.Errorf("%s is not known", addresses[0])
		}
		return a.printKnown(sources, false)
	})
	return command
}

func (a *app) knownAddCommand(route *string) *cobra.Command {
	var length time.Duration
	command := &cobra.Command{Use: "add ADDRESS...", Short: "Trust addresses for a time"}
	command.RunE = a.run(func(args []string) error {
		addresses, err := parseAddresses(args)
		switch {
		case err != nil:
			return err
		case len(addresses) == 0:
			return usagef("give one or more addresses")
		case length <= 0 || length > policy.LongestTrust:
			return usagef("--for must be above 0, and at most %d days", policy.LongestTrust/duration.Day)
		}
		if err = a.controller().Trust(a.ctx, *route, addresses, length); err == nil {
			a.printf("trusted %s\n", counted(len(addresses), "source"))
		}
		return err
	})
	command.Flags().Var(aTime(&length, policy.UsualTrust), "for", "trust them for this long")
	return command
}

func (a *app) knownDelCommand(route *string) *cobra.Command {
	var all bool
	command := &cobra.Command{Use: "del PREFIX...|--all", Short: "End the trust of the sources in an address or a prefix"}
	command.RunE = a.run(func(args []string) error {
		if all == (len(args) > 0) {
			return usagef("give either addresses and prefixes, or --all")
		}
		sources, err := a.parseAddressSet(args)
		if err != nil {
			return err
		}
		forgotten, err := a.controller().Forget(a.ctx, *route, func(source netip.Prefix) bool { return all || sources.OverlapsPrefix(source) })
		if err == nil {
			a.printf("forgot %s\n", counted(forgotten, "source"))
		}
		return err
	})
	command.Flags().BoolVar(&all, "all", false, "forget all sources")
	return command
}

func parseAddresses(args []string) (addresses []netip.Addr, err error) {
	for _, arg := range args {
		address, err := netip.ParseAddr(arg)
		if err != nil || address.Zone() != "" {
			return nil, usagef("%q is not one IPv4 or IPv6 address", arg)
		}
		addresses = append(addresses, address.Unmap())
	}
	return addresses, nil
}

type knownRow struct {
	Source      string `json:"source"`
	Route       string `json:"route"`
	SecondsLeft int64  `json:"seconds_left"`
}

func (a *app) printKnown(sources []control.KnownSource, asJSON bool) error {
	rows := make([]knownRow, len(sources))
	for i, s := range sources {
		rows[i] = knownRow{s.Source.String(), s.Route, int64(math.Ceil(s.Left.Seconds()))}
	}
	if asJSON {
		return a.printJSON(struct {
			Version int        `json:"version"`
			Known   []knownRow `json:"known"`
		}{jsonVersion, rows})
	}
	if len(rows) == 0 {
		a.printf("no source is known\n")
		return nil
	}
	list := newTable(1, "SOURCE", "ROUTE", "LEFT")
	for _, row := range rows {
		list.add(row.Source, row.Route, time.Duration(row.SecondsLeft)*time.Second)
	}
	a.printf("%s", list)
	return nil
}

// knownUse is the table of known sources in status and top.
type knownUse struct {
	Entries  int `json:"entries"`
	Capacity int `json:"capacity"`
}

// knownUse is nil if no policy has used the table.
func (a *app) knownUse() (*knownUse, error) {
	fill, err := a.filters().KnownFill(a.ctx)
	if fill.Capacity == 0 {
		return nil, err
	}
	return &knownUse{fill.Entries, fill.Capacity}, err
}

func (u knownUse) String() string { return counted(u.Entries, "known source") }
