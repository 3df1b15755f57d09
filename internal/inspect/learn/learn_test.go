package learn

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/inspect/intake"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

const gamePort = 27015

// A world makes traffic. Its makers return a new frame at each call.
type world struct{ *rand.Rand }

type maker func() []byte

func (w world) bytes(least, most int) []byte {
	b := make([]byte, least+w.IntN(most-least+1))
	for i := range b {
		b[i] = byte(w.Uint32())
	}
	return b
}

func (w world) text(alphabet string, least, most int) []byte {
	b := w.bytes(least, most)
	for i := range b {
		b[i] = alphabet[w.IntN(len(alphabet))]
	}
	return b
}

func (w world) anyone() testbed.Layers {
	return testbed.Layers{Src: netip.AddrFrom4([4]byte(append([]byte{10}, w.bytes(3, 3)...))), SrcPort: uint16(1024 + w.IntN(60000))}
}

func (w world) udp(payload maker) maker {
	return func() []byte { return w.anyone().UDP(gamePort, payload()) }
}

func (w world) oneOf(makers ...maker) maker {
	return func() []byte { return makers[w.IntN(len(makers))]() }
}

// game is a protocol with a magic number, three kinds of message, one of them text, and one more that is rare.
func (w world) game() maker {
	return w.udp(func() []byte {
		switch kind := w.IntN(200); {
		case kind == 0:
			return append([]byte("GAM\x07"), w.bytes(20, 40)...)
		case kind < 20:
			return fmt.Appendf(nil, "GAM\x09say %s", w.text("abc defgh", 3, 60))
		case kind < 50:
			return append([]byte("GAM\x02"), w.bytes(8, 8)...)
		}
		return append([]byte("GAM\x01"), w.bytes(12, 300)...)
	})
}

// sessions is a protocol with a session id, a clock and a counter. Each call brings other players, at a later hour.
func (w world) sessions(hour uint32) maker {
	type player struct {
		testbed.Layers
		id   []byte
		sent uint32
	}
	players, tick := make([]player, 8), uint32(0)
	for i := range players {
		players[i] = player{w.anyone(), w.bytes(4, 4), 100_000 * hour}
	}
	return func() []byte {
		p := &players[w.IntN(len(players))]
		p.sent, tick = p.sent+1, tick+1
		clock := binary.BigEndian.AppendUint32(nil, 1_700_000_000+1_000_000*hour+tick/4)
		return p.UDP(gamePort, slices.Concat([]byte("SES1"), p.id, clock, []byte{7}, binary.LittleEndian.AppendUint32(nil, p.sent), w.bytes(4, 40)))
	}
}

func sampleOf(count int, gap time.Duration, next maker) *Sample {
	s := NewSample(policy.Tunnels{})
	for i := range count {
		s.Add(next(), 0, time.Unix(1e9, 0).Add(time.Duration(i)*gap))
	}
	return s
}

func floods(t *testing.T, w world, normal, later, flood maker) string {
	t.Helper()
	result, err := Floods(sampleOf(4000, time.Millisecond, normal), sampleOf(4000, 50*time.Microsecond, w.oneOf(flood, flood, flood, later)))
	if err != nil {
		t.Fatal(err)
	}
	return result.Policy()
}

func enforced(text string) string { return strings.ReplaceAll(text, "monitor: true", "") }

func dropShare(t *testing.T, text string, next maker) float64 {
	t.Helper()
	p, err := policy.Parse(t.Context(), "learned", []byte(text), policy.Options{})
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	program, err := compiler.Policy(t.Context(), p)
	if err != nil {
		t.Fatal(err)
	}
	const count = 5000
	judge, dropped := program.NewJudge(), 0
	for range count {
		if program.Labels[judge.Judge(next()).Counter()].Verdict == verdict.Drop {
			dropped++
		}
	}
	return share(dropped, count)
}

