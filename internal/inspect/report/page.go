package report

import (
	"cmp"
	_ "embed" // the template
	"fmt"
	"html/template"
	"io"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/baleen-xdp/baleen/internal/compiler/headers"
	"github.com/baleen-xdp/baleen/internal/escape"
	"github.com/baleen-xdp/baleen/internal/guard/attack"
	"github.com/baleen-xdp/baleen/internal/inspect/intake"
	"github.com/baleen-xdp/baleen/internal/packet"
	"github.com/baleen-xdp/baleen/internal/topk"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// How much the page lists.
const (
	maxRuleRows    = 200
	maxTopRows     = 10
	maxRulesInView = 20 // with their samples
)

//go:embed page.html
var pageText string

// About is what a report cannot tell from the packets.
type About struct {
	Policy   string
	Captures []string
	// Notes are the warnings and faults of the replay.
	Notes    []string
	Counters verdict.Reading
	Skipped  intake.Skipped
	// Attacks is nil unless the policy has a guard.
	Attacks []attack.Attack
}

type page struct {
	About
	Start, Duration, SlotWidth string
	Packets                    uint64
	// Traffic is 0 unless the packets are a sample, and stand for more.
	Traffic               uint64
	Totals                []total
	Charts                []chart
	Timeline              *timeline
	Rules                 []ruleRow
	IdleRules, OtherRules uint64
	Tables                []table
	Samples               []ruleRow
}

type total struct {
	Outcome        string
	Packets, Bytes uint64
	Traffic        verdict.Tally
}

type ruleRow struct {
	verdict.Counter
	Bar     []block
	Samples []sampleView
}

type sampleView struct{ Caption, Dump string }

type table struct {
	Title, Note string
	Rows        []row
}

type row struct {
	Name             string
	Packets, Dropped uint64
	Bar              []block
	split            split
}

// Write writes the page. It runs no script and requests nothing.
func (r *Report) Write(w io.Writer, about About) error {
	p := page{
		About: about, Start: r.start.UTC().Format("2006-01-02 15:04:05 MST"),
		Duration: r.elapsed.Round(time.Millisecond).String(), SlotWidth: r.slotWidth.Round(time.Millisecond).String(),
	}
	var traffic slot
	for _, s := range r.slots {
		traffic.packets.add(s.packets)
		traffic.bytes.add(s.bytes)
	}
	for o := range verdict.Undecided {
		if o != verdict.Answered || r.totals.packets[o] > 0 {
			p.Totals = append(p.Totals, total{o.String(), r.totals.packets[o], r.totals.bytes[o], verdict.Tally{Packets: traffic.packets[o], Bytes: traffic.bytes[o]}})
		}
	}
	p.Packets = r.totals.packets.total()
	if traffic != r.totals {
		p.Traffic = traffic.packets.total()
	}
	if p.Packets > 0 {
		p.Charts = []chart{
			r.chart("Packets a second", 1, func(s slot) split { return s.packets }),
			r.chart("Bits a second", 8, func(s slot) split { return s.bytes }),
		}
		if about.Attacks != nil {
			p.Timeline = r.timeline(about.Attacks)
		}
		p.Tables = []table{
			topTable("Top sources", r.sources, netip.Addr.String), topTable("Top destinations", r.destinations, netip.Addr.String),
			topTable("Top source ports", r.sourcePorts, port.String), topTable("Top destination ports", r.destinationPorts, port.String),
			r.sizeTable(),
		}
	}
	p.addRules(r.rules)
	layout, err := template.New("page").Funcs(template.FuncMap{"grouped": grouped, "percent": percent, "visible": escape.Line}).Parse(pageText)
	if err != nil {
		return err
	}
	return layout.Execute(w, p)
}

func (p port) String() string { return fmt.Sprint(packet.ProtocolName(p.protocol), " ", p.number) }

// addRules lists the rules that counted anything, the busiest first.
func (p *page) addRules(sampled map[int]*ruleSamples) {
	var busy []int
	for i, rule := range p.Counters.Rules() {
		if rule.Packets == 0 {
			p.IdleRules++
		} else {
			busy = append(busy, i)
		}
	}
	labels, tallies := p.Counters.Labels, p.Counters.Tallies
	slices.SortStableFunc(busy, func(a, b int) int { return cmp.Compare(tallies[b].Packets, tallies[a].Packets) })
	for _, i := range busy[:min(len(busy), maxRuleRows)] {
		rule := ruleRow{Counter: verdict.Counter{Label: labels[i], Tally: tallies[i]}}
		rule.Bar = bar(split{rule.Packets}, p.Packets)
		rule.Bar[0].Outcome = "counted"
		if rule.Verdict.Final() {
			rule.Bar[0].Outcome = rule.Verdict.Outcome().String()
		}
		if sampled[i] != nil && len(p.Samples) < maxRulesInView {
			for _, s := range sampled[i].samples {
				rule.Samples = append(rule.Samples, s.view())
			}
			p.Samples = append(p.Samples, rule)
		}
		p.Rules = append(p.Rules, rule)
	}
	p.OtherRules = uint64(len(busy) - len(p.Rules))
}

func (s sample) view() sampleView {
	var rows []string
	for at := 0; at < len(s.head); at += headers.DumpWidth {
		rows = append(rows, headers.DumpRow(s.head, at))
	}
	if len(s.head) < s.length {
		rows = append(rows, "  ...")
	}
	return sampleView{fmt.Sprintf("Packet %d: %s, %d-byte %s", s.number, s.ends, s.length, s.part), strings.Join(rows, "\n")}
}

func topTable[K comparable](title string, t *topk.Table[K, split], name func(K) string) table {
	tab := table{Title: title}
	for _, e := range t.Heaviest(maxTopRows) {
		tab.Rows = append(tab.Rows, row{Name: name(e.Key), split: e.Value})
	}
	switch {
	case t.MaxError() > 0 && tab.Rows == nil:
		tab.Note = fmt.Sprintf("Over %s were seen, and none stands out.", grouped(maxTopKeys))
	case t.MaxError() > 0:
		tab.Note = fmt.Sprintf("Over %s were seen, too many to count exactly. A count may be low by up to %s, and only larger ones are listed.",
			grouped(maxTopKeys), grouped(t.MaxError()))
	case t.Len() > len(tab.Rows):
		tab.Note = fmt.Sprintf("%s were seen.", grouped(uint64(t.Len())))
	case t.Len() == 0:
		tab.Note = "No packet has one."
	}
	return tab.withBars()
}

func (r *Report) sizeTable() table {
	tab, low := table{Title: "Frame sizes, in bytes"}, 0
	for class, packets := range r.sizes {
		next := 1 << (smallestClass + class)
		name := fmt.Sprintf("%d to %d", low, next-1)
		if class == sizeClasses-1 {
			name = fmt.Sprint(low, " and more")
		}
		tab.Rows, low = append(tab.Rows, row{Name: name, split: packets}), next
	}
	return tab.withBars()
}

func (t table) withBars() table {
	var largest uint64
	for _, r := range t.Rows {
		largest = max(largest, r.split.total())
	}
	for i, r := range t.Rows {
		t.Rows[i] = row{r.Name, r.split.total(), r.split[verdict.Dropped], bar(r.split, largest), r.split}
	}
	return t
}
