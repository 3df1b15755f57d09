package compiler_test

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cilium/ebpf"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/kernel/bpfsys"
	"github.com/baleen-xdp/baleen/internal/kernel/testrun"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/service/limit"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

func limitedSpec(tb testing.TB, yaml string, mode compiler.Mode) (*compiler.Program, *ebpf.CollectionSpec) {
	tb.Helper()
	testbed.NeedRoot(tb)
	p, err := policy.Parse(tb.Context(), "policy.yaml", []byte("version: 1\n"+yaml), policy.Options{})
	if err != nil {
		tb.Fatal(err)
	}
	program, err := compiler.Policy(tb.Context(), p)
	if err != nil {
		tb.Fatal(err)
	}
	spec, err := program.XDP(tb.Context(), mode)
	if err != nil {
		tb.Fatal(err)
	}
	return program, spec
}

func limitedTrial(t *testing.T, yaml string) (*compiler.Program, *testrun.Program) {
	t.Helper()
	program, spec := limitedSpec(t, yaml, compiler.Report)
	trial, err := testrun.Load(spec)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(trial.Close)
	return program, trial
}

// A model runs beside a trial, on a copy of the trial's state.
type model struct {
	*compiler.Judge
	trial  *testrun.Program
	stores map[string][]uint64
}

func newModel(program *compiler.Program, trial *testrun.Program) model {
	m := model{program.NewJudge(), trial, map[string][]uint64{}}
	m.ShareState(func(name string) []uint64 {
		m.stores[name] = slices.Clone(trial.Words(name))
		return m.stores[name]
	})
	return m
}

func (m model) agrees(t *testing.T, frame []byte, now uint64) {
	t.Helper()
	m.SetTime(now)
	m.trial.SetTime(now)
	got, err := m.trial.Run(frame)
	if want := m.Judge.Judge(frame); err != nil || verdict.Decision(got) != want {
		t.Fatalf("the packet at %d gives %#x (%v), want %#x: %.80x", now, got, err, want, frame)
	}
}

const statefulPolicy = `rules:
  - {name: trap, match: tcp dst port 23, action: drop, ban: {for: 300ms, scope: source}}
  - {name: bits, action: count, limit: {rate: 3mbit/s, burst: 1000}}
  - {name: watch, match: not udp, action: drop, monitor: true, limit: {rate: 7/s, per: dst, prefix6: 70}}
routes: [{match: ip, profile: p}, {profile: p}]
profiles:
  p:
    rules:
      - {name: nets, match: tcp, action: drop, shared: true, limit: {rate: 30/s, burst: 3, per: src, prefix4: 30, prefix6: 45}, ban: {for: 1s}}
      - {name: hosts, action: drop, limit: {rate: 90kbit/m, burst: 2000, per: src, prefix6: 128}}`

// crowd gives most slots of a store to unknown keys with a few hits, whose times end in the seconds around a given one.
func crowd(rng *rand.Rand, store []uint64, sets int, around, second uint64) {
	const header, slots = 16, 8
	for set := range slices.Chunk(store[header:header+sets*2*slots], 2*slots) {
		for slot := range slots {
			set[slot], set[slots+slot] = rng.Uint64()<<8+1+rng.Uint64N(4), around-second+rng.Uint64N(30*second)
		}
	}
}

