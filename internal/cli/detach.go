package cli

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/baleen-xdp/baleen/internal/escape"
)

// interfacesFlag adds -i, without which the command does not run.
func interfacesFlag(command *cobra.Command, interfaces *[]string) {
	command.Flags().StringSliceVarP(interfaces, "interface", "i", nil, "network interface `IFACE`; repeat it, or use commas, for several")
	command.PreRunE = func(*cobra.Command, []string) error {
		if len(*interfaces) == 0 || slices.Contains(*interfaces, "") {
			return usagef("missing -i IFACE")
		}
		return nil
	}
}

func (a *app) detachCommand() *cobra.Command {
	var interfaces []string
	command := &cobra.Command{
		Use:   "detach -i IFACE...",
		Short: "Remove Baleen's filter from interfaces",
		RunE:  a.run(func(args []string) error { return a.detach(append(interfaces, args...)) }),
	}
	interfacesFlag(command, &interfaces)
	return command
}

func (a *app) detach(interfaces []string) error {
	changer, err := a.changer()
	if err != nil {
		return err
	}
	result, err := changer.Detach(a.ctx, interfaces)
	a.printWarnings(result.Warnings)
	for _, name := range interfaces {
		if slices.Contains(result.Changed, name) {
			a.printf("%s: detached\n", escape.Line(name))
		} else if err == nil {
			a.printf("%s: nothing to detach\n", escape.Line(name))
		}
	}
	return err
}
