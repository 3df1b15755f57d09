package cli

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/baleen-xdp/baleen/internal/compiler/tcpdump"
	"github.com/baleen-xdp/baleen/internal/escape"
	"github.com/baleen-xdp/baleen/internal/inspect/live"
	"github.com/baleen-xdp/baleen/internal/service/sample"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// A whyJob counts one source's packets by the rules that they meet.
type whyJob struct {
	*app
	duration time.Duration

	fromSource tcpdump.Runner
	began      func()
	met        verdict.Reading
	index      map[verdict.Label]int
}

func (a *app) whyCommand() *cobra.Command {
	j := &whyJob{app: a, index: map[verdict.Label]int{}}
	command := &cobra.Command{
		Use:   "why ADDRESS",
		Short: "Show whether a client is known or banned, and what the filter does to its packets",
		Args:  operands("ADDRESS"),
		RunE:  a.run(j.why),
	}
	command.Flags().Var(aTime(&j.duration, 10*time.Second), "duration", "watch its packets for this `TIME`")
	return command
}

func (j *whyJob) why(args []string) error {
	addresses, err := parseAddresses(args)
	if err != nil {
		return err
	} else if j.duration <= 0 {
		return usagef("--duration must be above 0")
	}
	if err := j.watch(addresses[0]); err != nil {
		return err
	}
	if len(j.met.Labels) > 0 {
		rules := newTable(1, "ROUTE", "RULE", "VERDICT", "PACKETS")
		for _, rule := range j.met.Rules() {
			rules.add(rule.Route, rule.Decider(), rule.Verdict, rule.Packets)
		}
		j.printf("%s\n", rules)
	}
	if err := j.printStanding(addresses[0]); err != nil {
		return err
	}
	j.printf("%s\n", conclusion(j.met.Totals()))
	return nil
}

func (j *whyJob) watch(source netip.Addr) error {
	if err := j.checkNames(sample.Selection{}); err != nil {
		return err
	}
	const rate, snapshot = 10_000, 128
	program, err := j.compileSampleTest([]string{fmt.Sprintf("src host %s or (vlan and (src host %[1]s or (vlan and src host %[1]s)))", source)})
	if err != nil {
		return err
	}
	interrupted, stop := untilInterrupted()
	defer stop()
	ctx, cancel := context.WithCancel(interrupted)
	defer cancel()
	j.fromSource, j.began = program.Native(), sync.OnceFunc(func() {
		j.say("watching %s for %s: have the client try now", source, j.duration)
		time.AfterFunc(j.duration, cancel)
	})
	_, err = j.filters().Sample(ctx, sample.Request{
		Selection: sample.Selection{Verdicts: verdict.All}, Rate: rate, Snapshot: snapshot, Test: live.KernelTest(program),
	}, j)
	return err
}

// Idle starts the time.
func (j *whyJob) Idle() error {
	j.began()
	return nil
}

// Take counts a packet.
func (j *whyJob) Take(p sample.Packet) error {
	if j.fromSource(p.Frame, uint32(p.WireLength)) == 0 {
		return nil
	}
	i, seen := j.index[p.Label]
	if !seen {
		i = len(j.met.Labels)
		j.index[p.Label], j.met.Labels, j.met.Tallies = i, append(j.met.Labels, p.Label), append(j.met.Tallies, verdict.Tally{})
	}
	j.met.Tallies[i].Packets += p.Weight
	return nil
}

func (j *whyJob) printStanding(source netip.Addr) error {
	trusted, err := j.controller().KnownSources(j.ctx, "", func(known netip.Prefix) bool { return known.Contains(source) })
	switch {
	case errors.Is(err, live.ErrNoKnown):
	case err != nil:
		return err
	case len(trusted) == 0:
		j.printf("It is not known, so it shares the limits on strangers.\n")
	}
	for _, trust := range trusted {
		j.printf("It is known%s for %s more.\n", onRoute(trust.Route), trust.Left.Round(time.Second))
	}
	bans, err := j.filters().Bans(j.ctx)
	for _, ban := range bans {
		if ban.Source.Contains(source) && ban.Verdict == verdict.Drop {
			j.printf("It is banned by %s%s for %s more. `baleen ban del %s` lifts that.\n", escape.Line(ban.Decider()), onRoute(ban.Route), ban.Left.Round(time.Second), source)
		}
	}
	return err
}

func onRoute(route string) string {
	if route == "" {
		return ""
	}
	return fmt.Sprintf(" on the route %q", route)
}

func conclusion(t verdict.Totals) string {
	switch {
	case t.Packets() == 0:
		return "No packet came from it. Either it uses another address, or its packets are lost before they reach a filter here."
	case t.Dropped.Packets > 0:
		return fmt.Sprintf("The filter dropped %d of its %s, by the rules above.", t.Dropped.Packets, counted(int(t.Packets()), "packet"))
	case t.Passed.Packets == 0:
		return "The filter challenged it, and it did not come back as it should. `baleen known add` lets it in for a time."
	}
	return "The filter dropped none of its packets. If it cannot join, the cause is elsewhere."
}