func wantSeparated(t *testing.T, text string, normal, flood maker) {
	t.Helper()
	if caught, harmed := dropShare(t, text, flood), dropShare(t, text, normal); caught < 0.99 || harmed > maxHarm {
		t.Errorf("on fresh traffic it catches %.4f and harms %.4f", caught, harmed)
	}
	t.Log("\n" + text)
}

func (w world) floodKinds() map[string]maker {
	const hex = "0123456789abcdef"
	kinds := map[string]maker{
		"marker": w.udp(func() []byte { return slices.Concat(w.bytes(0, 200), []byte("\xde\xad\x07\x19\xbe"), w.bytes(0, 50)) }),
		"mixed case": w.udp(func() []byte {
			return slices.Concat(w.bytes(0, 30), w.text("sS", 1, 1), w.text("tT", 1, 1), []byte("ress"), w.text("eE", 1, 1), []byte("r"))
		}),
		"mimic": w.udp(func() []byte {
			return slices.Concat([]byte("GAM\x01"), w.bytes(5, 5), []byte{1, 2, 3}, w.bytes(8, 200))
		}),
		"ending": w.udp(func() []byte { return slices.Concat([]byte("GAM\x01"), w.bytes(12, 200), []byte{0xfe, 0xed, 0}) }),
		"template": w.udp(func() []byte {
			return fmt.Appendf(nil, "%s:%d;%s", w.text("ABCDEFGHIJKLMNOPQRSTUVWXYZ", 4, 9), w.IntN(1e5), w.text(hex, 8, 8))
		}),
		"class run": w.udp(func() []byte {
			return slices.Concat([]byte("GAM\x01"), w.bytes(0, 70), w.text("0123456789", 24, 24), w.bytes(0, 70))
		}),
		"short marker": w.udp(func() []byte {
			return slices.Concat([]byte("GAM\x01"), w.bytes(0, 40), []byte{0xb1, 0x65, 0x22}, w.bytes(9, 40))
		}),
		"small bytes": w.udp(func() []byte {
			return append([]byte("GAM\x01"), w.text("\x00\x01\x02\x03\x04\x05\x06\x07\x08\x0e\x0f", 12, 300)...)
		}),
		"marker with a gap": w.udp(func() []byte {
			return slices.Concat([]byte("GAM\x01"), w.bytes(4, 200), []byte{0x5a, 0x11}, w.bytes(3, 3), []byte{0xfe, 0x80}, w.bytes(4, 60))
		}),
		"deep": w.udp(func() []byte {
			return slices.Concat([]byte("GAM\x01"), w.bytes(100, 100), []byte{0x5a, 0x11}, w.bytes(0, 90))
		}),
		"near the end": w.udp(func() []byte {
			return slices.Concat([]byte("GAM\x01"), w.bytes(12, 200), []byte{0x5a, 0x11}, w.bytes(4, 4))
		}),
		"fill":        w.udp(func() []byte { return append([]byte("GAM\x01"), bytes.Repeat(w.bytes(1, 1), 12+w.IntN(200))...) }),
		"noise":       w.udp(func() []byte { return w.bytes(10, 300) }),
		"oversize":    w.udp(func() []byte { return append([]byte("GAM\x01"), w.bytes(1000, 1200)...) }),
		"another":     func() []byte { return w.anyone().UDP(4000, w.bytes(30, 30)) },
		"SYN and FIN": func() []byte { return w.anyone().TCP(80, 3, nil) },
	}
	var pool []maker
	for range 40 {
		payload := append([]byte("GAM\x01"), w.bytes(30, 90)...)
		pool = append(pool, func() []byte { return payload })
	}
	kinds["pool"] = w.udp(w.oneOf(pool...))
	kinds["several"] = w.oneOf(kinds["marker"], kinds["mimic"], kinds["mimic"], kinds["template"], kinds["SYN and FIN"])
	game := w.game()
	kinds["TTL"] = func() []byte { return withTTL(game(), byte(240+w.IntN(10))) }
	return kinds
}

