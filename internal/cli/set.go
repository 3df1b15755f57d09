package cli

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"go4.org/netipx"

	"github.com/baleen-xdp/baleen/internal/control/state"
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
		RunE:  a.run(func(args []string) error { return a.deleteFromSet(setName(args[0]), args[1:]) }),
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

func (a *app) setsFolder() *state.Folder { return state.Open(state.Named(a.Getenv)) }

func (a *app) setAddCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "add SET PREFIX...",
		Short: "Add addresses, prefixes or ranges to a set, at once and for good or for a time",
		Args:  operands("SET", "PREFIX..."),
	}
	ttl := addTTLFlag(command)
	command.RunE = a.run(func(args []string) error { return a.addToSet(setName(args[0]), args[1:], *ttl) })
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

// parsePrefixes gives each once.
func (a *app) parsePrefixes(operands []string) (prefixes []netip.Prefix, err error) {
	ranges, err := a.parseRanges(operands)
	for _, r := range ranges {
		prefixes = r.AppendPrefixes(prefixes)
	}
	slices.SortFunc(prefixes, netipx.ComparePrefix)
	return slices.Compact(prefixes), err
}

// needSet fails unless a policy in force has the set.
func (a *app) needSet(set string) error {
	names, err := a.dataplane().SetNames()
	switch closest := source.Closest(set, names); {
	case err != nil || slices.Contains(names, set):
		return err
	case closest != "":
		return usagef("the policy in force has no set %q: did you mean %q?", set, closest)
	case len(names) == 0:
		return usagef("the policy in force has no sets: define one, such as `%s: []`, test it in a rule, and apply that", set)
	default:
		return usagef("the policy in force has no set %q, only %s", set, source.Abbreviate(strings.Join(names, ", ")))
	}
}

func countedEntries(n int) string {
	if n == 1 {
		return "1 entry"
	}
	return fmt.Sprint(n, " entries")
}

func (a *app) addToSet(set string, operands []string, ttl time.Duration) error {
	prefixes, err := a.parsePrefixes(operands)
	if err != nil {
		return err
	}
	if err := a.needSet(set); err != nil {
		return err
	}
	err = a.setsFolder().ChangeAdded(func(entries overlay.Entries) (overlay.Entries, error) {
		var expires time.Time
		if ttl > 0 {
			expires = time.Now().Add(ttl).UTC()
		}
		added := make([]overlay.Entry, len(prefixes))
		for i, prefix := range prefixes {
			added[i] = overlay.Entry{Set: set, Prefix: prefix, Expires: expires}
			if old, there := entries.Find(set, prefix); there && old.Expires.IsZero() && ttl > 0 {
				a.warn("%s was in %s for good, and now expires", prefix, set)
			}
		}
		return entries.With(added...)
	}, a.dataplane().SyncAdded)
	if err == nil {
		a.printf("added %s to %s\n", countedEntries(len(prefixes)), escape.Line(set))
	}
	return err
}

// deleteFromSet needs no filter, and no policy that still has the set, as long as the entries were added.
func (a *app) deleteFromSet(set string, operands []string) error {
	prefixes, err := a.parsePrefixes(operands)
	if err != nil {
		return err
	}
	var absent netip.Prefix
	var left overlay.Entries
	errAbsent := errors.New("not added")
	err = a.setsFolder().ChangeAdded(func(entries overlay.Entries) (overlay.Entries, error) {
		for _, prefix := range prefixes {
			if _, there := entries.Find(set, prefix); !there {
				absent, left = prefix, entries
				return nil, errAbsent
			}
		}
		left = entries.Without(set, prefixes...)
		return left, nil
	}, a.dataplane().SyncAdded)
	if errors.Is(err, errAbsent) {
		return a.explainAbsent(set, absent, left.Of(set))
	} else if err != nil {
		return err
	}
	a.printf("deleted %s from %s\n", countedEntries(len(prefixes)), escape.Line(set))
	a.warnStillCovered(set, prefixes, left.Of(set))
	return nil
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
	return addedRow{entry, max(1, int64(math.Ceil(time.Until(entry.Expires).Seconds())))}
}

func (r addedRow) left() string {
	if r.SecondsLeft == 0 {
		return "-"
	}
	return (time.Duration(r.SecondsLeft) * time.Second).String()
}

func origin(entry overlay.Entry) string {
	if entry.Fleet {
		return " (fleet)"
	}
	return ""
}

func (a *app) listAdded(sets []string, asJSON bool) error {
	entries, err := a.setsFolder().Added().Read()
	if err == nil && len(sets) > 0 {
		if entries = entries.Of(setName(sets[0])); len(entries) == 0 {
			err = a.needSet(setName(sets[0]))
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
		list.add(row.Set, row.Prefix.String()+origin(row.Entry), row.left())
	}
	a.printf("%s", list)
	return nil
}
