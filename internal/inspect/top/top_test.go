package top

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/baleen-xdp/baleen/internal/added"
	"github.com/baleen-xdp/baleen/internal/control"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/escape"
	"github.com/baleen-xdp/baleen/internal/guard/attack"
	"github.com/baleen-xdp/baleen/internal/inspect/live"
	"github.com/baleen-xdp/baleen/internal/service/sample"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

var (
	flood  = verdict.Label{Route: "game", Profile: "udp", Rule: "flood", Verdict: verdict.Drop}
	normal = verdict.Label{Rule: "default", Verdict: verdict.Pass}
)

func second(n int) time.Time { return time.Unix(int64(n), 0).UTC() }

func from(source netip.Addr, port uint16, label verdict.Label, weight uint64) sample.Packet {
	return sample.Packet{Label: label, Frame: testbed.Layers{Src: source}.UDP(port, nil), Weight: weight}
}

func at(seconds int, labels []verdict.Label, tallies ...verdict.Tally) State {
	return State{Time: second(seconds), Title: "title", Status: live.Status{Reading: verdict.Reading{Labels: labels, Tallies: tallies}}}
}

func tally(packets, bytes uint64) verdict.Tally { return verdict.Tally{Packets: packets, Bytes: bytes} }

// squeezed returns lines with no styles, and one space between words.
func squeezed(text string) (lines []string) {
	for line := range strings.Lines(ansi.Strip(text)) {
		lines = append(lines, strings.Join(strings.Fields(line), " "))
	}
	return lines
}

func TestText(t *testing.T) {
	b, labels := NewBoard(sample.Selection{}), []verdict.Label{normal, flood, {Rule: "idle", Verdict: verdict.Drop}}
	b.Update(at(0, labels, tally(500, 500), tally(0, 0), tally(0, 0)))
	b.Update(at(2, labels, tally(520, 2500), tally(1000, 60_000), tally(0, 0)))
	b.Take(from(netip.MustParseAddr("2001:db8::1"), 27015, flood, 4096))
	b.Take(from(netip.MustParseAddr("192.0.2.1"), 53, normal, 8))
	b.Update(at(4, labels, tally(540, 4500), tally(5000, 300_000), tally(0, 0)))
	got := squeezed(b.Text(80))
	want := []string{
		"title 00:00:04", "", "passed 10 pkt/s 8.00k bit/s ██", "dropped 2.00k pkt/s 960k bit/s ▂█", "",
		"ROUTE RULE VERDICT PKT/S BIT/S PACKETS", "game udp/flood drop 2.00k 960k 5.00k ▂█", "- default pass 10 8.00k 540 ██", "",
		"SOURCE (SAMPLED) PKT/S DROPPED PORT PKT/S DROPPED", "2001:db8::1 1.02k 100% udp/27015 1.02k 100%", "192.0.2.1 2 0% udp/53 2 0%",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got\n%s", strings.Join(got, "\n"))
	}
}

func TestAttacksAndAddedRules(t *testing.T) {
	b, target := NewBoard(sample.Selection{}), attack.Target{Prefix: netip.MustParsePrefix("192.0.2.7/32"), Protocol: "udp", Route: "game"}
	labels := []verdict.Label{{Rule: "guard/g1", Verdict: verdict.Drop}, {Rule: "guard/g1", Verdict: verdict.Count}}
	b.Update(at(599, nil))
	state := at(600, labels, tally(3000, 1), tally(50, 1))
	state.Added = []control.CountedRule{
		{Rule: added.Rule{Name: "idle", Origin: added.Operator, Terms: added.Terms{Match: "tcp", Action: added.Drop, Monitor: true}, Expires: second(4200)}},
		{Rule: added.Rule{Name: "g1", Origin: added.Guard, Terms: added.Terms{Match: "udp", Action: added.Drop}, Expires: second(608)}, Tally: tally(3000, 1)},
	}
	state.Attacks = []attack.Attack{
		{Kind: "long", Target: target, Start: second(1), End: new(second(300))},
		{Kind: "short", Target: target, Start: second(2), End: new(second(3))},
		{Kind: "UDP flood", Target: target, Start: second(590), Peak: attack.Rate{Packets: 5000}, Rules: []attack.Rule{{Tally: tally(500, 1)}, {Name: "g1", Tally: tally(2500, 1)}}},
	}
	state.AttacksError = errors.New("one is damaged")
	b.Update(state)
	want := []string{
		"ATTACK TARGET STATE PEAK PKT/S STOPPED ROUTE", "UDP flood 192.0.2.7 udp for 10s 5.00k 3.50k game", "long 192.0.2.7 udp ended 5m ago 0 0 game",
		"cannot read attacks: one is damaged", "",
		"ADDED RULE ACTION LEFT PKT/S PACKETS MATCH", "guard/g1 drop 8s 3.00k 3.00k udp", "added/idle would drop 60m 0 0 tcp",
	}
	if got := strings.Join(squeezed(b.Text(100)), "\n"); !strings.Contains(got, strings.Join(want, "\n")) {
		t.Errorf("got\n%s", got)
	}
}

