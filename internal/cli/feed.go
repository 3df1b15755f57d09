package cli

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/baleen-xdp/baleen/client"
	"github.com/baleen-xdp/baleen/internal/control/daemon"
	"github.com/baleen-xdp/baleen/internal/escape"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
)

func (a *app) feedCommand() *cobra.Command {
	command := commandGroup("feed", "Manage the lists that a policy downloads")
	command.AddCommand(&cobra.Command{
		Use:   "accept LIST",
		Short: "Take a download that was held back because it changed too much",
		Args:  operands("LIST"),
		RunE:  a.run(func(args []string) error { return a.acceptFeed(setName(args[0])) }),
	})
	return command
}

func (a *app) acceptFeed(list string) error {
	controller := a.controller()
	if err := controller.AcceptFeed(list); err != nil {
		return err
	}
	next := "the next `baleen apply`"
	if daemon.IsRunning(a.ctx, controller) {
		next = "the daemon"
	}
	a.printf("accepted the download of %s: %s puts it in force\n", escape.Line(list), next)
	return nil
}

// policyOptions keeps the copies of feeds only for a command that puts them in force.
func (a *app) policyOptions(keepFeeds bool) policy.Options {
	return policy.Options{Resolver: a.Resolver, Progress: a.progress.show, Fetch: func(f *policy.Feed) ([]byte, error) {
		store := a.controller().Folder().Feeds()
		if !keepFeeds {
			store.Write = nil
		}
		a.progress.show("getting the feed of "+f.List, 0, 0)
		content, doubt, err := store.Get(a.ctx, f, true)
		if doubt != nil {
			a.say("warning: the feed of %s: %s", f.List, escape.Line(doubt.Error()))
		}
		return content, err
	}}
}

// feedRow is a feed in status.
type feedRow client.Feed

func (a *app) feedRows() (rows []feedRow) {
	feeds, _ := a.controller().Feeds() // the counters are worth having without them
	for _, f := range feeds {
		rows = append(rows, feedRow(f.Summary()))
	}
	return rows
}

func (r feedRow) String() string {
	text := "the feed of " + r.List + ", from " + r.Origin + ", was current " + (time.Duration(r.AgeSeconds) * time.Second).String() + " ago"
	if !r.InForce {
		text += ", and that copy is not in force yet"
	}
	if r.Problem != "" {
		text += "; since then, " + r.Problem
	}
	return escape.Line(text)
}