func TestKernelKeepsLimitsAsTheModelDoes(t *testing.T) {
	rng := testbed.Rand(t)
	for _, crowded := range []bool{false, true} {
		program, trial := limitedTrial(t, statefulPolicy)
		now := uint64(1<<53 - 2*time.Second) // buckets start afresh at 2^53
		if crowded {
			crowd(rng, trial.Words(limit.BucketsMap.Name()), 1<<15+1<<11, now<<10, 1e9<<10)
			crowd(rng, trial.Words(limit.BansMap.Name()), 1<<13, now, 1e9)
		}
		m := newModel(program, trial)
		for range 3000 {
			now += rng.Uint64N(uint64(3*time.Millisecond)) * rng.Uint64N(3)
			who := byte(rng.IntN(1 + rng.IntN(60)))
			layers := testbed.Layers{Src: netip.AddrFrom4([4]byte{10, 0, 0, who})}
			if rng.IntN(2) == 0 {
				layers.Src = netip.AddrFrom16([16]byte{0x20, 1, 0xd, 0xb8, 0, who, 9: who & 1, 15: who & 2})
			}
			frame := [][]byte{
				layers.UDP(53, make([]byte, rng.IntN(1400))), layers.UDP(53, nil), layers.TCP(80, 0, nil),
				layers.TCP(uint16(23+rng.IntN(8)), 0, nil), testbed.Layers{}.ARP(),
			}[rng.IntN(5)]
			m.agrees(t, frame, now)
		}
		for name, words := range m.stores {
			if !slices.Equal(words, trial.Words(name)) {
				t.Errorf("%s differs", name)
			}
		}
		tallies, err := trial.Tallies()
		if err != nil || !slices.Equal(tallies, m.Tallies()) {
			t.Errorf("the counters are %v (%v), want %v", tallies, err, m.Tallies())
		}
		for i, label := range program.Labels {
			if label.Verdict != verdict.Pass && label.Rule != verdict.MalformedRule && label.Rule != "" && tallies[i].Packets == 0 {
				t.Errorf("no packet tries %v", label)
			}
		}
	}
}

func TestKernelKeepsLightBucketsAsTheModelDoes(t *testing.T) {
	rng := testbed.Rand(t)
	program, trial := limitedTrial(t, onManyRoutes("{name: bits, action: count, limit: {rate: 4mbit/s, burst: 1300}}, "+
		"{name: some, action: drop, limit: {rate: 1500/s, burst: 70}}, {name: retry, action: challenge, challenge: retry, above: 300/s}"))
	m, now := newModel(program, trial), uint64(time.Hour)
	for i := range 6000 {
		now += rng.Uint64N(uint64([]time.Duration{300 * time.Microsecond, 10 * time.Millisecond}[i/1500%2]))
		frame := testbed.Layers{Src: netip.AddrFrom4([4]byte{10, 1, byte(i >> 8), byte(i)})}.UDP(uint16(1000+rng.IntN(2)), make([]byte, rng.IntN(2)*rng.IntN(1400)))
		m.agrees(t, frame, now)
	}
	for _, name := range []string{"baleen_light", limit.BucketsMap.Name()} {
		if !slices.Equal(m.stores[name], trial.Words(name)) || slices.Max(m.stores[name]) == 0 {
			t.Errorf("%s differs, or is unused", name)
		}
	}
	for i, tally := range m.Tallies() {
		if label := program.Labels[i]; label.Route == "c0" && label.Rule != "" && !strings.HasPrefix(label.Rule, "idle") && label.Verdict != verdict.Trust && tally.Packets == 0 {
			t.Errorf("no packet tries %v", label)
		}
	}
}

// The clock stands still, so exactly the burst is due, however the CPUs race while the bucket is light and as it stops being so.
func TestKernelLosesNoUpdateOfALightBucket(t *testing.T) {
	const burst, senders = 100_000, 2
	program, spec := limitedSpec(t, onManyRoutes(fmt.Sprintf("{name: r, action: drop, limit: {rate: 2000000/s, burst: %d}}", burst)), compiler.Report)
	collection := mustLoad(t, spec)
	var sending sync.WaitGroup
	for range senders {
		sending.Go(func() {
			if _, err := collection.Programs[bpfasm.ProgramName].Run(&ebpf.RunOptions{Data: testbed.Layers{}.UDP(1000, nil), Repeat: burst}); err != nil {
				t.Error(err)
			}
		})
	}
	sending.Wait()
	tallies, err := bpfsys.ReadTallies(collection.Maps[bpfasm.CountersMap])
	if err != nil {
		t.Fatal(err)
	}
	passed := tallies[slices.Index(program.Labels, verdict.Label{Route: "c0", Profile: "p", Rule: verdict.DefaultRule, Verdict: verdict.Pass})].Packets
	if passed < burst || passed > burst+senders {
		t.Errorf("%d packets pass, want %d", passed, burst)
	}
}

