package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/baleen-xdp/baleen/internal/control/fleet"
	"github.com/baleen-xdp/baleen/internal/escape"
)

// mostNamed keeps a message about a thousand nodes on one screen.
const mostNamed = 5

type waitOptions struct {
	wait    bool
	timeout time.Duration
}

func (o *waitOptions) addFlags(flags *pflag.FlagSet) {
	flags.BoolVar(&o.wait, "wait", false, "show progress until the live nodes run it, and fail if one does not")
	flags.Var(aTime(&o.timeout, 2*time.Minute), "timeout", "give the nodes `TIME` to load it")
}

func (o waitOptions) check() error {
	if o.timeout == 0 || o.timeout > longestWait {
		return errors.New("--timeout takes a time of up to 24h, such as 5m")
	}
	return nil
}

func (j fleetJob) await(ctx context.Context, g *fleet.Group, number int64, o waitOptions) error {
	if !o.wait {
		return nil
	}
	_ = j.out.Flush() // the last flush reports it
	spread, err := g.Wait(ctx, number, o.timeout, j.showSpread(number))
	if err != nil {
		return fmt.Errorf("waiting for the nodes: %w", err)
	}
	if spread.Nodes() == 0 {
		return fmt.Errorf("no node of the group %s is live; one that joins takes revision %d", j.group, number)
	}
	j.printf("%s\n", spreadText(number, spread))
	for mode, names := range byValue(spread.Held) {
		j.warn("%s: %s", someOf(names), mode)
	}
	var reasons []string
	for text, names := range byValue(spread.Failed) {
		reasons = append(reasons, someOf(names)+": "+text)
	}
	if len(spread.Behind) > 0 {
		reasons = append(reasons, fmt.Sprintf("%s: not within %s", someOf(spread.Behind), o.timeout))
	}
	if reasons == nil {
		return nil
	}
	slices.Sort(reasons)
	return fmt.Errorf("revision %d stays the current one, but not all nodes run it:\n%s", number, strings.Join(reasons[:min(len(reasons), mostNamed)], "\n"))
}

// showSpread keeps one line on a terminal. Elsewhere it adds one for a change, but no more than one a second.
func (j fleetJob) showSpread(number int64) func(fleet.Spread) {
	var shown string
	var next time.Time
	return func(spread fleet.Spread) {
		switch text := spreadText(number, spread); {
		case j.progress.terminal != nil:
			j.progress.show(text, 0, 0)
		case len(spread.Behind) > 0 && text != shown && time.Now().After(next):
			j.say("%s", text)
			shown, next = text, time.Now().Add(time.Second)
		}
	}
}

func spreadText(number int64, s fleet.Spread) string {
	text := fmt.Sprintf("revision %d runs on %d of %s", number, len(s.Running), counted(s.Nodes(), "node"))
	if len(s.Failed) > 0 {
		text += fmt.Sprintf(", and failed on %d", len(s.Failed))
	}
	return text
}

func byValue[V comparable](byName map[string]V) map[V][]string {
	names := map[V][]string{}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		names[byName[name]] = append(names[byName[name]], name)
	}
	return names
}

func someOf(names []string) string {
	text := escape.Line(strings.Join(names[:min(len(names), mostNamed)], ", "))
	if len(names) > mostNamed {
		text += fmt.Sprintf(" and %d more", len(names)-mostNamed)
	}
	return text
}