func TestRatesOfARuleThatComesAndGoes(t *testing.T) {
	b, rule := NewBoard(sample.Selection{}), verdict.Label{Rule: "added/x", Verdict: verdict.Drop}
	for i, step := range []struct {
		what    string
		packets uint64 // 0 while the rule is absent
		rate    float64
	}{
		{"absent", 0, 0}, {"added", 1000, 1000}, {"lapsed", 0, 0}, {"renewed", 1010, 10},
		{"replaced", 500, 0}, {"counting on", 520, 20}, {"deleted", 0, 0}, {"added anew", 30, 30},
	} {
		state := at(i, []verdict.Label{flood}, tally(uint64(7*i), 1))
		if step.packets > 0 {
			state = at(i, []verdict.Label{rule, flood}, tally(step.packets, step.packets), state.Tallies[0])
		}
		b.Update(state)
		if s := b.rules[rule]; (s != nil) != (step.packets > 0) || s != nil && s.now.packets != step.rate {
			t.Errorf("%s: %+v", step.what, s)
		}
		if got := b.totals[total{outcome: verdict.Dropped}].now.packets; i > 0 && got != step.rate+7 {
			t.Errorf("%s: %v dropped in all", step.what, got)
		}
	}
}

func TestKeys(t *testing.T) {
	query, shared := verdict.Label{Route: "dns", Profile: "p", Rule: "query", Verdict: verdict.Pass}, verdict.SharedRulesLabel("web", "p", verdict.Drop)
	m := &model{board: NewBoard(sample.Selection{}), hasKeyboard: true, width: 80, height: 24}
	var n uint64
	update := func() {
		m.board.Take(from(netip.MustParseAddr("192.0.2.1"), 27015, flood, 1))
		m.board.Take(from(netip.MustParseAddr("192.0.2.2"), 53, query, 1))
		n++
		state := at(0, []verdict.Label{flood, query, normal, shared}, tally(40*n, 40*n), tally(30*n, 900*n), tally(9000+20*n, 20*n), tally(10*n, n))
		state.Time = time.Now().Add(time.Duration(n) * time.Second)
		m.Update(state)
	}
	update()
	special := map[rune]rune{'↓': tea.KeyDown, '⇲': tea.KeyEnd, '⏎': tea.KeyEnter, '⎋': tea.KeyEscape, '⌫': tea.KeyBackspace}
	for _, step := range []struct{ keys, shows, hides string }{
		{"", `> game udp/flood .*\ndns p/query .*\n- default .*\nweb \(shared or added\) (?s:.*)q quit / filter s sort`, "esc"},
		{"s", `sorted by bit/s(?s:.*)> dns `, "reversed"},
		{"s⏎", `> - default (?s:.*)Select a rule that has a route`, "route:"},
		{"sr", `sorted by name, reversed(?s:.*)> web `, "Select"},
		{"sr/Qux⌫e", `filter: Que(?s:.*)> dns (?s:.*)/Que enter keep`, "game|192"},
		{"⎋/2.2⏎", `no rule fits the filter(?s:.*)192.0.2.2 (?s:.*)esc clear`, "192.0.2.1"},
		{"⎋↓⏎", `route: dns (?s:.*)passed 30 pkt/s(?s:.*)> dns (?s:.*)192.0.2.2 .* udp/53 (?s:.*)esc back`, "game|dropped|192.0.2.1"},
		{"⎋", `\ngame (?s:.*)> dns (?s:.*)192.0.2.1`, "route:"},
		{"⇲↓⏎", `route: web (?s:.*)dropped 10 pkt/s`, "passed"},
	} {
		for _, r := range step.keys {
			key := tea.KeyPressMsg{Code: r, Text: string(r)}
			if code, ok := special[r]; ok {
				key = tea.KeyPressMsg{Code: code}
			}
			if _, command := m.Update(key); command != nil {
				t.Fatalf("%q quits", r)
			}
		}
		update()
		got := strings.Join(squeezed(m.View().Content), "\n")
		if !regexp.MustCompile(step.shows).MatchString(got) || regexp.MustCompile(step.hides).MatchString(got) {
			t.Fatalf("after %q, want %s and no %s in\n%s", step.keys, step.shows, step.hides, got)
		}
	}
}

