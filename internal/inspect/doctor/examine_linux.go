package doctor

import (
	"context"
	"fmt"
	"slices"

	"github.com/baleen-xdp/baleen/internal/control"
	"github.com/baleen-xdp/baleen/internal/inspect/live"
	"github.com/baleen-xdp/baleen/internal/kernel/attachpoint"
	"github.com/baleen-xdp/baleen/internal/kernel/host"
	"github.com/baleen-xdp/baleen/internal/kernel/netdev"
)

type examination struct {
	Request
	stack  netdev.Stack
	status live.Status
	// needs are those of the policy, or of the most demanding one.
	needs attachpoint.Needs
	// ifNeeded is the level of what harms only some policies.
	ifNeeded Level
}

// Examine looks at the calling thread's namespace. Without privileges it cannot see the running filters.
func Examine(ctx context.Context, c *control.Controller, request Request) (report Report, err error) {
	e := examination{Request: request, needs: attachpoint.Needs{Replies: true, Sockets: true, Tags: true}, ifNeeded: Note}
	if request.Policy != nil {
		e.needs, e.ifNeeded = control.NeedsOf(request.Policy), Fault
	}
	if e.stack, err = netdev.Read(); err != nil {
		return report, err
	}
	report = Report{Kernel: host.Release(), Findings: kernel(c.PinDir), Interfaces: []Interface{}}
	if e.status, err = live.Open(c).Status(ctx); err != nil {
		report.Findings.add(Note, "filters", "", "the running filters cannot be seen: %v", err)
	}
	for _, w := range e.status.Warnings {
		report.Findings.add(Fault, "filters", "", "%s", w)
	}
	chosen, err := e.chosen()
	if err != nil {
		return report, err
	}
	for _, iface := range chosen {
		report.Interfaces = append(report.Interfaces, e.examine(iface))
	}
	sysctls, err := e.sysctls(chosen)
	report.Findings = append(report.Findings, sysctls...)
	return report, err
}

func (e examination) chosen() (devices []netdev.Device, err error) {
	if len(e.Interfaces) == 0 {
		return slices.DeleteFunc(slices.Clone(e.stack.Devices), func(d netdev.Device) bool {
			filtered := slices.ContainsFunc(e.status.Attachments, func(at live.Attachment) bool { return at.Index == d.Index })
			return !filtered && (!d.Ethernet || d.Loopback || d.Master != 0)
		}), nil
	}
	interfaces, err := host.List()
	if err != nil {
		return nil, err
	}
	for _, name := range e.Interfaces {
		named, _ := interfaces.Named(name)
		d, found := e.stack.ByIndex(named.Index)
		if !found {
			return nil, fmt.Errorf("there is no interface %q: `ip link` lists them", name)
		}
		if !slices.Contains(devices, d) {
			devices = append(devices, d)
		}
	}
	return devices, nil
}

func (f *Findings) add(level Level, topic, command, format string, args ...any) {
	*f = append(*f, Finding{level, topic, fmt.Sprintf(format, args...), command})
}

func (f *Findings) addObstacle(level Level, lead string, o netdev.Obstacle) {
	text := lead + o.Reason
	if o.Also != "" {
		text += ": " + o.Also
	}
	f.add(level, string(o.Cause), o.Command, "%s", text)
}
