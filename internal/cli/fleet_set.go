package cli

import (
	"context"
	"errors"
	"net/netip"

	"github.com/spf13/cobra"

	"github.com/baleen-xdp/baleen/internal/control"
	"github.com/baleen-xdp/baleen/internal/control/fleet"
	"github.com/baleen-xdp/baleen/internal/escape"
)

func (a *app) fleetSetCommand() *cobra.Command {
	add := &cobra.Command{
		Use:   "add SET PREFIX...",
		Short: "Add addresses, prefixes or ranges to a set on every node, for good or for a time",
		Args:  operands("SET", "PREFIX..."),
	}
	ttl := addTTLFlag(add)
	a.onFleet(add, func(j fleetJob, args []string) error {
		if *ttl > fleet.MaxTTL {
			return usagef("--ttl takes up to %s: leave it out for an entry that stays", fleet.MaxTTL)
		}
		return j.changeFleetSet(args, "added %s to %s\n", func(ctx context.Context, g *fleet.Group, set string, prefixes []netip.Prefix) error {
			j.printWarnings(control.CheckFleetSetChange(set, prefixes, control.EtcdMembers(j.Endpoints, j.Resolver)))
			return g.Add(ctx, set, prefixes, *ttl)
		})
	})

	del := &cobra.Command{Use: "del SET PREFIX...", Short: "Delete entries that were added to a set on every node", Args: operands("SET", "PREFIX...")}
	a.onFleet(del, func(j fleetJob, args []string) error {
		return j.changeFleetSet(args, "deleted %s from %s\n", func(ctx context.Context, g *fleet.Group, set string, prefixes []netip.Prefix) error {
			return g.Delete(ctx, set, prefixes)
		})
	})

	list := &cobra.Command{Use: "list [SET]", Short: "Show the entries that were added to a set on every node, or to any", Args: cobra.MaximumNArgs(1)}
	asJSON := list.Flags().Bool("json", false, "print JSON")
	a.onFleet(list, func(j fleetJob, args []string) error {
		return j.connected(func(ctx context.Context, g *fleet.Group) error {
			entries, err := g.Entries(ctx)
			if err != nil {
				return err
			} else if len(args) > 0 {
				entries = entries.Of(setName(args[0]))
			}
			return j.printAdded(entries, *asJSON)
		})
	})

	command := commandGroup("set", "Change the address sets of every node, with no recompile")
	command.AddCommand(add, del, list)
	return command
}

func (j fleetJob) changeFleetSet(args []string, done string, change func(context.Context, *fleet.Group, string, []netip.Prefix) error) error {
	set := setName(args[0])
	prefixes, err := j.parsePrefixes(args[1:])
	if err != nil {
		return err
	}
	err = j.connected(func(ctx context.Context, g *fleet.Group) error { return change(ctx, g, set, prefixes) })
	if errors.As(err, &fleet.UnknownSetError{}) {
		return usageError{err}
	} else if err == nil {
		j.printf(done, countedEntries(len(prefixes)), escape.Line(set))
	}
	return err
}
