package cli

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"go4.org/netipx"

	"github.com/baleen-xdp/baleen/internal/control"
	"github.com/baleen-xdp/baleen/internal/escape"
	"github.com/baleen-xdp/baleen/internal/lang/addrlist"
	"github.com/baleen-xdp/baleen/internal/service/overlay"
	"github.com/baleen-xdp/baleen/internal/source"
)

func (a *app) setCommand() *cobra.Command {
	command := commandGroup("set", "Change or query the address sets of the running filter")
	del := &cobra.Command{
		Use:   "del SET PREFIX...",
		Short: "Delete entries that were added to a set",
		Args:  operands("SET", "PREFIX..."),
		RunE:  a.run(func(args []string) error { return a.changeSet(control.SetChange{Delete: true}, args) }),
	}
	test := &cobra.Command{
		Use:   "test SET ADDRESS...",
		Short: "Show which entries of a set cover an address, and exit with 1 if it is not in the set",
		Args:  operands("SET", "ADDRESS..."),
		RunE:  a.run(func(args []string) error { return a.testSet(setName(args[0]), args[1:]) }),
	}
	command.AddCommand(a.setAddCommand(), del, a.setListCommand(), test)
	return command
}

// setName also takes a name as an expression writes it.
func setName(operand string) string { return strings.TrimPrefix(operand, "@") }

func (a *app) setAddCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "add SET PREFIX...",
		Short: "Add addresses, prefixes or ranges to a set, at once and for good or for a time; - reads a list from standard input",
		Args:  operands("SET", "PREFIX..."),
	}
	ttl := addTTLFlag(command)
	command.RunE = a.run(func(args []string) error { return a.changeSet(control.SetChange{TTL: *ttl}, args) })
	return command
}

func addTTLFlag(command *cobra.Command) *time.Duration {
	ttl := new(time.Duration)
	command.Flags().Var(aTime(ttl, 0), "ttl", "let the entries expire after `TIME`, such as 90s, 10m or 90d")
	command.PreRunE = func(*cobra.Command, []string) error {
		if command.Flags().Changed("ttl") && *ttl == 0 {
			return usagef("--ttl must be more than 0: leave it out for an entry that stays")
		}
		return nil
	}
	return ttl
}

func (a *app) parseRanges(operands []string) (ranges []netipx.IPRange, err error) {
	for _, operand := range operands {
		if operand == stdio {
			listed, err := a.readRanges()
			if err != nil {
				return nil, err
			}
			ranges = append(ranges, listed...)
			continue
		}
		addresses, warning, err := addrlist.ParseEntry(source.Inline("PREFIX", operand).Trim())
		if err != nil {
			return nil, err
		}
		if warning != nil {
			a.say("%v", warning)
		}
		ranges = append(ranges, addresses)
	}
	return ranges, nil
}

// readRanges reads an address list from standard input. It keeps the entries apart, so that each can be deleted as it was added.
func (a *app) readRanges() (ranges []netipx.IPRange, err error) {
	content, err := source.ReadAll(a.Stdin)
	if err != nil {
		return nil, fmt.Errorf("reading the entries: %w", err)
	}
	file, err := addrlist.Decode(stdinName, content)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(a.ctx)
	defer stop()
	summary, err := addrlist.Read(ctx, file, &addrlist.Builder{Seen: func(r netipx.IPRange, _ source.Snippet) {
		if ranges = append(ranges, r); len(ranges) > overlay.MaxEntries {
			stop()
		}
	}}, addrlist.Options{})
	switch {
	case len(ranges) > overlay.MaxEntries:
		return nil, usagef("standard input has more than %d entries: give the set a file in the policy", overlay.MaxEntries)
	case err != nil:
		return nil, err
	case len(ranges) == 0: // as when a download has failed
		return nil, usagef("standard input has no entries")
	}
	for _, warning := range summary.Warnings {
		a.say("%v", warning)
	}
	return ranges, nil
}

// parsePrefixes gives each once.
func (a *app) parsePrefixes(operands []string) (prefixes []netip.Prefix, err error) {
	ranges, err := a.parseRanges(operands)
	for _, r := range ranges {
		prefixes = r.AppendPrefixes(prefixes)
	}
	slices.SortFunc(prefixes, netipx.ComparePrefix)
	return slices.Compact(prefixes), err
}

