package top

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/escape"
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

func TestView(t *testing.T) {
	b, labels := NewBoard(sample.Selection{}), []verdict.Label{normal, flood, {Rule: "idle", Verdict: verdict.Drop}}
	b.Update(second(0), verdict.Reading{Labels: labels, Tallies: []verdict.Tally{{Packets: 500, Bytes: 500}, {}, {}}})
	b.Update(second(2), verdict.Reading{Labels: labels, Tallies: []verdict.Tally{{Packets: 520, Bytes: 2500}, {Packets: 1000, Bytes: 60_000}, {}}})
	b.Take(from(netip.MustParseAddr("2001:db8::1"), 27015, flood, 4096))
	b.Take(from(netip.MustParseAddr("192.0.2.1"), 53, normal, 8))
	b.Update(second(4), verdict.Reading{Labels: labels, Tallies: []verdict.Tally{{Packets: 540, Bytes: 4500}, {Packets: 5000, Bytes: 300_000}, {}}})
	var got []string
	for _, line := range b.View(Screen{Width: 80, Title: "title"}) {
		got = append(got, strings.Join(strings.Fields(line), " "))
	}
	want := []string{
		"title 00:00:04", "", "passed 10 pkt/s 8.00k bit/s ██", "dropped 2.00k pkt/s 960k bit/s ▂█", "",
		"ROUTE RULE VERDICT PKT/S BIT/S PACKETS", "game udp/flood drop 2.00k 960k 5.00k ▂█", "- default pass 10 8.00k 540 ██", "",
		"SOURCE (SAMPLED) PKT/S DROPPED PORT PKT/S DROPPED", "2001:db8::1 1.02k 100% udp/27015 1.02k 100%", "192.0.2.1 2 0% udp/53 2 0%",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got\n%s", strings.Join(got, "\n"))
	}
}

func TestViewFitsAnyScreenAndStaysText(t *testing.T) {
	b, random := NewBoard(sample.Selection{}), testbed.Rand(t)
	var labels []verdict.Label
	for i := range 30 {
		labels = append(labels, verdict.Label{Route: strings.Repeat("鯨", i), Rule: fmt.Sprint("\x1b[2J\n\u202e", i), Verdict: verdict.WouldSynCookie})
	}
	tallies := make([]verdict.Tally, len(labels))
	for i := range 200 {
		tallies[random.IntN(len(tallies))].Add(verdict.Tally{Packets: random.Uint64N(1 << 50), Bytes: 1})
		b.Take(sample.Packet{Frame: testbed.Layers{}.UDP(uint16(i), nil)[:random.IntN(43)], Weight: 1})
		b.Update(second(i), verdict.Reading{Labels: labels, Tallies: tallies})
		screen := Screen{Width: 1 + i, Height: 1 + random.IntN(50), Title: "\a"}
		lines := b.View(screen)
		if len(lines) > screen.Height || slices.ContainsFunc(lines, func(line string) bool {
			return escape.Width(line) > screen.Width || strings.ContainsAny(line, "\x1b\n\a\u202e")
		}) {
			t.Fatalf("on %+v: %q", screen, lines)
		}
	}
}

func TestLateHeavySourceShowsAmongForgedOnes(t *testing.T) {
	b, heavy := NewBoard(sample.Selection{}), netip.MustParseAddr("192.0.2.1")
	b.Update(second(0), verdict.Reading{})
	for i := range 5 * maxKeys {
		if b.Take(from(netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)}), 1, flood, 1)); i > 2*maxKeys && i%100 == 0 {
			b.Take(from(heavy, 1, flood, 1))
		}
	}
	if b.Update(second(1), verdict.Reading{}); len(b.sources) > maxKeys || b.sources[0].name != heavy.String() {
		t.Errorf("%d sources, led by %+v", len(b.sources), b.sources[0])
	}
}

func TestSourcesInsidePPPoEAreShown(t *testing.T) {
	b, source := NewBoard(sample.Selection{}), netip.MustParseAddr("192.0.2.1")
	p := from(source, 53, normal, 1)
	p.Frame = slices.Concat(p.Frame[:12], []byte{0x88, 0x64, 0x11, 0, 0, 7, 0, byte(len(p.Frame) - 12), 0, 0x21}, p.Frame[14:])
	b.Update(second(0), verdict.Reading{})
	b.Take(p)
	if b.Update(second(1), verdict.Reading{}); len(b.sources) != 1 || b.sources[0].name != source.String() {
		t.Errorf("the sources are %+v", b.sources)
	}
}
