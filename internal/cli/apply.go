package cli

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/baleen-xdp/baleen/internal/control"
	"github.com/baleen-xdp/baleen/internal/control/daemon"
	"github.com/baleen-xdp/baleen/internal/control/state"
	"github.com/baleen-xdp/baleen/internal/escape"
	"github.com/baleen-xdp/baleen/internal/lang/bundle"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/source"
)

// addOptionFlags adds those that apply and serve share.
func addOptionFlags(command *cobra.Command, options *state.Options) {
	flags := command.Flags()
	flags.Var(oneOf(&options.Hook, control.Hooks...), "hook",
		"where to attach; auto tries the driver first, and keeps the hook of a running filter")
	flags.BoolVar(&options.Frags, "frags", false, "accept frames of several buffers at any MTU, so that the MTU can be raised later")
	flags.BoolVar(&options.Tune, "tune", false, "set the sysctls that SYN cookies need, until the last filter is detached")
	flags.BoolVar(&options.AllowForwarding, "allow-forwarding", false,
		"accept unsolicited on a host that forwards, where it matches the forwarded packets too")
}

func (a *app) applyCommand() *cobra.Command {
	var change control.Change
	command := &cobra.Command{
		Use:   "apply POLICY -i IFACE...",
		Short: "Attach a policy to interfaces, or replace theirs in one step",
		Long:  "Attach a policy to interfaces, or replace theirs in one step.\nThe filter runs until it is detached or the host restarts.",
		Args:  operands("POLICY..."),
	}
	flags := command.Flags()
	command.RunE = a.run(func(args []string) error {
		if err := checkConfirmFlag(flags, change.ConfirmWithin); err != nil {
			return err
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

func (a *app) apply(path string, change control.Change) (err error) {
	if next := change.Options.Next; next != "" && next != control.NoNext {
		if change.Options.Next, err = filepath.Abs(next); err != nil {
			return err
		}
	}
	if change.Policy, change.Bundle, err = a.freeze(path); err != nil {
		return err
	}
	change.Path, change.SSH = inputName(path), control.SSHConnection(a.Getenv)
	changer, err := a.changer()
	if err != nil {
		return err
	}
	a.progress.show("compiling and loading "+inputName(path), 0, 0)
	prepared, warnings, err := changer.Prepare(a.ctx, change)
	if a.printWarnings(warnings); err != nil {
		return err
	}
	defer prepared.Close()
	if change.ConfirmWithin > 0 {
		done, err := a.controller().StartWatchdog()
		if err != nil {
			return err
		}
		defer done()
	}
	result, err := prepared.Commit(a.ctx)
	a.printWarnings(result.Warnings)
	a.printOutcomes(result.Outcomes, change.Options.Monitor)
	if err == nil && change.Policy.Guard != nil && !daemon.IsRunning(a.ctx, a.controller()) {
		a.warnAll([]string{noGuardRuns})
	}
	if err == nil && change.ConfirmWithin > 0 {
		a.printf("run `baleen confirm` within %s, from a new connection, or this is taken back\n", change.ConfirmWithin)
	}
	return err
}

func (a *app) printOutcomes(outcomes []control.Outcome, monitor bool) {
	for _, outcome := range outcomes {
		done, notes := "attached", ""
		if outcome.Replaced {
			done = "replaced"
		}
		if outcome.Devices != nil {
			notes += " on " + listDevices(outcome.Devices, outcome.Hook)
		}
		if monitor {
			notes += ", to monitor only"
		}
		if outcome.Next != "" {
			notes += ", then " + escape.Line(outcome.Next)
		}
		a.printf("%s: %s (%s)%s\n", escape.Line(outcome.Interface), done, outcome.Hook, notes)
	}
}

// listDevices names a device's hook only if it is not the usual one.
func listDevices(devices []control.Device, usual control.Hook) string {
	names := make([]string, len(devices))
	for i, d := range devices {
		if names[i] = escape.Line(d.Name); d.Hook != usual {
			names[i] += fmt.Sprintf(" (%s)", d.Hook)
		}
	}
	return strings.Join(names, ", ")
}

// freeze reads a policy. Its bundle has the absolute path, and its messages the path as it was given.
func (a *app) freeze(path string) (*policy.Policy, *bundle.Bundle, error) {
	var text []byte
	var err error
	if path != stdio {
		text, err = source.ReadFile(path)
	} else if text, err = source.ReadAll(a.Stdin); err != nil {
		err = fmt.Errorf("reading the policy: %w", err)
	}
	if err != nil {
		return nil, nil, err
	}
	p, b, err := bundle.Freeze(a.ctx, inputName(path), text, a.policyOptions(true))
	if err == nil && path != stdio {
		b.Name, err = filepath.Abs(path)
	}
	return p, b, err
}

func (a *app) controller() *control.Controller {
	c := control.Open(control.PlacesIn(a.Getenv))
	c.Watchdog = []string{watchdogName}
	return c
}

func (a *app) changer() (daemon.Changer, error) {
	changer, warnings, err := daemon.Connect(a.ctx, a.controller())
	a.printWarnings(warnings)
	return changer, err
}
