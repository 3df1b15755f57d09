package top

import (
	"cmp"
	"slices"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/baleen-xdp/baleen/internal/added"
	"github.com/baleen-xdp/baleen/internal/guard/attack"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// attackLines lists the attacks that go on, the newest first, and then the one that ended last.
func (b *Board) attackLines(f focus, rows, width int) []line {
	var lasting, ended []attack.Attack
	for _, a := range slices.Backward(b.state.Attacks) {
		switch {
		case f.route != "" && a.Target.Route != f.route, !f.admits(a.Kind, a.Target.String(), a.Target.Route):
		case a.End == nil:
			lasting = append(lasting, a)
		default:
			ended = append(ended, a)
		}
	}
	if len(ended) > 0 && len(lasting) < rows {
		lasting = append(lasting, slices.MaxFunc(ended, func(x, y attack.Attack) int { return x.End.Compare(*y.End) }))
	}
	t := table{headings: []string{"ATTACK", "TARGET", "STATE", "PEAK PKT/S", "STOPPED", "ROUTE"}, numbers: []int{3, 4}}
	for _, a := range lasting {
		state, style := "for "+roughly(b.state.Time.Sub(a.Start)), red
		if a.End != nil {
			state, style = "ended "+roughly(b.state.Time.Sub(*a.End))+" ago", faint
		} else if a.Monitor {
			state, style = "monitored "+state, yellow
		}
		stopped := short(float64(b.stopped(a)))
		if a.Monitor {
			stopped = "-"
		}
		t.add(style, a.Kind, a.Target.String(), state, short(float64(a.Peak.Packets)), stopped, cmp.Or(a.Target.Route, "-"))
	}
	lines := t.lines(rows, width)
	if err := b.state.AttacksError; err != nil {
		lines = append(lines, line{left("cannot read attacks: "+err.Error(), width, yellow)})
	}
	return lines
}

// stopped prefers the counters of an attack's rules to its record, which is some seconds behind.
func (b *Board) stopped(a attack.Attack) (packets uint64) {
	for _, rule := range a.Rules {
		for _, running := range b.state.Added {
			if running.Origin == added.Guard && running.Name == rule.Name {
				rule.Packets = max(rule.Packets, running.Packets)
			}
		}
		packets += rule.Packets
	}
	return packets
}

// addedLines lists the added rules, even those that have met no packet. They stand ahead of every route.
func (b *Board) addedLines(f focus, rows, width int) []line {
	type row struct {
		added.Rule
		stopped series
	}
	var rules []row
	for _, rule := range b.state.Added {
		if !f.admits(rule.Label(), rule.Deed(), rule.Match) {
			continue
		}
		stopped := series{Label: verdict.Label{Rule: rule.Label()}, total: rule.Packets}
		for _, v := range verdict.All {
			if s := b.rules[verdict.Label{Rule: rule.Label(), Verdict: v}]; s != nil && v.Enforced().Final() {
				stopped.now.add(s.now)
			}
		}
		rules = append(rules, row{rule.Rule, stopped})
	}
	slices.SortFunc(rules, func(x, y row) int { return f.compare(&x.stopped, &y.stopped) })
	t := table{headings: []string{"ADDED RULE", "ACTION", "LEFT", "PKT/S", "PACKETS", "MATCH"}, numbers: []int{2, 3, 4}}
	for _, r := range rules {
		var style ansi.Style
		if r.Monitor {
			style = yellow
		}
		t.add(style, r.Label(), r.Deed(), roughly(r.Expires.Sub(b.state.Time)), short(r.stopped.now.packets), short(float64(r.stopped.total)), r.Match)
	}
	return t.lines(rows, width)
}

// roughly writes a time in its largest unit, or in the one below while that is more telling.
func roughly(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d >= 2*day:
		return short(float64(d/day)) + "d"
	case d >= 2*time.Hour:
		return short(float64(d/time.Hour)) + "h"
	case d >= 2*time.Minute:
		return short(float64(d/time.Minute)) + "m"
	}
	return short(float64(max(d, 0)/time.Second)) + "s"
}
