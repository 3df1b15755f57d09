package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/baleen-xdp/baleen/internal/escape"
	"github.com/baleen-xdp/baleen/internal/guard/attack"
)

func (a *app) attacksCommand() *cobra.Command {
	var route string
	var since time.Duration
	var asJSON bool
	command := &cobra.Command{
		Use:   "attacks",
		Short: "Show the floods that the guard has met, and what it did",
		Args:  operands(),
	}
	flags := command.Flags()
	flags.StringVar(&route, "route", "", "show only those on the route `NAME`")
	flags.Var(aTime(&since, 0), "since", "show only those that lasted into the last `TIME`, such as 1h or 7d")
	flags.BoolVar(&asJSON, "json", false, "print JSON")
	command.RunE = a.run(func([]string) error {
		attacks, readErr := a.controller().Folder().Attacks().Read()
		attacks = slices.DeleteFunc(attacks, func(at attack.Attack) bool {
			return flags.Changed("route") && at.Target.Route != route || flags.Changed("since") && at.End != nil && time.Since(*at.End) > since
		})
		if readErr != nil && len(attacks) == 0 {
			return readErr
		}
		if err := a.printAttacks(attacks, asJSON); err != nil {
			return err
		}
		return readErr
	})
	return command
}

func (a *app) printAttacks(attacks []attack.Attack, asJSON bool) error {
	if asJSON {
		return a.printJSON(struct {
			Version int             `json:"version"`
			Attacks []attack.Attack `json:"attacks"`
		}{jsonVersion, append([]attack.Attack{}, attacks...)})
	}
	if len(attacks) == 0 {
		a.printf("no attack is on record\n")
	}
	for i, at := range attacks {
		if i > 0 {
			a.printf("\n")
		}
		a.printf("%s\n", describeAttack(at))
	}
	return nil
}

func headline(a attack.Attack) string {
	text := fmt.Sprintf("attack %s: %s against %s", a.ID, a.Kind, a.Target)
	if a.Target.Route != "" {
		text += ", on the route " + a.Target.Route
	}
	return text
}

func describeAttack(a attack.Attack) string {
	end, stopped := "and has not ended", "stopped"
	if a.End != nil {
		end = "and ended after " + a.End.Sub(a.Start).Round(time.Second).String()
	}
	if a.Monitor {
		stopped = "would have stopped"
	}
	lines := []string{
		headline(a),
		fmt.Sprintf("  It began at %s, %s. Its peak was %d packets and %.1f Mbit a second.", a.Start.Local().Format(time.RFC3339), end, a.Peak.Packets, float64(a.Peak.Bits)/1e6),
	}
	for _, r := range a.Rules {
		lines = append(lines,
			fmt.Sprintf("  After %s, %s: %s", r.Start.Sub(a.Start).Round(100*time.Millisecond), r.Deed(), r.Match),
			"    "+r.Why, fmt.Sprintf("    It %s %s.", stopped, counted(int64(r.Packets), "packet")))
	}
	if a.Evidence != "" {
		lines = append(lines, "  Some of its packets are in "+a.Evidence)
	}
	for i, line := range lines {
		lines[i] = escape.Line(line)
	}
	return strings.Join(lines, "\n")
}