func countedEntries(n int) string {
	if n == 1 {
		return "1 entry"
	}
	return fmt.Sprint(n, " entries")
}

// changeSet takes the operands SET PREFIX...
func (a *app) changeSet(change control.SetChange, args []string) (err error) {
	change.Set, change.SSH = setName(args[0]), control.SSHConnection(a.Getenv)
	if change.Prefixes, err = a.parsePrefixes(args[1:]); err != nil {
		return err
	}
	controller := a.controller()
	a.printWarnings(controller.CheckSetChange(a.ctx, change))
	warnings, err := controller.ChangeSet(a.ctx, change)
	if err == nil && change.Delete {
		a.printf("deleted %s from %s\n", countedEntries(len(change.Prefixes)), escape.Line(change.Set))
	} else if err == nil {
		a.printf("added %s to %s\n", countedEntries(len(change.Prefixes)), escape.Line(change.Set))
	}
	a.printWarnings(warnings)
	return err
}

func (a *app) testSet(set string, operands []string) error {
	ranges, err := a.parseRanges(operands)
	if err != nil {
		return err
	}
	tests, err := a.controller().TestSet(a.ctx, set, ranges)
	for _, test := range tests {
		if len(tests) > 1 {
			a.printf("under %s:\n", escape.Line(test.Policy))
		}
		for _, cover := range test.Covers {
			if a.printCover(set, cover); !cover.Whole {
				err = errAnswerIsNo
			}
		}
	}
	return err
}

func (a *app) printCover(set string, cover control.Cover) {
	answer := "not in"
	if cover.Whole {
		answer = "in"
	} else if cover.Any {
		answer = "partly in"
	}
	a.printf("%s is %s %s\n", control.SpellRange(cover.Range), answer, escape.Line(set))
	for _, entry := range cover.Added {
		expiry := ""
		if !entry.Expires.IsZero() {
			expiry = ", and expires in " + newAddedRow(entry).left()
		}
		a.printf("  %s was added%s%s\n", entry.Prefix, control.SpellOrigin(entry), expiry)
	}
	for _, entry := range cover.Listed {
		how := "listed"
		if entry.Except {
			how = "excepted"
		}
		a.printf("  %s is %s at %s\n", control.SpellRange(entry.Addresses), how, escape.Line(control.PlaceOf(entry)))
	}
}

func (a *app) setListCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:   "list [SET]",
		Short: "Show the entries that were added to a set, or to any",
		Args:  cobra.MaximumNArgs(1),
		RunE:  a.run(func(args []string) error { return a.listAdded(args, asJSON) }),
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

type addedRow struct {
	overlay.Entry
	SecondsLeft int64 `json:"seconds_left,omitempty"`
}

func newAddedRow(entry overlay.Entry) addedRow {
	if entry.Expires.IsZero() {
		return addedRow{Entry: entry}
	}
	return addedRow{entry, secondsUntil(entry.Expires)}
}

func (r addedRow) left() string {
	if r.SecondsLeft == 0 {
		return "-"
	}
	return (time.Duration(r.SecondsLeft) * time.Second).String()
}

func (a *app) listAdded(sets []string, asJSON bool) error {
	entries, err := a.controller().AddedEntries()
	if err == nil && len(sets) > 0 {
		entries = entries.Of(setName(sets[0]))
		if len(entries) == 0 {
			err = a.controller().NeedSet(a.ctx, setName(sets[0]))
		}
	}
	if err != nil {
		return err
	}
	return a.printAdded(entries, asJSON)
}

func (a *app) printAdded(entries overlay.Entries, asJSON bool) error {
	rows := make([]addedRow, len(entries))
	for i, entry := range entries {
		rows[i] = newAddedRow(entry)
	}
	if asJSON {
		return a.printJSON(struct {
			Version int        `json:"version"`
			Entries []addedRow `json:"entries"`
		}{jsonVersion, rows})
	}
	if len(rows) == 0 {
		a.printf("no entry was added\n")
		return nil
	}
	list := newTable(1, "SET", "PREFIX", "LEFT")
	for _, row := range rows {
		list.add(row.Set, row.Prefix.String()+control.SpellOrigin(row.Entry), row.left())
	}
	a.printf("%s", list)
	return nil
}
