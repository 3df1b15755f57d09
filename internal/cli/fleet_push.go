package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/baleen-xdp/baleen/internal/control"
	"github.com/baleen-xdp/baleen/internal/control/fleet"
)

const longestMessage = 500

type pushOptions struct {
	draft           fleet.Draft
	rollout         fleet.CanaryOptions
	canary, maxDrop string
	waitOptions
}

func (a *app) pushCommand() *cobra.Command {
	var o pushOptions
	command := &cobra.Command{
		Use:   "push POLICY",
		Short: "Check a policy, and publish it with its files as the group's next revision",
		Args:  operands("POLICY"),
	}
	flags := command.Flags()
	flags.StringVarP(&o.draft.Message, "message", "m", "", "keep `TEXT` in the history")
	flags.IntVar(&o.draft.Keep, "keep", 10, "prune all but the last `N` revisions")
	flags.StringVar(&o.canary, "canary", "", "try it first on a `SHARE` of the nodes, such as 5%, or on a number of them")
	flags.Var(aTime(&o.rollout.Soak, 30*time.Second), "soak", "release it when the canaries have run it for `TIME`")
	flags.StringVar(&o.maxDrop, "max-drop-share", "", "go back if the canaries drop more than this `SHARE` of their packets, such as 20%")
	o.addFlags(flags)
	return a.onFleet(command, func(j fleetJob, args []string) error {
		if err := o.check(flags); err != nil {
			return usageError{err}
		}
		return j.push(args[0], o)
	})
}

func (o *pushOptions) check(flags *pflag.FlagSet) error {
	o.rollout.LoadTime, o.rollout.MaxDropShare = o.timeout, 1
	var valid bool
	if flags.Changed("canary") {
		o.rollout.Count, _ = strconv.Atoi(o.canary) // 0 for a share
		if o.rollout.Share, _ = parseShare(o.canary); o.rollout.Count <= 0 && o.rollout.Share == 0 {
			return errors.New("--canary takes a share of the nodes, above 0% and up to 100%, or a number of them")
		}
	} else if flags.Changed("soak") || flags.Changed("max-drop-share") {
		return errors.New("--soak and --max-drop-share need --canary")
	}
	if flags.Changed("max-drop-share") {
		if o.rollout.MaxDropShare, valid = parseShare(o.maxDrop); !valid {
			return errors.New("--max-drop-share takes a share from 0% to 100%, with the sign")
		}
	}
	switch {
	case o.rollout.Soak > longestWait:
		return errors.New("--soak takes a time of up to 24h, such as 30s")
	case o.draft.Keep < fleet.MinKeep || o.draft.Keep > fleet.MaxKeep:
		return fmt.Errorf("--keep takes a number from %d to %d", fleet.MinKeep, fleet.MaxKeep)
	case len(o.draft.Message) > longestMessage:
		return fmt.Errorf("--message takes up to %d bytes", longestMessage)
	}
	return o.waitOptions.check()
}

// parseShare reads "5%" as 0.05.
func parseShare(text string) (share float64, valid bool) {
	number, signed := strings.CutSuffix(text, "%")
	if percent, err := strconv.ParseFloat(strings.TrimSpace(number), 64); signed && err == nil && percent >= 0 && percent <= 100 {
		return percent / 100, true
	}
	return 0, false
}

func (j fleetJob) push(path string, o pushOptions) error {
	p, b, err := j.freeze(path)
	if err != nil {
		return err
	}
	j.progress.show("compiling "+inputName(path), 0, 0)
	program, warnings, err := control.Check(j.ctx, p)
	if j.printWarnings(warnings); err != nil {
		return err
	}
	j.printWarnings(control.CheckRevision(program, control.EtcdMembers(j.Endpoints, j.Resolver)))
	o.draft.Bundle, o.draft.Sets, o.draft.Author = b, program.SetNames(), j.author()
	return j.connected(func(ctx context.Context, g *fleet.Group) error {
		receipt, err := j.publish(ctx, g, o)
		if err != nil {
			return err
		}
		return j.await(ctx, g, receipt.Number, o.waitOptions)
	})
}

func (j fleetJob) publish(ctx context.Context, g *fleet.Group, o pushOptions) (receipt fleet.Receipt, err error) {
	if o.canary == "" {
		receipt, err = g.Push(ctx, o.draft)
	} else {
		o.rollout.Started = func(receipt fleet.Receipt, nodes []string) {
			j.printf("revision %d goes first to %s (%s)\n", receipt.Number, someOf(nodes), sent(receipt))
			_ = j.out.Flush() // the last flush reports it
		}
		receipt, err = g.PushCanary(ctx, o.draft, o.rollout)
	}
	switch {
	case err != nil:
	case receipt.Unchanged:
		j.printf("revision %d of %s is this policy already (%s)\n", receipt.Number, j.group, sent(receipt))
	case o.canary != "":
		j.printf("released revision %d to %s\n", receipt.Number, j.group)
	default:
		j.printf("pushed revision %d to %s (%s)\n", receipt.Number, j.group, sent(receipt))
	}
	return receipt, err
}

func sent(r fleet.Receipt) string {
	return fmt.Sprintf("sent %d of %s, %s", r.SentChunks, counted(r.Chunks, "chunk"), counted(r.SentBytes, "byte"))
}

func (a *app) rollbackCommand() *cobra.Command {
	var o waitOptions
	command := &cobra.Command{
		Use:   "rollback [REVISION]",
		Short: "Go back to the revision before the current one, or to any in the history, or end a canary",
		Args:  cobra.MaximumNArgs(1),
	}
	o.addFlags(command.Flags())
	return a.onFleet(command, func(j fleetJob, args []string) (err error) {
		var to int64
		if len(args) > 0 {
			if to, err = strconv.ParseInt(args[0], 10, 64); err != nil || to < 1 {
				return usagef("REVISION is a number from `baleen fleet history`, not %q", args[0])
			}
		}
		if err := o.check(); err != nil {
			return usageError{err}
		}
		return j.connected(func(ctx context.Context, g *fleet.Group) error {
			left, reached, err := g.Rollback(ctx, to, j.author())
			if err != nil {
				return err
			}
			if left == reached {
				j.printf("%s is at revision %d already\n", j.group, reached)
			} else {
				j.printf("%s goes from revision %d to %d\n", j.group, left, reached)
			}
			return j.await(ctx, g, reached, o)
		})
	})
}
