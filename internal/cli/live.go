package cli

import (
	"path/filepath"
	"slices"
	"time"

	"github.com/cilium/ebpf"
	"github.com/spf13/cobra"

	"github.com/baleen-xdp/baleen/internal/backend/ebpf/object"
	"github.com/baleen-xdp/baleen/internal/compile"
	"github.com/baleen-xdp/baleen/internal/dataplane"
	"github.com/baleen-xdp/baleen/internal/lint"
	"github.com/baleen-xdp/baleen/internal/pindir"
	"github.com/baleen-xdp/baleen/internal/policy"
	"github.com/baleen-xdp/baleen/internal/syntax"
)

func (a *app) dataplane() dataplane.Dataplane {
	return dataplane.Dataplane{PinDir: pindir.Named(a.Getenv), Warn: a.warn}
}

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

func (a *app) applyCommand() *cobra.Command {
	var interfaces []string
	var hook dataplane.Hook
	var cookies cookieFlags
	command := &cobra.Command{
		Use:   "apply POLICY -i IFACE...",
		Short: "Attach a policy to interfaces, or replace theirs in one step",
		Long:  "Attach a policy to interfaces, or replace theirs in one step.\nThe filter runs until it is detached or the host restarts.",
		Args:  operands("POLICY..."),
		// In `-i eth0 eth1`, the second name arrives as an operand.
		RunE: a.run(func(args []string) error { return a.apply(args[0], append(interfaces, args[1:]...), hook, cookies) }),
	}
	interfacesFlag(command, &interfaces)
	command.Flags().Var(oneOf(&hook, dataplane.Auto, dataplane.Native, dataplane.Generic, dataplane.TC), "hook",
		"where to attach; auto tries the driver first, and keeps the hook of a running filter")
	cookies.addTo(command)
	return command
}

func (a *app) apply(path string, interfaces []string, hook dataplane.Hook, cookies cookieFlags) error {
	p, program, err := a.compile(path)
	if err != nil {
		return err
	}
	subnets, err := dataplane.OwnSubnets()
	if err != nil {
		return err
	}
	a.printWarnings(slices.Concat(p.Warnings, lint.Policy(p), lint.OwnSubnets(p, subnets)))
	filter := dataplane.Filter{Labels: program.Labels, Banners: program.Banners(), Policy: stdinName, TestsVLAN: testsVLAN(p)}
	if path != stdio {
		if filter.Policy, err = filepath.Abs(path); err != nil {
			return err
		}
	}
	if err := a.prepareCookies(p, program, &filter, interfaces, hook, cookies); err != nil {
		return err
	}
	a.progress.show("loading the filter into the kernel", 0, 0)
	filter.Generate = func(hook object.Hook) (*ebpf.CollectionSpec, error) { return program.EBPF(hook, compile.Live) }
	outcomes, err := a.dataplane().Apply(filter, interfaces, hook)
	for _, outcome := range outcomes {
		done := "attached"
		if outcome.Replaced {
			done = "replaced"
		}
		a.printf("%s: %s (%s)\n", printable(outcome.Interface), done, outcome.Hook)
	}
	return err
}

func testsVLAN(p *policy.Policy) (found bool) {
	search := func(match policy.Match) {
		syntax.Walk(match.Expr, func(e syntax.Expr) {
			_, isVLAN := e.(*syntax.VLAN)
			found = found || isVLAN
		})
	}
	rules := slices.Clone(p.Rules)
	for _, profile := range p.Profiles {
		rules = append(rules, profile.Rules...)
	}
	for _, rule := range rules {
		search(rule.Match)
	}
	for _, route := range p.Routes {
		search(route.Match)
	}
	return found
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
	removed, err := a.dataplane().Detach(interfaces)
	for i, was := range removed {
		if was {
			a.printf("%s: detached\n", printable(interfaces[i]))
		} else if err == nil {
			a.printf("%s: nothing to detach\n", printable(interfaces[i]))
		}
	}
	return err
}

func (a *app) statusCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:   "status",
		Short: "Show the filters, and their counters by rule and route",
		Args:  operands(),
		RunE:  a.run(func([]string) error { return a.status(asJSON) }),
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

func (a *app) status(asJSON bool) error {
	status, err := a.dataplane().Status()
	if err != nil {
		return err
	}
	counters := newReport(status.Labels, status.Tallies)
	cookies := newCookieRow(status, counters)
	if asJSON {
		return a.printJSON(struct {
			report
			Interfaces []dataplane.Attachment `json:"interfaces"`
			Cookies    *cookieRow             `json:"cookies,omitempty"`
		}{counters, append([]dataplane.Attachment{}, status.Attachments...), cookies})
	}
	if len(status.Attachments) == 0 {
		a.printf("no filter is attached\n")
		return nil
	}
	interfaces := newTable(0, "INTERFACE", "HOOK", "APPLIED", "POLICY")
	for _, at := range status.Attachments {
		interfaces.add(at.Interface, at.Hook, at.Applied.Local().Format(time.RFC3339), at.Policy)
	}
	a.printf("%s\n%s\n", interfaces, counters)
	if cookies != nil {
		a.printf("%s\n", cookies)
	}
	return nil
}