func TestViewFitsAnyScreenAndStaysText(t *testing.T) {
	b, random := NewBoard(sample.Selection{}), testbed.Rand(t)
	const hostile = "\x1b[2J\n\u202e\a"
	var labels []verdict.Label
	for i := range 30 {
		labels = append(labels, verdict.Label{Route: strings.Repeat("鯨", i), Rule: fmt.Sprint(hostile, i), Verdict: verdict.WouldSynCookie})
	}
	styles := regexp.MustCompile("\x1b\\[[0-9;]*m")
	tallies := make([]verdict.Tally, len(labels))
	for i := range 200 {
		tallies[random.IntN(len(tallies))].Add(verdict.Tally{Packets: random.Uint64N(1 << 50), Bytes: 1})
		b.Take(sample.Packet{Frame: testbed.Layers{}.UDP(uint16(i), nil)[:random.IntN(43)], Weight: 1})
		state := at(i, labels, tallies...)
		state.Title, state.AttacksError = hostile, errors.New(hostile)
		for _, label := range labels[:random.IntN(8)] {
			state.Attacks = append(state.Attacks, attack.Attack{Kind: hostile, Target: attack.Target{Protocol: hostile, Route: label.Route}})
			state.Added = append(state.Added, control.CountedRule{Rule: added.Rule{Name: hostile, Terms: added.Terms{Match: hostile + label.Route}}})
		}
		b.Update(state)
		m := model{board: b, hasKeyboard: true, width: i, height: 1 + random.IntN(50), typing: i%4 == 0}
		if m.cursor = labels[random.IntN(len(labels))]; m.typing {
			m.filter = hostile
		}
		lines := strings.Split(styles.ReplaceAllString(m.View().Content, ""), "\n")
		if len(lines) != m.height || slices.ContainsFunc(lines, func(line string) bool {
			return escape.Width(line) > m.width || strings.ContainsAny(line, "\x1b\a\u202e")
		}) {
			t.Fatalf("on %d by %d: %q", m.width, m.height, lines)
		}
	}
}

func TestLateHeavySourceShowsAmongForgedOnes(t *testing.T) {
	b, heavy := NewBoard(sample.Selection{}), netip.MustParseAddr("192.0.2.1")
	b.Update(at(0, nil))
	for i := range 5 * maxKeys {
		if b.Take(from(netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)}), 1, flood, 1)); i > 2*maxKeys && i%100 == 0 {
			b.Take(from(heavy, 1, flood, 1))
		}
	}
	if b.Update(at(1, nil)); len(b.sources) > maxKeys || b.sources[0].name != heavy.String() {
		t.Errorf("%d sources, led by %+v", len(b.sources), b.sources[0])
	}
}

func TestSourcesInsidePPPoEAreShown(t *testing.T) {
	b, source := NewBoard(sample.Selection{}), netip.MustParseAddr("192.0.2.1")
	p := from(source, 53, normal, 1)
	p.Frame = slices.Concat(p.Frame[:12], []byte{0x88, 0x64, 0x11, 0, 0, 7, 0, byte(len(p.Frame) - 12), 0, 0x21}, p.Frame[14:])
	b.Update(at(0, nil))
	b.Take(p)
	if b.Update(at(1, nil)); len(b.sources) != 1 || b.sources[0].name != source.String() {
		t.Errorf("the sources are %+v", b.sources)
	}
}
