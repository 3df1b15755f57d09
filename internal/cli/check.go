package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/control"
	"github.com/baleen-xdp/baleen/internal/escape"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/source"
)

// stdinName stands for standard input in messages.
const stdinName = "<stdin>"

func (a *app) checkCommand() *cobra.Command {
	var allPatterns, asJSON bool
	command := &cobra.Command{
		Use:   "check POLICY",
		Short: "Validate a policy, and warn of likely mistakes",
		Args:  operands("POLICY"),
		RunE:  a.run(func(args []string) error { return a.check(args[0], allPatterns, asJSON) }),
	}
	command.Flags().BoolVar(&allPatterns, "patterns", false, "list every pattern with its engine")
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	command.MarkFlagsMutuallyExclusive("patterns", "json")
	return command
}

func (a *app) check(path string, allPatterns, asJSON bool) error {
	p, err := a.loadPolicy(path)
	if err != nil {
		return err
	}
	a.progress.show("compiling "+inputName(path), 0, 0)
	program, warnings, err := control.Check(a.ctx, p)
	warnings.Add(control.CookieLosses(p)...)
	if a.printWarnings(warnings); err != nil {
		return err
	}
	cost, err := program.Cost(a.ctx)
	if err != nil {
		return err
	}
	rules := len(p.Rules) + len(p.Outbound)
	for _, profile := range p.Profiles {
		rules += len(profile.Rules) + len(profile.Outbound)
	}
	if asJSON {
		return a.printJSON(struct {
			Version  int        `json:"version"`
			Rules    int        `json:"rules"`
			Routes   int        `json:"routes"`
			Warnings int        `json:"warnings"`
			Lists    []listRow  `json:"lists"`
			Names    []namesRow `json:"names,omitempty"`
			Cost     costJSON   `json:"cost"`
		}{jsonVersion, rules, len(p.Routes), len(warnings), listRows(p.Lists), namesRows(p), newCostJSON(cost)})
	}
	a.printf("%s is valid: %s, %s, %s\n", escape.Line(inputName(path)),
		counted(rules, "rule"), counted(len(p.Routes), "route"), counted(len(warnings), "warning"))
	a.printGuard(p.Guard)
	a.printLists(p.Lists)
	a.printNames(p)
	a.printEngines(program.Databases(), allPatterns)
	a.printCost(cost)
	return nil
}

func (a *app) printGuard(g *policy.Guard) {
	if g == nil {
		return
	}
	above, deed := fmt.Sprintf("%.0f packets", g.Above), "stops floods"
	if g.InBytes {
		above = fmt.Sprintf("%.1f Mbit", 8*g.Above/1e6)
	}
	if g.Monitor {
		deed = "only tells of floods"
	}
	a.printf("under `baleen serve`, the guard %s from %s a second on, and holds each rule for %s\n", deed, above, g.Hold)
}

func inputName(path string) string {
	if path == stdio {
		return stdinName
	}
	return path
}

func (a *app) compile(path string) (*policy.Policy, *compiler.Program, error) {
	p, err := a.loadPolicy(path)
	if err != nil {
		return nil, nil, err
	}
	a.progress.show("compiling "+inputName(path), 0, 0)
	program, err := compiler.Policy(a.ctx, p)
	return p, program, err
}

func (a *app) loadPolicy(path string) (*policy.Policy, error) {
	options := a.policyOptions(false)
	if path != stdio {
		return policy.Load(a.ctx, path, options)
	}
	text, err := source.ReadAll(a.Stdin)
	if err != nil {
		return nil, fmt.Errorf("reading the policy: %w", err)
	}
	return policy.Parse(a.ctx, stdinName, text, options)
}
