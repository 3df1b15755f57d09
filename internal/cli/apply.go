package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/cilium/ebpf"
	"github.com/spf13/cobra"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/control/daemon"
	"github.com/baleen-xdp/baleen/internal/control/state"
	"github.com/baleen-xdp/baleen/internal/escape"
	"github.com/baleen-xdp/baleen/internal/kernel/dataplane"
	"github.com/baleen-xdp/baleen/internal/kernel/pindir"
	"github.com/baleen-xdp/baleen/internal/lang/bundle"
	"github.com/baleen-xdp/baleen/internal/lang/lint"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
)

// addOptionFlags adds those that apply and serve share.
func addOptionFlags(command *cobra.Command, options *state.Options) {
	flags := command.Flags()
	flags.Var(oneOf(&options.Hook, dataplane.Auto, dataplane.Native, dataplane.Generic, dataplane.TC), "hook",
		"where to attach; auto tries the driver first, and keeps the hook of a running filter")
	flags.BoolVar(&options.Tune, "tune", false, "set the sysctls that SYN cookies need, until the last filter is detached")
	flags.BoolVar(&options.AllowForwarding, "allow-forwarding", false,
		"accept unsolicited on a host that forwards, where it matches the forwarded packets too")
}

func (a *app) applyCommand() *cobra.Command {
	var change daemon.Change
	command := &cobra.Command{
		Use:   "apply POLICY -i IFACE...",
		Short: "Attach a policy to interfaces, or replace theirs in one step",
		Long:  "Attach a policy to interfaces, or replace theirs in one step.\nThe filter runs until it is detached or the host restarts.",
		Args:  operands("POLICY..."),
	}
	flags := command.Flags()
	command.RunE = a.run(func(args []string) error {
		if flags.Changed("confirm") && (change.ConfirmWithin < time.Second || change.ConfirmWithin > longestWait) {
			return usagef("--confirm takes a time from 1s to 24h, such as 60s")
		}
		// In `-i eth0 eth1`, the second name arrives as an operand.
		change.Interfaces = append(change.Interfaces, args[1:]...)
		return a.apply(args[0], change)
	})
	interfacesFlag(command, &change.Interfaces)
	addOptionFlags(command, &change.Options)
	flags.StringVar(&change.Options.Next, "next", "", "hand the packets that pass to the XDP program pinned at `PATH`; none ends that")
	flags.BoolVar(&change.Options.Monitor, "monitor", false, "drop nothing, and count what the policy would do")
	flags.BoolVar(&change.Force, "force", false, "let --monitor replace a policy that enforces")
	flags.Var(aTime(&change.ConfirmWithin, 0), "confirm", "go back to the previous policy unless baleen confirm follows within `TIME`")
	return command
}

func (a *app) apply(path string, change daemon.Change) (err error) {
	if next := change.Options.Next; next != "" && next != dataplane.NoNext {
		if change.Options.Next, err = filepath.Abs(next); err != nil {
			return err
		}
	}
	p, b, err := a.freeze(path)
	if err != nil {
		return err
	}
	subnets, err := dataplane.OwnSubnets()
	if err != nil {
		return err
	}
	warnings := slices.Concat(p.Warnings, lint.Policy(p), lint.OwnSubnets(p, subnets))
	a.progress.show("compiling "+inputName(path), 0, 0)
	program, err := compileWith(a.ctx, p, change.Options)
	if err != nil {
		return err
	}
	a.printWarnings(warnings)
	a.warnOfOwnSSH(program, change)

	change.Bundle = b
	controller := a.controller()
	controller.Load = func(job daemon.Job) ([]dataplane.Outcome, error) { return a.attach(job, p, program) }
	a.progress.show("loading the filter into the kernel", 0, 0)
	result, err := a.submitGuarded(controller, change)
	for _, outcome := range result.Outcomes {
		done, notes := "attached", ""
		if outcome.Replaced {
			done = "replaced"
		}
		if change.Options.Monitor {
			notes += ", to monitor only"
		}
		if outcome.Next != "" {
			notes += ", then " + escape.Line(outcome.Next)
		}
		a.printf("%s: %s (%s)%s\n", escape.Line(outcome.Interface), done, outcome.Hook, notes)
	}
	if err == nil && change.ConfirmWithin > 0 {
		a.printf("run `baleen confirm` within %s, from a new connection, or this is taken back\n", change.ConfirmWithin)
	}
	return err
}

// freeze reads a policy. Its bundle has the absolute path, and its messages the path as it was given.
func (a *app) freeze(path string) (*policy.Policy, *bundle.Bundle, error) {
	var text []byte
	var err error
	if path != stdio {
		text, err = os.ReadFile(path)
	} else if text, err = io.ReadAll(a.Stdin); err != nil {
		err = fmt.Errorf("reading the policy: %w", err)
	}
	if err != nil {
		return nil, nil, err
	}
	p, b, err := bundle.Freeze(a.ctx, inputName(path), text, policy.Options{Resolver: a.Resolver, Progress: a.progress.show})
	if err == nil && path != stdio {
		b.Name, err = filepath.Abs(path)
	}
	return p, b, err
}

func compileWith(ctx context.Context, p *policy.Policy, options state.Options) (*compiler.Program, error) {
	if options.Monitor {
		p.MonitorOnly()
	}
	return compiler.Policy(ctx, p)
}

func (a *app) controller() *daemon.Controller {
	return &daemon.Controller{Folder: state.Open(state.Named(a.Getenv)), PinDir: pindir.Named(a.Getenv), Load: a.load, Warn: a.warn}
}

// load puts a stored policy in the kernel.
func (a *app) load(job daemon.Job) ([]dataplane.Outcome, error) {
	p, err := job.Bundle.Thaw(a.ctx, policy.Options{})
	if err != nil {
		return nil, err
	}
	program, err := compileWith(a.ctx, p, job.Options)
	if err != nil {
		return nil, err
	}
	forJob := *a
	forJob.warnings = job.Warn
	return forJob.attach(job, p, program)
}

// attach is the way of every policy into the kernel. It runs under the lock of the state folder.
func (a *app) attach(job daemon.Job, p *policy.Policy, program *compiler.Program) ([]dataplane.Outcome, error) {
	filter := dataplane.Filter{
		Generate: func(hook bpfasm.Hook) (*ebpf.CollectionSpec, error) { return program.EBPF(a.ctx, hook, compiler.Live) },
		Labels:   program.Labels, Patterns: program.PatternLists(), Banners: program.Banners(), TestsVLAN: testsVLAN(p), Sets: program.SetNames(),
		Policy: job.Bundle.Name, ID: job.ID, Monitor: job.Options.Monitor, Next: job.Options.Next, Loaded: job.Loaded,
	}
	if err := a.prepareCookies(p, program, &filter, job.Interfaces, job.Options); err != nil {
		return nil, err
	}
	return a.dataplane().Apply(filter, job.Interfaces, job.Options.Hook)
}
