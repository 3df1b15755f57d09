package compiler_test

import (
	"encoding/binary"
	"fmt"
	"math/big"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// A meter judges frames at a time that the test moves.
type meter struct {
	*testing.T
	labels []verdict.Label
	judge  *compiler.Judge
	now    time.Duration
}

func newMeter(t *testing.T, yaml string) *meter {
	t.Helper()
	p, err := policy.Parse(t.Context(), "policy.yaml", []byte("version: 1\n"+yaml), policy.Options{})
	if err != nil {
		t.Fatal(err)
	}
	program, err := compiler.Policy(t.Context(), p)
	if err != nil {
		t.Fatal(err)
	}
	return &meter{T: t, labels: program.Labels, judge: program.NewJudge()}
}

func oneDropRule(keys string) string { return "rules: [{name: r, action: drop, " + keys + "}]" }

// passed sends a frame many times at once.
func (m *meter) passed(frame []byte, times int) (passed int) {
	m.judge.SetTime(uint64(m.now))
	for range times {
		if m.labels[m.judge.Judge(frame).Counter()].Verdict == verdict.Pass {
			passed++
		}
	}
	return passed
}

func (m *meter) want(what string, frame []byte, times, want int) {
	m.Helper()
	if got := m.passed(frame, times); got != want {
		m.Errorf("%s: %d of %d pass, want %d", what, got, times, want)
	}
}

func between(source, destination string) []byte {
	return testbed.Layers{Src: netip.MustParseAddr(source), Dst: netip.MustParseAddr(destination)}.UDP(53, nil)
}

func from(source string) []byte {
	return testbed.Layers{Src: netip.MustParseAddr(source)}.UDP(53, nil)
}

const ip4SourceAt = 26

// flood sends from many sources in 10.0.0.0/8, each a few times. Baleen does not look at checksums.
func (m *meter) flood(first, sources, each int) (passed int) {
	frame := from("10.0.0.0")
	for i := range sources {
		binary.BigEndian.PutUint32(frame[ip4SourceAt:], uint32(10<<24+first+i))
		passed += m.passed(frame, each)
	}
	return passed
}

// exactBucket is the textbook one, in rational numbers.
type exactBucket struct {
	tokens *big.Rat
	last   time.Duration
}

func (b *exactBucket) fill(now time.Duration, perNanosecond, burst *big.Rat) {
	b.tokens.Add(b.tokens, new(big.Rat).Mul(perNanosecond, big.NewRat(int64(now-b.last), 1)))
	if b.last = now; b.tokens.Cmp(burst) > 0 {
		b.tokens.Set(burst)
	}
}

func TestLimitIsAnExactTokenBucket(t *testing.T) {
	sources := []string{"192.0.2.1", "192.0.2.2", "2001:db8::1"}
	isExact(t, func(limit string) string { return oneDropRule("limit: {per: src, " + limit + "}") },
		func(key int, payload []byte) []byte {
			return testbed.Layers{Src: netip.MustParseAddr(sources[key])}.UDP(53, payload)
		})
}

func TestLightBucketIsExactToo(t *testing.T) {
	isExact(t, func(limit string) string { return onManyRoutes("{name: r, action: drop, limit: {" + limit + "}}") },
		func(key int, payload []byte) []byte { return testbed.Layers{}.UDP(uint16(1000+key), payload) })
}

// isExact takes a policy with a limit, and the frames for three of its buckets.
func isExact(t *testing.T, policyWith func(limit string) string, frameFor func(key int, payload []byte) []byte) {
	rng := testbed.Rand(t)
	for _, c := range []struct {
		rate          string
		tokens, burst int64
		period        time.Duration
		// slack, in tokens, is for prices that are rounded down.
		slack float64
	}{
		{"1000/s", 1000, 100, time.Second, 0}, {"100/s", 100, 50, time.Second, 0}, {"6000/m", 6000, 1, time.Minute, 0}, {"10/h", 10, 3, time.Hour, 0},
		{"0.5/s", 1, 2, 2 * time.Second, 0}, {"7/s", 7, 20, time.Second, 1e-6}, {"30000000/s", 30e6, 300, time.Second, 0.02},
		{"10mbit/s", 10e6 / 8, 5000, time.Second, 0}, {"1gbit/s", 1e9 / 8, 200_000, time.Second, 0},
		{"64kbit/m", 8000, 1000, time.Minute, 0}, {"400gbit/s", 400e9 / 8, 30_000, time.Second, 50},
	} {
		m := newMeter(t, policyWith(fmt.Sprintf("rate: %s, burst: %d", c.rate, c.burst)))
		rate, burst, meanTokens := big.NewRat(c.tokens, int64(c.period)), big.NewRat(c.burst, 1), int64(1)
		inBits := strings.Contains(c.rate, "bit")
		if inBits {
			meanTokens = 750
		}
		buckets := map[int]*exactBucket{}
		m.now = time.Duration(rng.Int64N(int64(time.Hour)))
		for i := range 4000 {
			// The buckets take turns at being over the rate and under it.
			m.now += time.Duration(rng.Int64N(1 + int64(c.period)*meanTokens/c.tokens*int64(1+i/1000%2*4)/4))
			key := rng.IntN(3)
			frame, need := frameFor(key, make([]byte, rng.IntN(1400))), big.NewRat(1, 1)
			if inBits {
				need.SetInt64(int64(len(frame)))
			}
			if buckets[key] == nil {
				buckets[key] = &exactBucket{new(big.Rat).Set(burst), m.now}
			}
			bucket := buckets[key]
			bucket.fill(m.now, rate, burst)
			left := new(big.Rat).Sub(bucket.tokens, need)
			spare, _ := left.Float64()
			passes := m.passed(frame, 1) == 1
			if passes && spare < -c.slack || !passes && spare >= 0 {
				t.Fatalf("%s: packet %d would leave %v tokens, and passes: %v", c.rate, i, spare, passes)
			}
			if passes {
				bucket.tokens = left
			}
		}
	}
}

func TestLimitKeys(t *testing.T) {
	arp, otherARP := testbed.Layers{}.ARP(), testbed.Layers{Src: netip.MustParseAddr("10.0.0.1")}.ARP()
	for _, c := range []struct {
		keys          string
		first, second []byte
		share         bool
	}{
		{"per: rule", from("10.0.0.1"), from("2001:db8::1"), true},
		{"per: src", from("10.0.0.1"), from("10.0.0.2"), false},
		{"per: src", from("10.0.0.1"), testbed.Layers{Src: netip.MustParseAddr("10.0.0.1"), Tags: []testbed.Tag{{ID: 5}}}.TCP(1, 0, nil), true},
		{"per: src", from("2001:db8::1"), from("2001:db8::ffff:0:0:2"), true},
		{"per: src", from("2001:db8::1"), from("2001:db8:0:1::1"), false},
		{"per: src", from("32.1.13.184"), from("2001:db8::1"), false},
		{"per: src", arp, otherARP, true},
		{"per: src", arp, from("0.0.0.0"), false},
		{"per: src, prefix4: 23", from("10.0.0.1"), from("10.0.1.255"), true},
		{"per: src, prefix4: 23", from("10.0.0.1"), from("10.0.2.1"), false},
		{"per: src, prefix4: 0", from("10.0.0.1"), from("192.0.2.1"), true},
		{"per: src, prefix6: 47", from("2001:db8::1"), from("2001:db8:1::1"), true},
		{"per: src, prefix6: 128", from("2001:db8::1"), from("2001:db8::2"), false},
		{"per: dst", between("10.0.0.1", "10.0.0.9"), between("10.0.0.2", "10.0.0.9"), true},
		{"per: dst", between("2001:db8::1", "2001:db8::8"), between("2001:db8::1", "2001:db8::9"), false},
	} {
		m := newMeter(t, oneDropRule("limit: {rate: 1/s, "+c.keys+"}"))
		m.want(c.keys, c.first, 3, 1)
		if shared := m.passed(c.second, 1) == 0; shared != c.share {
			t.Errorf("%s: %x and %x share a bucket: %v", c.keys, c.first, c.second, shared)
		}
	}
}

func TestLimitIsKeptPerRouteUnlessShared(t *testing.T) {
	for shared, second := range map[bool]int{false: 2, true: 0} {
		m := newMeter(t, fmt.Sprintf(`routes: [{match: dst host 10.0.0.8, profile: p}, {match: dst host 10.0.0.9, profile: p}]
profiles: {p: {rules: [{name: r, action: drop, shared: %v, limit: {rate: 2/s}}]}}`, shared))
		m.want("the first route", between("10.0.0.1", "10.0.0.8"), 5, 2)
		m.want("the second route", between("10.0.0.1", "10.0.0.9"), 5, second)
	}
}

func TestCountAndMonitorTakeWhatExceeds(t *testing.T) {
	for _, action := range []string{"count", "drop, monitor: true", "drop, monitor: true, ban: {for: 1m}"} {
		m := newMeter(t, "malformed: continue\nrules: [{name: r, limit: {rate: 3/s, per: src}, action: "+action+"}]")
		m.want(action, from("10.0.0.1"), 10, 10)
		if got := m.judge.Tallies()[0].Packets; got != 7 {
			t.Errorf("%s counts %d", action, got)
		}
	}
}

func TestLimitOnAPatternSparesOtherTraffic(t *testing.T) {
	m := newMeter(t, oneDropRule("match: payload ~ /^query/, limit: {rate: 5/s, per: src}, ban: {for: 1m}"))
	m.want("queries", testbed.Layers{}.UDP(27015, []byte("query")), 50, 5)
	m.want("the game", testbed.Layers{}.UDP(27015, []byte("move")), 50, 50)
	m.want("SSH", testbed.Layers{}.TCP(22, testbed.ACK, nil), 50, 50)
}

func TestBans(t *testing.T) {
	for scope, others := range map[string]int{"match": 1, "source": 0} {
		m := newMeter(t, oneDropRule("match: udp, limit: {rate: 10/s, per: src, prefix4: 24}, ban: {for: 5s, scope: "+scope+"}"))
		m.want("the offence", from("10.0.0.1"), 11, 10)
		m.now = 5*time.Second - 1
		m.want("its network", from("10.0.0.2"), 100, 0)
		m.want("its other traffic", testbed.Layers{Src: netip.MustParseAddr("10.0.0.1")}.TCP(22, 0, nil), 1, others)
		m.want("another network", from("10.0.1.1"), 10, 10)
		m.now++
		m.want("after the ban, and the next offence", from("10.0.0.1"), 11, 10)
		m.now += 4 * time.Second
		m.want("the second ban", from("10.0.0.1"), 1, 0)
	}
	m := newMeter(t, oneDropRule("match: arp or port 23, ban: {for: 1h, scope: source}"))
	m.want("ARP", testbed.Layers{}.ARP(), 1, 0)
	m.want("its sender", testbed.Layers{}.UDP(53, nil), 1, 1)
	m.want("a trap", testbed.Layers{}.TCP(23, testbed.SYN, nil), 1, 0)
	m.want("the trapped", testbed.Layers{}.UDP(53, nil), 1, 0)
}

// The floods are several times the size of the tables, and time stands still, so that no slot falls free.
func TestForgedSourcesDisplaceOnlyEachOther(t *testing.T) {
	const sources = 700_000
	m := newMeter(t, `rules:
  - {name: all, match: udp port 1, action: drop, limit: {rate: 20/s}}
  - {name: fast, match: src net 192.0.2.0/24, action: drop, limit: {rate: 1000/s, burst: 20, per: src}}
  - {name: slow, match: src net 10.0.0.0/8, action: drop, limit: {rate: 1/h, burst: 5, per: src}}`)
	m.want("a heavy sender", from("192.0.2.1"), 30, 20)
	m.want("a rule's bucket", testbed.Layers{Src: netip.MustParseAddr("172.16.0.1")}.UDP(1, nil), 20, 20)
	if passed := m.flood(0, sources, 2); passed != 2*sources {
		t.Errorf("%d packets of quiet sources are dropped", 2*sources-passed)
	}
	m.want("the heavy sender, later", from("192.0.2.1"), 30, 0)
	m.want("the rule's bucket, later", testbed.Layers{}.UDP(1, nil), 30, 0)
	passed := 0
	for i := range 1000 {
		passed += m.passed(from("192.0.2.2"), 1)
		m.flood(sources+200*i, 200, 1)
	}
	if passed > 25 {
		t.Errorf("%d packets of a new heavy sender pass", passed)
	}
}

func TestLimitHoldsABotnet(t *testing.T) {
	const bots, warmUp, rounds = 40_000, 120, 5
	m := newMeter(t, oneDropRule("limit: {rate: 1/m, per: src}"))
	passed := 0
	for round := range warmUp + rounds {
		if m.now += time.Millisecond; round == warmUp {
			passed = 0
		}
		passed += m.flood(0, bots, 1)
	}
	if t.Logf("%d packets of %d pass", passed, bots*rounds); passed > bots*rounds/40 {
		t.Error("too many bots go unlimited")
	}
}

func TestForgedBansHurtNobodyElse(t *testing.T) {
	m := newMeter(t, oneDropRule("match: port 53, ban: {for: 1h, scope: source}"))
	other := func(source string) []byte { return testbed.Layers{Src: netip.MustParseAddr(source)}.UDP(80, nil) }
	m.want("an offence", from("192.0.2.1"), 1, 0)
	m.flood(0, 500_000, 1)
	m.want("the early ban", other("192.0.2.1"), 1, 0)
	m.want("a late offence", from("192.0.2.2"), 1, 0)
	m.want("the late ban", other("192.0.2.2"), 1, 0)
	for i := range 5000 {
		m.want("a bystander", other(fmt.Sprintf("172.16.%d.%d", i>>8, i&255)), 1, 1)
	}
}

func TestLimitsOutlastLongPauses(t *testing.T) {
	m := newMeter(t, oneDropRule("limit: {rate: 1/m, burst: 4, per: src}"))
	for _, pause := range []time.Duration{0, 1<<53 - 1, 1 << 53, 1<<54 - time.Second, 1 << 54, 1 << 59} {
		m.now += pause
		m.want(fmt.Sprint("after ", pause), from("10.0.0.1"), 10, 4)
	}
}
