package cli

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/baleen-xdp/baleen/internal/escape"
	"github.com/baleen-xdp/baleen/internal/inspect/explain"
	"github.com/baleen-xdp/baleen/internal/warning"
)

func (a *app) explainCommand() *cobra.Command {
	var number int64
	var all bool
	var local localFlag
	command := &cobra.Command{
		Use:   "explain POLICY CAPTURE --packet N",
		Short: "Show why a policy gives one packet its verdict",
		Args:  operands("POLICY", "CAPTURE"),
		RunE:  a.run(func(args []string) error { return a.explain(args[0], args[1], number, all, local) }),
	}
	command.Flags().Int64Var(&number, "packet", 0, "the packet's number `N`, from 1, as replay --verdicts and diff print it")
	command.Flags().BoolVar(&all, "all", false, "leave out no rule, route, part or byte")
	local.add(command.Flags())
	return command
}

func (a *app) explain(policyPath, path string, number int64, all bool, local localFlag) error {
	switch {
	case number < 1:
		return usagef("missing --packet N, where the first packet is 1")
	case policyPath == stdio && path == stdio:
		return usagef("standard input can be read only once")
	}
	p, program, err := a.compile(policyPath)
	if err != nil {
		return err
	}
	a.printWarnings(warning.OfFile(p.Warnings))
	in, err := local.intake(a, p.Unwrap)
	if err != nil {
		return err
	}
	var explanation *explain.Explanation
	err = a.readCapture(path, "replaying", func(file io.Reader) error {
		explanation, err = explain.Packet(p, program, in, file, number)
		return err
	})
	if _, namesItsFile := errors.AsType[*os.PathError](err); namesItsFile {
		return err
	} else if err != nil {
		return fmt.Errorf("%s: %w", inputName(path), err)
	}
	a.warnAll(in.Notes())
	for _, line := range explanation.Lines(all) {
		a.printf("%s\n", escape.Except(line, "\n"))
	}
	return nil
}
