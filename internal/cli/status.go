package cli

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/baleen-xdp/baleen/internal/control/daemon"
	"github.com/baleen-xdp/baleen/internal/escape"
	"github.com/baleen-xdp/baleen/internal/inspect/live"
)

func (a *app) filters() live.Filters { return live.Open(a.controller()) }

func (a *app) statusCommand() *cobra.Command {
	var asJSON bool
	var route string
	command := &cobra.Command{
		Use:   "status",
		Short: "Show the filters, and their counters by rule and route",
		Args:  operands(),
	}
	command.RunE = a.run(func([]string) error {
		if command.Flags().Changed("route") {
			return a.routeStatus(route, asJSON)
		}
		return a.status(asJSON)
	})
	command.Flags().StringVar(&route, "route", "", "show only the counters of the route `NAME`")
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

// routeStatus tells nothing of the host or of other routes, so that a customer may see it.
func (a *app) routeStatus(route string, asJSON bool) error {
	if route == "" { // as from a variable that is not set
		return usagef("--route is empty")
	}
	status, err := a.filters().StatusWithRoute(a.ctx, route)
	if a.printWarnings(status.Warnings); errors.As(err, &live.UnknownNameError{}) {
		return usageError{err}
	} else if err != nil {
		return err
	}
	counters := report{jsonVersion, status.RouteSummary(route)}
	if asJSON {
		return a.printJSON(counters)
	}
	a.printf("%s\n", counters)
	return nil
}

func (a *app) status(asJSON bool) error {
	status, err := a.filters().Status(a.ctx)
	if a.printWarnings(status.Warnings); err != nil {
		return err
	}
	known, err := a.knownUse()
	if err != nil {
		return err
	}
	counters := newReport(status.Reading)
	cookies := newCookieRow(status)
	if asJSON {
		return a.printJSON(struct {
			report
			Interfaces []live.Attachment `json:"interfaces"`
			Cookies    *cookieRow        `json:"cookies,omitempty"`
			Known      *knownUse         `json:"known,omitempty"`
			Feeds      []feedRow         `json:"feeds,omitempty"`
		}{counters, append([]live.Attachment{}, status.Attachments...), cookies, known, a.feedRows()})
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
		if at.Devices != nil {
			a.printf("%s is filtered on %s\n", escape.Line(at.Interface), listDevices(at.Devices, at.Hook))
		}
		remedy := "`baleen apply` or `baleen serve` loads the filter again"
		if at.Leftover {
			remedy = "the next change, or `baleen serve`, removes that one"
		}
		for _, fault := range at.Faults {
			a.printf("%s: %s\n", escape.Line(fault), remedy)
		}
	}
	a.printf("\n%s\n", counters)
	if cookies != nil {
		a.printf("%s\n", cookies)
	}
	if known != nil {
		a.printf("%s, and room for %d\n", known, known.Capacity)
	}
	for _, feed := range a.feedRows() {
		a.printf("%s\n", feed)
	}
	a.printGuardStatus(status.Attachments)
	waits, _ := a.controller().Waits() // the counters are worth having without them
	for _, wait := range waits {
		a.printf("%s: taken back in %s, unless `baleen confirm` follows\n", escape.Line(wait.Interface), wait.Left.Round(time.Second))
	}
	return nil
}

func (a *app) printGuardStatus(attachments []live.Attachment) {
	if !slices.ContainsFunc(attachments, func(at live.Attachment) bool { return at.Guarded }) {
		return
	}
	if !daemon.IsRunning(a.ctx, a.controller()) {
		a.printf("%s\n", noGuardRuns)
	}
	attacks, _ := a.controller().Folder().Attacks().Read() // `attacks` reports the error
	for _, at := range attacks {
		if at.End == nil {
			a.printf("%s\n", escape.Line(headline(at)))
		}
	}
}

const noGuardRuns = "the policy has a guard, which works only while `baleen serve` runs"

// cookieRow is the counts of cookies in status.
type cookieRow struct {
	Sent     uint64 `json:"sent"`
	Accepted uint64 `json:"accepted"`
	Refused  uint64 `json:"refused"`
}

// newCookieRow adds the hook's counts to the kernel's. It is nil if no policy has used cookies.
func newCookieRow(status live.Status) *cookieRow {
	if status.Cookies == nil {
		return nil
	}
	sent, refused := status.CookieCounts()
	return &cookieRow{sent, status.Cookies.Accepted, status.Cookies.Refused + refused}
}

func (r cookieRow) String() string {
	return fmt.Sprintf("SYN cookies: %d sent, %d accepted, %d refused", r.Sent, r.Accepted, r.Refused)
}
