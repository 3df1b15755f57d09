package cli

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/baleen-xdp/baleen/internal/lang/policy"
)

func (a *app) profileCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "profile",
		Short: "List or show the standard profiles",
		Args:  operands(),
		RunE:  func(*cobra.Command, []string) error { return errors.New("no command given") },
	}
	list := &cobra.Command{Use: "list", Short: "Name each standard profile, and what it protects", Args: operands()}
	list.RunE = a.run(func([]string) error {
		all, rows := policy.StandardProfiles(), newTable(0, "PROFILE", "FOR")
		for _, name := range slices.Sorted(maps.Keys(all)) {
			firstLine, _, _ := strings.Cut(all[name], "\n")
			rows.add(name, strings.TrimPrefix(firstLine, "# "))
		}
		a.printf("%s", rows)
		return nil
	})
	show := &cobra.Command{Use: "show NAME", Short: "Print a standard profile, as YAML to copy under a name in `profiles`", Args: operands("NAME")}
	show.RunE = a.run(func(args []string) error {
		text, exists := policy.StandardProfiles()["std/"+strings.TrimPrefix(args[0], "std/")]
		if !exists {
			return usagef("no standard profile is named %q: `baleen profile list` shows them", args[0])
		}
		a.printf("%s", text)
		return nil
	})
	command.AddCommand(list, show)
	return command
}
