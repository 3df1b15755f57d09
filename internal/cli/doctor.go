package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/baleen-xdp/baleen/internal/control"
	"github.com/baleen-xdp/baleen/internal/escape"
	"github.com/baleen-xdp/baleen/internal/inspect/doctor"
)

func (a *app) doctorCommand() *cobra.Command {
	var request doctor.Request
	var asJSON bool
	command := &cobra.Command{
		Use:   "doctor [-i IFACE] [POLICY]",
		Short: "Tell what this kernel, its drivers and its settings mean for a filter",
		Long:  "Tell what this kernel, its drivers and its settings mean for a filter, and how to mend each fault.\nIt changes nothing.",
		Args:  cobra.MaximumNArgs(1),
		RunE:  a.run(func(args []string) error { return a.doctor(request, args, asJSON) }),
	}
	command.Flags().StringSliceVarP(&request.Interfaces, "interface", "i", nil, "examine only `IFACE`; repeat it, or use commas, for several")
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

func (a *app) doctor(request doctor.Request, args []string, asJSON bool) (err error) {
	if len(args) > 0 {
		if request.Policy, err = a.loadPolicy(args[0]); err != nil {
			return err
		}
		_, warnings, err := control.Check(a.ctx, request.Policy)
		if a.printWarnings(warnings); err != nil {
			return err
		}
	}
	report, err := doctor.Examine(a.ctx, a.controller(), request)
	if err != nil {
		return err
	}
	if asJSON {
		return a.printJSON(struct {
			Version int `json:"version"`
			Faults  int `json:"faults"`
			doctor.Report
		}{1, report.Faults(), report})
	}
	a.printFindings("host", report.Findings)
	for _, iface := range report.Interfaces {
		a.printFindings(describeStack(iface.Devices), iface.Findings)
	}
	a.printf("%s\n", counted(report.Faults(), "fault"))
	return nil
}

func describeStack(devices []doctor.Device) string {
	var lowers []string
	for _, d := range devices[1:] {
		lowers = append(lowers, d.String())
	}
	if lowers == nil {
		return devices[0].String()
	}
	return devices[0].String() + " over " + strings.Join(lowers, ", ")
}

func (a *app) printFindings(heading string, findings doctor.Findings) {
	a.printf("%s\n", escape.Line(heading))
	for _, f := range findings {
		a.printf("  %-5s  %s\n", f.Level, escape.Line(f.Text))
		if f.Command != "" {
			a.printf("         $ %s\n", escape.Line(f.Command))
		}
	}
	a.printf("\n")
}
