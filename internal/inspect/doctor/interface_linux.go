package doctor

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/baleen-xdp/baleen/internal/escape"
	"github.com/baleen-xdp/baleen/internal/inspect/live"
	"github.com/baleen-xdp/baleen/internal/kernel/attachpoint"
	"github.com/baleen-xdp/baleen/internal/kernel/netdev"
)

func (e examination) examine(iface netdev.Device) Interface {
	result := Interface{Name: iface.Name}
	for _, d := range append([]netdev.Device{iface}, e.stack.Below(iface)...) {
		result.Devices = append(result.Devices, Device{d.Name, string(d.Kind), e.stack.Card(d).Driver, d.MTU})
	}
	found := &result.Findings
	if !iface.Ethernet {
		found.add(Fault, "device", "", "its packets have no Ethernet header, so it cannot be filtered: filter the interface that carries its traffic")
		return result
	}
	e.runningFilter(found, iface)
	plan := e.plan(iface, e.Policy != nil)
	result.Hook = plan.Hook()
	place(found, iface, plan)
	refusals := 0
	for _, point := range plan.Points {
		if point.Hook == attachpoint.Native && e.driver(found, point.Device) {
			refusals++
		}
	}
	if refusals > 0 && (refusals == len(plan.Points) || !plan.Points[0].OrGeneric) {
		result.Hook = attachpoint.Generic
	}
	e.demands(found, iface, plan)
	return result
}

// xdpOn returns the interface whose filter a device runs at XDP, and that hook.
func (e examination) xdpOn(d netdev.Device) (owner string, hook attachpoint.Hook) {
	for _, at := range e.status.Attachments {
		if at.Devices == nil && at.Index == d.Index && at.Hook != attachpoint.TC {
			return at.Interface, at.Hook
		}
		for _, device := range at.Devices {
			if device.Name == d.Name && device.Hook != attachpoint.TC {
				return at.Interface, device.Hook
			}
		}
	}
	return "", ""
}

func (e examination) runningFilter(found *Findings, iface netdev.Device) {
	for _, at := range e.status.Attachments {
		if at.Index != iface.Index {
			continue
		}
		if !at.Leftover {
			found.add(OK, "filter", "", "it runs %s at %s", at.Policy, at.Hook)
		}
		for _, fault := range at.Faults {
			found.add(Fault, "filter", mend(at), "%s", fault)
		}
	}
	if owner, _ := e.xdpOn(iface); owner != "" && owner != iface.Name {
		found.add(Note, "filter", "", "it receives for %s, and runs its filter, so its own could only be at --hook %s", owner, attachpoint.TC)
	} else if owner == "" && iface.HasXDP {
		found.add(Note, string(attachpoint.Occupied), "", "it has an XDP program (id %d) that is none of the filters seen here: a filter needs --hook %s, or that program as its --next",
			iface.XDPProgram, attachpoint.TC)
	}
}

func mend(at live.Attachment) string {
	if at.Leftover {
		return "systemctl start baleen"
	}
	command := fmt.Sprintf("baleen apply %s -i %s", escape.Shell(at.Policy), escape.Shell(at.Interface))
	if at.Monitor {
		command += " --monitor"
	}
	return command
}

// plan is the one for an interface that has no filter yet.
func (e examination) plan(iface netdev.Device, withNeeds bool) attachpoint.Plan {
	request := attachpoint.Request{Interface: iface, Hook: attachpoint.Auto, Taken: func(d netdev.Device) bool {
		owner, _ := e.xdpOn(d)
		return d.HasXDP && owner != iface.Name
	}}
	if withNeeds {
		request.Needs = e.needs
	}
	plans, _ := attachpoint.Choose(e.stack, request) // Auto refuses nothing
	return plans[0]
}

func place(found *Findings, iface netdev.Device, plan attachpoint.Plan) {
	if o := plan.Obstacle; o != nil {
		level := Note
		if o.Command != "" {
			level = Fault
		}
		found.addObstacle(level, fmt.Sprintf("a new filter gets %s, which is slower than native XDP, because ", plan.Hook()), *o)
	}
	if plan.Lowered(iface) {
		var places []string
		for _, point := range plan.Points {
			places = append(places, fmt.Sprintf("%s (%s)", point.Device.Name, point.Hook))
		}
		found.add(OK, "stack", "", "a new filter is attached on %s", strings.Join(places, ", "))
		found.add(Note, "members", "systemctl enable --now baleen", "the filter follows changes among these devices only while `baleen serve` runs")
	}
	if iface.Kind == netdev.Bridge {
		found.add(Note, "bridge", "", "a filter on a bridge judges only what is for this host: to protect its guests too, filter the port that leads to the network")
	}
}

// driver reports whether the driver is expected to refuse.
func (e examination) driver(found *Findings, d netdev.Device) (refuses bool) {
	card := e.stack.Diagnose(d)
	known, isKnown := card.Known()
	name := fmt.Sprintf("the driver of %s, %s,", d.Name, cmp.Or(card.Driver, "which gives no name"))
	obstacles := card.Obstacles()
	for _, o := range obstacles {
		if o.Cause == netdev.NoXDP {
			found.add(Note, string(o.Cause), "", "%s has no native XDP, so a filter gets generic XDP, which is slower", name)
		} else {
			found.addObstacle(Fault, "", o)
		}
	}
	switch _, hook := e.xdpOn(d); {
	case obstacles != nil:
	case card.Native == netdev.Supported || hook == attachpoint.Native:
		found.add(OK, "driver", "", "%s has native XDP", name)
	case isKnown:
		found.add(OK, "driver", "", "%s is one with native XDP, though this kernel does not confirm it", name)
	default:
		found.add(Note, "driver", "", "%s does not say whether it has native XDP: `apply` tries it, and says why if it gets generic XDP", name)
	}
	if known.Resets != netdev.NoReset {
		found.add(Note, "reset", "", "%s restarts the card when a filter is attached or detached, which loses packets for a moment. A reload does not", name)
	}
	if card.HeaderSplit {
		found.add(Note, string(netdev.SplitHeaders), "", "%s splits headers from data, so the filter may need frags, which `apply` then gives it", d.Name)
	}
	if known.MaxMTU > 0 && d.MTU <= known.MaxMTU {
		first := "move that to --hook tc"
		if card.TakesFrags() {
			first = "apply with --frags"
		}
		found.add(Note, string(netdev.LargeMTU), "", "to raise the MTU of %s past %d under a filter, first %s", d.Name, known.MaxMTU, first)
	}
	return obstacles != nil
}

// demands finds what the policy, or with none the most demanding one, would lack at XDP.
func (e examination) demands(found *Findings, iface netdev.Device, plan attachpoint.Plan) {
	if e.Policy == nil {
		if demanding := e.plan(iface, true); demanding.Obstacle != nil && (plan.Obstacle == nil || *plan.Obstacle != *demanding.Obstacle) {
			found.addObstacle(Note, fmt.Sprintf("a policy with SYN cookies, challenges or `unsolicited` can get %s, because ", demanding.Hook()), *demanding.Obstacle)
		}
	}
	for _, trouble := range plan.Troubles {
		found.addObstacle(Note, "", trouble)
	}
	if e.needs.Tags && (e.Policy != nil || e.stack.CarriesVLANs(iface)) {
		for _, hidden := range attachpoint.HiddenFromPolicy(e.stack, iface, plan) {
			found.addObstacle(e.ifNeeded, "", hidden)
		}
	}
}
