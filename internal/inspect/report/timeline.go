package report

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/baleen-xdp/baleen/internal/guard/attack"
)

// How much the timeline lists.
const (
	maxAttacks        = 50
	maxRulesPerAttack = 20
)

// Its measures, in the units of a chart.
const (
	laneHeight    = 16
	narrowestLane = 2
	axisHeight    = 25
)

// A timeline has a lane for each attack and for each of its rules, on the time axis of the charts.
type timeline struct {
	Attacks      []attackView
	Others       uint64
	X            []tick
	Axis, Height float64
}

type lane struct {
	Number      string
	X, Y, Width float64
	// Until is empty for what outlasts the capture.
	From, Until string
}

type attackView struct {
	attack.Attack
	lane
	PeakBits   string
	Rules      []attackRuleView
	OtherRules uint64
}

type attackRuleView struct {
	attack.Rule
	lane
}

func (r *Report) timeline(attacks []attack.Attack) *timeline {
	shown := slices.SortedStableFunc(slices.Values(attacks), func(a, b attack.Attack) int { return cmp.Compare(b.Peak.Packets, a.Peak.Packets) })
	shown = shown[:min(len(shown), maxAttacks)]
	slices.SortStableFunc(shown, func(a, b attack.Attack) int { return a.Start.Compare(b.Start) })

	t := &timeline{Others: uint64(len(attacks) - len(shown)), X: r.timeTicks()}
	nextLane := func(number string, start time.Time, end *time.Time) lane {
		l := r.lane(start, end)
		l.Number, l.Y, t.Axis = number, t.Axis, t.Axis+laneHeight
		return l
	}
	for i, a := range shown {
		view := attackView{Attack: a, lane: nextLane(fmt.Sprint(i+1), a.Start, a.End), PeakBits: metric(float64(a.Peak.Bits))}
		for j, rule := range a.Rules[:min(len(a.Rules), maxRulesPerAttack)] {
			var end *time.Time
			if rule.Lapsed {
				end = &rule.Expires
			}
			view.Rules = append(view.Rules, attackRuleView{rule, nextLane(fmt.Sprintf("%d.%d", i+1, j+1), rule.Start, end)})
		}
		view.OtherRules = uint64(len(a.Rules) - len(view.Rules))
		t.Attacks = append(t.Attacks, view)
	}
	t.Height = t.Axis + axisHeight
	return t
}

// lane places a span of the guard's clock, which starts at the time of the first packet.
func (r *Report) lane(start time.Time, end *time.Time) lane {
	place := func(t time.Time) (x float64, label string) {
		since := t.Sub(r.start)
		return plotWidth * min(max(since.Seconds()/r.plotted(), 0), 1), since.Round(100 * time.Millisecond).String()
	}
	left, from := place(start)
	right, until := float64(plotWidth), ""
	if end != nil {
		right, until = place(*end)
	}
	return lane{X: rounded(left), Width: rounded(max(right-left, narrowestLane)), From: from, Until: until}
}
