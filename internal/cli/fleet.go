package cli

import (
	"cmp"
	"context"
	"os"
	"os/signal"
	"os/user"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/baleen-xdp/baleen/internal/control/fleet"
)

// fleetFlags say where a group is. Those that are not given come from the environment.
type fleetFlags struct {
	fleet.Access
	group string
}

func addFleetFlags(command *cobra.Command) *fleetFlags {
	f, flags := &fleetFlags{}, command.Flags()
	flags.StringSliceVar(&f.Endpoints, "etcd", nil, "reach etcd at `URL`; repeat it, or use commas, for several members")
	flags.StringVar(&f.CAFile, "etcd-ca", "", "trust the authorities in `FILE`, in place of the system's")
	flags.StringVar(&f.CertFile, "etcd-cert", "", "show etcd the client certificate in `FILE`")
	flags.StringVar(&f.KeyFile, "etcd-key", "", "the `FILE` of that certificate's key")
	flags.StringVar(&f.User, "etcd-user", "", "log in to etcd as `NAME`")
	flags.StringVar(&f.PasswordFile, "etcd-password-file", "", "read that user's password from `FILE`")
	flags.StringVar(&f.group, "group", fleet.DefaultGroup, "the `NAME` of the nodes that share a policy and a history")
	return f
}

func (f *fleetFlags) complete(getenv func(string) string) error {
	if urls := getenv("BALEEN_ETCD"); f.Endpoints == nil && urls != "" {
		f.Endpoints = strings.Split(urls, ",")
	}
	for i, url := range f.Endpoints {
		f.Endpoints[i] = strings.TrimSpace(url)
	}
	for name, value := range map[string]*string{
		"CA": &f.CAFile, "CERT": &f.CertFile, "KEY": &f.KeyFile, "USER": &f.User, "PASSWORD": &f.Password, "PASSWORD_FILE": &f.PasswordFile,
	} {
		*value = cmp.Or(*value, getenv("BALEEN_ETCD_"+name))
	}
	if err := fleet.CheckName(f.group); err != nil {
		return usagef("--group %q: %w", f.group, err)
	}
	if err := f.Check(); err != nil {
		return usageError{err}
	}
	return nil
}

func (a *app) fleetCommand() *cobra.Command {
	command := commandGroup("fleet", "Keep one policy on many servers, through etcd")
	command.AddCommand(a.pushCommand(), a.rollbackCommand(), a.fleetStatusCommand(), a.historyCommand(), a.fleetSetCommand(), a.fleetRuleCommand())
	return command
}

// A fleetJob is a command's way to its group.
type fleetJob struct {
	*app
	*fleetFlags
}

// onFleet gives a command the flags that find a group, and a body.
func (a *app) onFleet(command *cobra.Command, body func(j fleetJob, args []string) error) *cobra.Command {
	flags := addFleetFlags(command)
	command.RunE = a.run(func(args []string) error {
		if err := flags.complete(a.Getenv); err != nil {
			return err
		}
		return body(fleetJob{a, flags}, args)
	})
	return command
}

// connected lets the body clean up after a signal, but not after a second one.
func (j fleetJob) connected(body func(context.Context, *fleet.Group) error) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)
	j.progress.show("connecting to etcd", 0, 0)
	g, err := fleet.Connect(ctx, j.Access, j.group)
	if err != nil {
		return err
	}
	defer g.Close()
	g.Progress, g.Warn = j.progress.show, j.warn
	return body(ctx, g)
}

// author is only what the command's own host says.
func (a *app) author() string {
	host, _ := os.Hostname() // an empty one will do
	name := "unknown"
	if account, err := user.Current(); err == nil {
		name = account.Username
	}
	return cmp.Or(a.Getenv("SUDO_USER"), name) + "@" + host
}
