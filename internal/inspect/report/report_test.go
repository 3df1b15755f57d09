package report

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/baleen-xdp/baleen/internal/added"
	"github.com/baleen-xdp/baleen/internal/capture"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/guard/attack"
	"github.com/baleen-xdp/baleen/internal/inspect/intake"
	"github.com/baleen-xdp/baleen/internal/inspect/replay"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

func judged(number int64, frame []byte, v verdict.Verdict) replay.Judged {
	return replay.Judged{Packet: &intake.Packet{Number: number, Captured: &capture.Packet{}, Frame: &capture.Frame{Data: frame}, Weight: 1}, Verdict: v}
}

func TestAnyCaptureGivesASmallPage(t *testing.T) {
	const packets = 30_000
	for _, pause := range []time.Duration{0, time.Microsecond, time.Second, 24 * time.Hour, 1 << 59} {
		r := New(&policy.Policy{})
		var now, bytes uint64
		for i := range packets {
			frame := testbed.Layers{Src: netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)})}.UDP(uint16(i), make([]byte, i%200))
			r.Add(judged(int64(i+1), frame, verdict.Drop), now)
			now, bytes = now+uint64(pause), bytes+uint64(len(frame))
		}
		var page strings.Builder
		err := r.Write(&page, About{
			Counters: verdict.Reading{Labels: []verdict.Label{{Rule: "all", Verdict: verdict.Drop}}, Tallies: []verdict.Tally{{Packets: packets}}},
		})
		text := page.String()
		if err != nil || len(text) > 100<<10 || len(r.slots) > maxSlots || strings.Contains(text, "NaN") || strings.Contains(text, "Inf") {
			t.Fatalf("pauses of %v: %d bytes, %d slots, %v", pause, len(text), len(r.slots), err)
		}
		for _, want := range []string{"<b>30,000</b> dropped", grouped(bytes) + " bytes", "none stands out", "Packet 16384: udp 10.0.63.255:40000"} {
			if !strings.Contains(text, want) {
				t.Errorf("pauses of %v: the page lacks %q", pause, want)
			}
		}
	}
}

func TestTimeline(t *testing.T) {
	r := New(&policy.Policy{})
	for second := range 100 {
		r.Add(judged(1, testbed.Layers{}.UDP(1, nil), verdict.Pass), uint64(second)*uint64(time.Second))
	}
	at := func(seconds time.Duration) time.Time { return r.start.Add(seconds * time.Second) }
	const hostile = "<script>\u202e"
	first := attack.Rule{Name: "g1", Terms: added.Terms{Match: "udp", Action: added.Drop}, Why: "It is junk.", Start: at(10), Expires: at(30), Lapsed: true}
	first.Packets = 1234
	ended := attack.Attack{
		Kind: "UDP flood", Target: attack.Target{Prefix: netip.MustParsePrefix("192.0.2.0/24")}, Start: at(10), End: new(at(30)),
		Peak: attack.Rate{Packets: 9000, Bits: 2.5e6}, Rules: []attack.Rule{first},
	}
	lasting := attack.Attack{
		Kind: hostile, Target: attack.Target{Protocol: hostile, Route: hostile}, Start: at(50), Monitor: true,
		Rules: []attack.Rule{{Name: hostile, Terms: added.Terms{Match: hostile, Limit: hostile, Action: added.Drop}, Why: hostile, Start: at(60), Expires: at(400)}},
	}
	for _, c := range []struct {
		attacks      []attack.Attack
		shows, hides []string
	}{
		{nil, nil, []string{"Attacks", "shaded"}},
		{[]attack.Attack{}, []string{"The guard found no attack."}, []string{"shaded"}},
		{[]attack.Attack{ended, lasting}, []string{
			`shade" x="90" width="180"`, `shade" x="450" width="450"`, `onset" x1="540"`, `<rect x="540" y="48" width="360"`,
			"1. UDP flood against 192.0.2.0/24", "From 10s to 30s. Its peak was 9,000 packets and 2.5Mbit", "It is junk.", "1,234 packets",
			"From 50s until the capture ends", "Would have stopped", `<code>&lt;script&gt;\u202e</code>`,
		}, []string{"<script", "\u202e", "Zgotmpl"}},
		{append(slices.Repeat([]attack.Attack{lasting}, maxAttacks), ended), []string{"1. UDP flood", "Not shown: 1 with lower peaks"}, nil},
	} {
		var page strings.Builder
		if err := r.Write(&page, About{Attacks: c.attacks}); err != nil {
			t.Fatal(err)
		}
		for _, text := range slices.Concat(c.shows, c.hides) {
			if got := strings.Contains(page.String(), text); got != slices.Contains(c.shows, text) {
				t.Errorf("with %d attacks, whether the page has %q: %v", len(c.attacks), text, got)
			}
		}
	}
}

func TestChartShowsRates(t *testing.T) {
	r, frame := New(&policy.Policy{}), testbed.Layers{}.UDP(1, nil)
	for tick := range 100 * 50 { // 50 a second for 100 s, dropped from the 60th on
		v := map[bool]verdict.Verdict{true: verdict.Pass, false: verdict.Drop}[tick < 60*50]
		r.Add(judged(1, frame, v), uint64(tick)*uint64(time.Second/50))
	}
	c := r.chart("", 1, func(s slot) split { return s.packets })
	if len(c.Columns) != 100 || c.Columns[59].Tip != "at 59s, 50 passed" || c.Columns[60].Tip != "at 1m0s, 50 dropped" {
		t.Fatalf("%+v", c.Columns)
	}
	if top, b := c.Y[len(c.Y)-1], c.Columns[60].Blocks[0]; top != (tick{0, "60"}) || b.X != 0.6*plotWidth || b.Height != rounded(plotHeight*50.0/60) {
		t.Errorf("axis up to %+v, block %+v", top, b)
	}
}