// With the real clocks, a light bucket lets its whole burst through, and at most 10 ms of tokens beyond its due.
func TestKernelKeepsALightBucketByTheCoarseClock(t *testing.T) {
	const rate, burst, packets = 10_000, 1000, 5000
	program, spec := limitedSpec(t, onManyRoutes(fmt.Sprintf("{name: r, action: drop, limit: {rate: %d/s, burst: %d}}", rate, burst)), compiler.Live)
	collection, took := mustLoad(t, spec), map[string]time.Duration{}
	for route := range uint16(20) {
		start := time.Now()
		if _, err := collection.Programs[bpfasm.ProgramName].Run(&ebpf.RunOptions{Data: testbed.Layers{}.UDP(1000+route, nil), Repeat: packets}); err != nil {
			t.Fatal(err)
		}
		took[fmt.Sprint("c", route)] = time.Since(start)
	}
	tallies, err := bpfsys.ReadTallies(collection.Maps[bpfasm.CountersMap])
	if err != nil {
		t.Fatal(err)
	}
	for route, span := range took {
		passed := tallies[slices.Index(program.Labels, verdict.Label{Route: route, Profile: "p", Rule: verdict.DefaultRule, Verdict: verdict.Pass})].Packets
		if most := burst + uint64(rate*(span+10*time.Millisecond).Seconds()); passed < burst || passed > most {
			t.Errorf("%d packets pass on %s, want %d to %d", passed, route, burst, most)
		}
	}
}

func TestKernelLoadsManyLimits(t *testing.T) {
	count := 2000
	if testbed.InVM() {
		count = 40
	}
	var text strings.Builder
	text.WriteString("rules:\n")
	for i := range count {
		fmt.Fprintf(&text, "  - {name: r%d, match: udp dst port %[1]d, action: drop, limit: {rate: %d/s, per: src}, ban: {for: 1m}}\n", i, 1+i%3)
	}
	_, trial := limitedTrial(t, text.String())
	for _, port := range []int{0, count / 2, count - 1} {
		for sent := range 5 {
			got, err := trial.Run(testbed.Layers{}.UDP(uint16(port), nil))
			if dropped := verdict.Decision(got) == verdict.Decide(verdict.Drop, 1+port); err != nil || dropped != (sent > port%3) {
				t.Errorf("packet %d to port %d gives %#x (%v)", sent, port, got, err)
			}
		}
	}
}

// The clock stands still, so exactly the burst is due, however the CPUs race for it.
func TestKernelLosesNoUpdateOfABucket(t *testing.T) {
	burst := 4_000_000
	if testbed.InVM() {
		burst = 100_000
	}
	program, spec := limitedSpec(t, oneDropRule(fmt.Sprintf("limit: {rate: 1000/s, burst: %d, per: src}", burst)), compiler.Report)
	collection := mustLoad(t, spec)
	run := func(times int) {
		options := &ebpf.RunOptions{Data: from("10.0.0.1"), Repeat: uint32(times)}
		if _, err := collection.Programs[bpfasm.ProgramName].Run(options); err != nil {
			t.Error(err)
		}
	}
	run(1)
	var senders sync.WaitGroup
	for range max(2, min(runtime.NumCPU(), 8)) {
		senders.Go(func() { run(burst) })
	}
	senders.Wait()
	var perCPU []verdict.Tally
	if err := collection.Maps[bpfasm.CountersMap].Lookup(uint32(len(program.Labels)-1), &perCPU); err != nil {
		t.Fatal(err)
	}
	var passed verdict.Tally
	for _, tally := range perCPU {
		passed.Add(tally)
	}
	if passed.Packets != uint64(burst) {
		t.Errorf("%d packets pass, want %d: by CPU, %v", passed.Packets, burst, perCPU)
	}
}

func mustLoad(tb testing.TB, spec *ebpf.CollectionSpec) *ebpf.Collection {
	tb.Helper()
	collection, err := ebpf.NewCollection(spec)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(collection.Close)
	return collection
}