func TestFloodsAmongPlayers(t *testing.T) {
	w := world{testbed.Rand(t)}
	kinds := w.floodKinds()
	for _, name := range slices.Sorted(maps.Keys(kinds)) {
		t.Run(name, func(t *testing.T) {
			text := floods(t, w, w.game(), w.game(), kinds[name])
			wantSeparated(t, text, w.game(), kinds[name])
			if strings.Contains(text, "Risk") != (name == "TTL" || name == "another") || strings.Count(text, "name: flood") > 4 {
				t.Error("it takes a risk without need or without saying so, or has too many rules")
			}
		})
	}
}

func TestFloodThatLiesAboutItsLength(t *testing.T) {
	w := world{testbed.Rand(t)}
	for _, order := range []binary.AppendByteOrder{binary.BigEndian, binary.LittleEndian} {
		message := func(claimed func(body []byte) int) maker {
			return w.udp(func() []byte {
				body := w.bytes(8, 700)
				return append(order.AppendUint16([]byte{3}, uint16(claimed(body))), body...)
			})
		}
		honest, lying := message(func(body []byte) int { return len(body) }), message(func([]byte) int { return 8 + w.IntN(693) })
		wantSeparated(t, floods(t, w, honest, honest, lying), honest, lying)
	}
}

func TestFloodsInRealTraffic(t *testing.T) {
	w := world{testbed.Rand(t)}
	paths, _ := filepath.Glob(testbed.Data(t, "captures") + "/*.pcap*")
	var frames [][]byte
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		// A few are of a link type that policies do not read.
		_ = intake.New(nil, policy.Tunnels{}).Read(bytes.NewReader(data), func(p *intake.Packet) error {
			frames = append(frames, slices.Clone(p.Frame.Data))
			return nil
		})
	}
	traffic := func() []byte { return frames[w.IntN(len(frames))] }
	kinds := w.floodKinds()
	kinds["DNS"] = func() []byte {
		return w.anyone().UDP(53, slices.Concat(w.bytes(2, 2), []byte("\x01\x00\x00\x01\x00\x00\x00\x00\x00\x00\x0c"),
			w.text("abcdefghijklmnopqrstuvwxyz", 12, 12), []byte("\x06victim\x04test\x00\x00\x01\x00\x01")))
	}
	kinds["HTTP"] = func() []byte {
		return w.anyone().TCP(80, 0x18, fmt.Appendf(nil, "GET /?%d HTTP/1.1\r\nHost: a.test\r\nCache-Control: no-cache\r\n\r\n", w.Uint32()))
	}
	kinds["ping"] = func() []byte { return w.anyone().ICMP(8, 0, w.bytes(1300, 1300)) }
	kinds["all"] = w.oneOf(kinds["DNS"], kinds["HTTP"], kinds["marker"])
	for _, name := range []string{"marker", "template", "SYN and FIN", "DNS", "HTTP", "ping", "all"} {
		t.Run(name, func(t *testing.T) {
			// The captures have too few packets of some services for a rule to be enforced.
			wantSeparated(t, enforced(floods(t, w, traffic, traffic, kinds[name])), traffic, kinds[name])
		})
	}
}

func TestARareMessageThatWasHeldBackNarrowsTheRule(t *testing.T) {
	testbed.Slow(t)
	w := world{testbed.Rand(t)}
	ping := func(size int) maker { return func() []byte { return w.anyone().ICMP(8, 0, w.bytes(size, size)) } }
	game := w.game()
	for _, at := range []int{50, 3900} { // the end is held back
		sent := 0
		normal := func() []byte {
			if sent++; sent == at || sent == at+1 {
				return ping(56)()
			}
			return game()
		}
		wantSeparated(t, enforced(floods(t, w, normal, game, ping(1300))), ping(56), ping(1300))
	}
}

func TestNewSessionsAreNoFlood(t *testing.T) {
	w := world{testbed.Rand(t)}
	flood := w.udp(func() []byte { return slices.Concat([]byte("SES1"), w.bytes(20, 20), []byte("boom!"), w.bytes(0, 9)) })
	later := w.sessions(1)
	text := floods(t, w, w.sessions(0), later, flood)
	wantSeparated(t, text, w.oneOf(later, w.sessions(2)), flood)
}

