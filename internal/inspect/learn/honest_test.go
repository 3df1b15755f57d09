package learn

import (
	"encoding/binary"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	wire "github.com/baleen-xdp/baleen/internal/packet"
)

func withTTL(frame []byte, ttl byte) []byte {
	frame[14+wire.IPv4TTLAt] = ttl
	return frame
}

// players returns the traffic of a few sources, each with a TTL of its own.
func (w world) players(count int, payload maker) maker {
	var makers []maker
	for range count {
		from, ttl := w.anyone(), byte(40+w.IntN(80))
		makers = append(makers, func() []byte { return withTTL(from.UDP(gamePort, payload()), ttl) })
	}
	return w.oneOf(makers...)
}

func (w world) move() []byte { return append([]byte("GAM\x01"), w.bytes(40, 90)...) }

func wantNoRule(t *testing.T, text string, notes ...string) {
	t.Helper()
	if strings.Contains(text, "name: flood") || slices.ContainsFunc(notes, func(note string) bool { return !strings.Contains(text, note) }) {
		t.Errorf("wanted no rule, and %q:\n%s", notes, text)
	}
}

func TestNoRuleRestsOnTheFewSourcesSeen(t *testing.T) {
	w := world{testbed.Rand(t)}
	for _, count := range []int{1, 3, 8, 25} {
		normal := w.players(count, w.move)
		wantNoRule(t, floods(t, w, normal, normal, w.players(5000, w.move)), "imitates real clients", "not known")
	}
}

func TestAForgeableRuleNeedsManySources(t *testing.T) {
	w := world{testbed.Rand(t)}
	flood := func() []byte { return withTTL(w.udp(w.move)(), 250) }
	for count, monitors := range map[int]bool{12: true, 400: false} {
		normal := w.players(count, w.move)
		text := floods(t, w, normal, normal, flood)
		if wantSeparated(t, enforced(text), normal, flood); strings.Contains(text, "monitor: true") != monitors || !strings.Contains(text, "that the search never saw") {
			t.Errorf("with %d sources, monitoring is wanted: %t", count, monitors)
		}
	}
}

func TestSYNsLikeRealOnesGetCookies(t *testing.T) {
	w := world{testbed.Rand(t)}
	syn := func() []byte { return w.anyone().TCP(443, wire.SYN, nil) }
	text := floods(t, w, syn, syn, syn)
	if wantNoRule(t, text, "action: syncookie", "std/tcp"); dropShare(t, text, syn) > 0 {
		t.Error(text)
	}
}

func TestNoRuleRestsOnTheHighBytesOfACounter(t *testing.T) {
	w := world{testbed.Rand(t)}
	message := func(sequence uint32) []byte {
		return slices.Concat(binary.LittleEndian.AppendUint32(nil, sequence), binary.LittleEndian.AppendUint32(nil, sequence), w.bytes(40, 40))
	}
	var makers []maker
	for range 30 {
		from, sent := w.anyone(), uint32(0)
		makers = append(makers, func() []byte { sent++; return from.UDP(gamePort, message(sent)) })
	}
	query := w.udp(func() []byte { return []byte("\xff\xff\xff\xffTSource Engine Query\x00") })
	normal := w.oneOf(append(makers, query)...)
	forged := w.udp(func() []byte { return message(w.Uint32N(1 << 16)) })
	text := floods(t, w, normal, normal, forged)
	if dropShare(t, enforced(strings.Split(text, "- name: limit")[0]), forged) > 0 {
		t.Error(text)
	}
}

func TestRandomSubdomains(t *testing.T) {
	w := world{testbed.Rand(t)}
	ask := func(name func() string) maker {
		return func() []byte {
			query := append(w.bytes(2, 2), "\x01\x00\x00\x01\x00\x00\x00\x00\x00\x00"...)
			for label := range strings.SplitSeq(name()+".", ".") {
				query = append(append(query, byte(len(label))), label...)
			}
			return w.anyone().UDP(53, append(query, 0, 1, 0, 1))
		}
	}
	pick := func(names ...string) string { return names[w.IntN(len(names))] }
	label := func() string { return string(w.text("abcdefghijklmnopqrstuvwxyz", 5, 16)) }
	normal := ask(func() string {
		return pick("", "www.", "MAIL.", "_sip._tcp.") + pick("one.test", "two.test", "other.test")
	})
	flood := ask(func() string { return label() + pick(".one.test", ".www.one.test", "."+label()+".two.test") })
	text := floods(t, w, normal, normal, flood)
	wantSeparated(t, text, w.oneOf(normal, ask(func() string { return pick("_tcp.one.test", "new.other.test") })), flood)
	if strings.Count(text, "action:") != 1 || !strings.Contains(text, "dns name") {
		t.Error("wanted one rule, by name")
	}
	wantNoRule(t, floods(t, w, flood, flood, flood), "std/dns")
}

func cutSample(length int, next maker) *Sample {
	s := NewSample(policy.Tunnels{})
	for i := range 3000 {
		frame := next()
		missing := max(len(frame)-length, 0)
		clear(frame[len(frame)-missing:])
		s.Add(frame, missing, time.Unix(int64(i), 0))
	}
	return s
}

func TestNoRuleRestsOnBytesPastACut(t *testing.T) {
	w := world{testbed.Rand(t)}
	const whole = 1500
	normal := w.udp(func() []byte { return slices.Concat([]byte("GAME"), w.bytes(70, 70), []byte("trailer")) })
	marked := w.udp(func() []byte { return slices.Concat([]byte("GAME"), w.bytes(4, 4), []byte("FLOODER"), w.bytes(66, 66)) })
	learned := func(normal, attack *Sample) string {
		result, err := Floods(normal, attack)
		if err != nil {
			t.Fatal(err)
		}
		return result.Policy()
	}
	for _, lengths := range [][2]int{{96, whole}, {whole, 96}, {68, 96}} {
		wantNoRule(t, learned(cutSample(lengths[0], normal), cutSample(lengths[1], normal)), "only the first")
		wantSeparated(t, learned(cutSample(lengths[0], normal), cutSample(lengths[1], marked)), normal, marked)
	}
	if result, err := Allowlists(cutSample(96, normal)); err != nil || len(result.Allowlists) > 0 || !strings.Contains(result.Policy(), "only the first 96") {
		t.Errorf("an allowlist from cut packets: %+v, %v", result, err)
	}
	if _, err := Floods(cutSample(34, normal), cutSample(whole, marked)); err == nil {
		t.Error("a capture without ports was taken")
	}
}

func TestAnAllowlistFromTwoClientsOnlyMonitors(t *testing.T) {
	w := world{testbed.Rand(t)}
	noise := w.udp(func() []byte { return w.bytes(10, 300) })
	text := allowlists(t, w.players(2, w.move))
	if dropShare(t, text, noise) > 0 || dropShare(t, strings.ReplaceAll(text, ", monitor: true", ""), noise) < 0.99 {
		t.Error(text)
	}
}
