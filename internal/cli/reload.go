package cli

import (
	"github.com/spf13/cobra"

	"github.com/baleen-xdp/baleen/internal/escape"
)

func (a *app) reloadCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "reload",
		Short: "Have the daemon read its policy again, and report the outcome",
		Args:  operands(),
		RunE:  a.run(func([]string) error { return a.reload() }),
	}
}

func (a *app) reload() error {
	changer, err := a.changer()
	if err != nil {
		return err
	}
	reloads, warnings, err := changer.Reload(a.ctx)
	a.printWarnings(warnings)
	for _, r := range reloads {
		if r.Skipped != "" {
			a.printf("%s: left as it is: %s\n", escape.Line(r.Interface), escape.Line(r.Skipped))
		} else {
			a.printf("%s: reloaded\n", escape.Line(r.Interface))
		}
	}
	if err == nil && len(reloads) == 0 {
		a.printf("no running filter was changed\n")
	}
	return err
}
