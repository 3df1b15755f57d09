package cli

import (
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/baleen-xdp/baleen/internal/control/daemon"
	"github.com/baleen-xdp/baleen/internal/escape"
	"github.com/baleen-xdp/baleen/internal/kernel/dataplane"
	"github.com/baleen-xdp/baleen/internal/kernel/pindir"
	"github.com/baleen-xdp/baleen/internal/lang/expr"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
)

func (a *app) dataplane() dataplane.Dataplane {
	return dataplane.Dataplane{PinDir: pindir.Named(a.Getenv), Added: a.setsFolder().Added(), Warn: a.warn}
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

func testsVLAN(p *policy.Policy) (found bool) {
	search := func(match policy.Match) {
		expr.Walk(match.Expr, func(e expr.Expr) {
			_, isVLAN := e.(*expr.VLAN)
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
	result, err := a.controller().Submit(daemon.Request{Detach: true, Interfaces: interfaces})
	for _, name := range interfaces {
		if slices.Contains(result.Changed, name) {
			a.printf("%s: detached\n", escape.Line(name))
		} else if err == nil {
			a.printf("%s: nothing to detach\n", escape.Line(name))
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
	counters := newReport(status.Reading)
	cookies := newCookieRow(status)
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
		if at.Monitor {
			at.Policy += " (monitor only)"
		}
		interfaces.add(at.Interface, at.Hook, at.Applied.Local().Format(time.RFC3339), at.Policy)
	}
	a.printf("%s", interfaces)
	for _, at := range status.Attachments {
		if at.Next != "" {
			a.printf("%s hands the packets that pass to %s\n", escape.Line(at.Interface), escape.Line(at.Next))
		}
	}
	a.printf("\n%s\n", counters)
	if cookies != nil {
		a.printf("%s\n", cookies)
	}
	a.printWaiting()
	return nil
}
