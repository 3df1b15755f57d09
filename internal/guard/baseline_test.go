package guard

import (
	"encoding/binary"
	"encoding/json"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/baleen-xdp/baleen/internal/added"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/service/watch"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// A bench is a guard whose rules stop nothing.
type bench struct {
	*testing.T
	*Guard
	now   time.Time
	rules added.Rules
}

func (b *bench) Put(rules added.Rules, _ added.Lists) (time.Time, error) {
	b.rules = rules
	return b.now, nil
}

func (b *bench) Renew(added.Rules) error { return nil }

func (b *bench) Tallies() (map[string]verdict.Tally, error) { return nil, nil }

func newBench(t *testing.T, baseline *Baseline, now time.Time, above float64) *bench {
	b := &bench{T: t, now: now}
	var err error
	if b.Guard, err = New(Config{Ground: policy.Ground{Guard: &policy.Guard{Above: above, Hold: time.Minute}}}, baseline, b, now); err != nil {
		t.Fatal(err)
	}
	return b
}

// run gives it so many frames at each tick.
func (b *bench) run(length time.Duration, each int, frame func(n int) []byte) {
	for n, until := 0, b.now.Add(length); b.now.Before(until); {
		for range each {
			n, b.now = n+1, b.now.Add(watch.Tick/time.Duration(each))
			b.Observe(watch.Sample{Frame: frame(n), Weight: 1}, b.now)
		}
		if _, err := b.Step(b.Context(), b.now); err != nil {
			b.Fatal(err)
		}
	}
}

func numbered(n int) netip.Addr {
	return netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, 20<<24+uint32(n))))
}

func TestARestartKeepsTheBaseline(t *testing.T) {
	players := func(n int) []byte {
		return testbed.Layers{Src: numbered(n % 20)}.UDP(7, []byte{1, byte(n), byte(n * 7)})
	}
	b := newBench(t, NewBaseline(), time.Now(), 1000)
	b.run(20*time.Second, 30, players)
	data, err := json.Marshal(b.baseline.Snapshot(b.now))
	if err != nil {
		t.Fatal(err)
	}
	later := b.now.Add(30 * 24 * time.Hour)
	restored, err := DecodeBaseline(data, later)
	if err != nil {
		t.Fatal(err)
	}
	b = newBench(t, restored, later, 1000)
	b.run(time.Second, 300, func(n int) []byte {
		return testbed.Layers{Src: numbered(100 + n)}.UDP(7, []byte("the same junk each time"))
	})
	if len(b.rules) == 0 || !strings.Contains(b.rules[0].Match, "same junk") || len(restored.regulars.of(netip.MustParsePrefix("0.0.0.0/0"), later)) != 20 {
		t.Errorf("in its first second the guard has made the rules %+v", b.rules)
	}
	for damaged, want := range map[string]string{`{"format": 2, "lanes": 1}`: "format 2", string(data[:len(data)/2]): "damaged", `{}`: "not a baseline"} {
		if _, err := DecodeBaseline([]byte(damaged), later); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.30s gives %v", damaged, err)
		}
	}
}

// Each source sends twice, to a service of its own, and nothing is over `above`.
func TestMemoryIsBoundedWhateverIsSent(t *testing.T) {
	testbed.Slow(t)
	b := newBench(t, NewBaseline(), time.Now(), 1e9)
	b.run(130*time.Second, 300, func(n int) []byte {
		n = n/7000*3500 + n%3500
		return testbed.Layers{Src: numbered(n), Dst: numbered(n << 8)}.UDP(uint16(n), make([]byte, 400))
	})
	base := b.baseline
	if len(base.levels) > maxLevels || len(base.regulars.stays) > maxRegulars || len(base.regulars.met) > maxMet ||
		base.examples.bytes > maxExampleBytes || len(base.examples.lanes) > maxExamples || len(b.window) > windowSamples {
		t.Errorf("it has %d levels, %d regulars, and %d bytes in %d lanes", len(base.levels), len(base.regulars.stays), base.examples.bytes, len(base.examples.lanes))
	}
	if len(base.levels) < maxLevels/2 || len(base.regulars.stays) < maxRegulars/2 {
		t.Errorf("%d levels and %d regulars are too few to show a bound", len(base.levels), len(base.regulars.stays))
	}
}