func TestInseparableFloodGetsALimit(t *testing.T) {
	w := world{testbed.Rand(t)}
	for name, text := range map[string]string{
		"game":     floods(t, w, w.game(), w.game(), w.game()),
		"sessions": floods(t, w, w.sessions(0), w.sessions(1), w.sessions(1)),
	} {
		if !strings.Contains(text, "Nothing in the packets separates") || !strings.Contains(text, "limit: {rate: ") || dropShare(t, text, w.game()) > 0 ||
			strings.Contains(text, "name: flood") {
			t.Errorf("%s:\n%s", name, text)
		}
	}
}

func TestAttackAloneOnlyMonitors(t *testing.T) {
	w := world{testbed.Rand(t)}
	flood := w.floodKinds()["marker"]
	result, err := Floods(nil, sampleOf(2000, time.Millisecond, flood))
	if err != nil {
		t.Fatal(err)
	}
	if text := result.Policy(); dropShare(t, text, flood) > 0 || dropShare(t, enforced(text), flood) < 0.99 {
		t.Error(text)
	}
}

func allowlists(t *testing.T, normal maker) string {
	t.Helper()
	result, err := Allowlists(sampleOf(4000, time.Millisecond, normal))
	if err != nil {
		t.Fatal(err)
	}
	return result.Policy()
}

func TestAllowlists(t *testing.T) {
	w := world{testbed.Rand(t)}
	noise := w.udp(func() []byte { return w.bytes(10, 300) })
	reply := func() []byte { return testbed.Layers{SrcPort: gamePort}.UDP(50000, w.bytes(50, 50)) }
	text := allowlists(t, w.oneOf(w.game(), w.game(), w.game(), reply))
	wantSeparated(t, text, w.game(), noise)
	if !strings.Contains(text, "seldom seen") || strings.Contains(text, "50000") || dropShare(t, text, w.udp(func() []byte { return []byte("GAM\x02 too long for it") })) < 1 {
		t.Error("it does not tell the kinds, or the service, apart")
	}

	text = allowlists(t, w.sessions(0))
	wantSeparated(t, text, w.sessions(300), noise)
	if !strings.Contains(text, string(sessionID)) || !strings.Contains(text, string(counter)) {
		t.Error("it does not name what it left open")
	}

	if text = allowlists(t, noise); !strings.Contains(text, "No allowlist") || dropShare(t, text, noise) > 0 {
		t.Errorf("for payloads with no form:\n%s", text)
	}
}

func TestLongCapturesGiveTheSameBoundedSample(t *testing.T) {
	learned := func() string {
		w := world{rand.New(rand.NewPCG(3, 4))}
		attack := sampleOf(60_000, time.Microsecond, w.floodKinds()["several"])
		if size := len(attack.all()); size > maxRuns*runLength {
			t.Errorf("the sample has %d packets", size)
		}
		result, err := Floods(sampleOf(2000, time.Millisecond, w.game()), attack)
		if err != nil {
			t.Fatal(err)
		}
		return result.Policy()
	}
	if first, second := learned(), learned(); first != second {
		t.Errorf("first\n%s\nthen\n%s", first, second)
	}
}

// Ranges on random bytes can fit a few dozen normal packets of the attack capture, and none of a short normal one.
func TestNoRuleIsMadeOfLuck(t *testing.T) {
	w := world{testbed.Rand(t)}
	players, flood := w.udp(func() []byte { return append([]byte("GAME"), w.bytes(60, 60)...) }), w.floodKinds()["marker"]
	for range 12 {
		result, err := Floods(sampleOf(600, time.Millisecond, players), sampleOf(1200, time.Millisecond, w.oneOf(flood, players)))
		if err != nil {
			t.Fatal(err)
		}
		if len(result.Rules) != 1 || len(result.Notes) > 0 {
			t.Fatal(result.Policy())
		}
	}
}
