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

const longestWait = 24 * time.Hour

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
	rollout, err := g.Wait(ctx, number, o.timeout, j.showRollout(number))
	if err != nil {
		return fmt.Errorf("waiting for the nodes: %w", err)
	}
	if rollout.Nodes() == 0 {
		return fmt.Errorf("no node of the group %s is live; one that joins takes revision %d", j.group, number)
	}
	j.printf("%s\n", rolloutText(number, rollout))
	for mode, names := range byValue(rollout.Held) {
		j.warn("%s: %s", someOf(names), mode)
	}
	var reasons []string
	for text, names := range byValue(rollout.Failed) {
		reasons = append(reasons, someOf(names)+": "+text)
	}
	if len(rollout.Behind) > 0 {
		reasons = append(reasons, fmt.Sprintf("%s: not within %s", someOf(rollout.Behind), o.timeout))
	}
	if reasons == nil {
		return nil
	}
	slices.Sort(reasons)
	return fmt.Errorf("revision %d stays the current one, but not all nodes run it:\n%s", number, strings.Join(reasons[:min(len(reasons), mostNamed)], "\n"))
}

// showRollout keeps one line on a terminal. Elsewhere it adds one for a change, but no more than one a second.
func (j fleetJob) showRollout(number int64) func(fleet.Rollout) {
	var shown string
	var next time.Time
	return func(rollout fleet.Rollout) {
		switch text := rolloutText(number, rollout); {
		case j.progress.terminal != nil:
			j.progress.show(text, 0, 0)
		case len(rollout.Behind) > 0 && text != shown && time.Now().After(next):
			j.say("%s", text)
			shown, next = text, time.Now().Add(time.Second)
		}
	}
}

func rolloutText(number int64, s fleet.Rollout) string {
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
