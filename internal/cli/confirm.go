package cli

import (
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/baleen-xdp/baleen/internal/control"
	"github.com/baleen-xdp/baleen/internal/escape"
)

const watchdogName = "await-confirm"

func checkConfirmFlag(flags *pflag.FlagSet, within time.Duration) error {
	if flags.Changed("confirm") && !control.IsTimeToConfirm(within) {
		return usagef("--confirm takes a time from 1s to 24h, such as 60s")
	}
	return nil
}

func (a *app) confirmCommand() *cobra.Command {
	var interfaces []string
	command := &cobra.Command{
		Use:   "confirm",
		Short: "Keep a policy that was applied with --confirm",
		Args:  operands(),
		RunE:  a.run(func([]string) error { return a.confirm(interfaces) }),
	}
	command.Flags().StringSliceVarP(&interfaces, "interface", "i", nil, "confirm only on `IFACE`")
	return command
}

func (a *app) confirm(interfaces []string) error {
	changer, err := a.changer()
	if err != nil {
		return err
	}
	result, err := changer.Confirm(a.ctx, interfaces)
	a.printWarnings(result.Warnings)
	for _, name := range result.Changed {
		a.printf("%s: confirmed\n", escape.Line(name))
	}
	return err
}

func (a *app) watchdogCommand() *cobra.Command {
	return &cobra.Command{Use: watchdogName, Hidden: true, Args: operands(), RunE: a.run(func([]string) error {
		a.controller().RunWatchdog(a.ctx, a.Stdin)
		return nil
	})}
}
