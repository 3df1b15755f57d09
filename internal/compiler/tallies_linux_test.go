package compiler_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/cilium/ebpf"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/kernel/bpfsys"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

func TestKernelCountsInSharedCopies(t *testing.T) {
	testbed.NeedRoot(t)
	const rules, senders, rounds, cpus = 300, 2, 20, 1 << 16
	var patterns, text strings.Builder
	for i := range rules {
		fmt.Fprintf(&patterns, "    - '%d:/^word%03[1]d/'\n", i)
		fmt.Fprintf(&text, "  - {name: p%d, match: udp dst port %[1]d, action: drop}\n", i)
	}
	program, perCPU := loadPolicy(t, "version: 1\npatterns:\n  words:\n"+patterns.String()+
		"rules:\n  - {name: words, match: payload ~ @words, action: count}\n"+text.String(), compiler.Live)
	perCPU.Close()
	judge, matches := program.NewInterpretingJudge(), make([]verdict.Tally, rules)
	var frames [][]byte
	for _, i := range []int{0, 1, 1, 150, rules - 1} {
		frames = append(frames, testbed.Layers{}.UDP(uint16(i), fmt.Appendf(make([]byte, 0, 7+i), "word%03d", i)[:7+i]))
		for range senders * rounds {
			judge.Judge(frames[len(frames)-1])
			matches[i].Packets++
		}
	}
	for _, hook := range []bpfasm.Hook{bpfasm.XDP, bpfasm.TC} {
		spec, err := program.ForCPUs(t.Context(), hook, cpus)
		if err != nil {
			t.Fatal(err)
		}
		// The scanner's copy of the frame would take 5 GB for so many CPUs.
		spec.Maps["baleen_text"].MaxEntries = uint32(ebpf.MustPossibleCPU())
		loaded, err := ebpf.NewCollection(spec)
		if err != nil {
			t.Fatalf("%-30v", err)
		}
		var sending sync.WaitGroup
		failures := make([]error, senders)
		for i := range senders {
			sending.Go(func() {
				for _, frame := range frames {
					for range rounds {
						_, err := loaded.Programs[bpfasm.ProgramName].Run(&ebpf.RunOptions{Data: frame})
						failures[i] = errors.Join(failures[i], err)
					}
				}
			})
		}
		sending.Wait()
		for name, want := range map[string][]verdict.Tally{bpfasm.CountersMap: judge.Tallies(), bpfasm.MatchesMap: matches} {
			m := loaded.Maps[name]
			if m.Type() != ebpf.Array || m.ValueSize()*m.MaxEntries() > 128<<20 {
				t.Errorf("%s is %d times %d bytes of %s", name, m.MaxEntries(), m.ValueSize(), m.Type())
			}
			got, err := bpfsys.ReadTallies(m)
			if err := errors.Join(append(failures, err)...); err != nil || fmt.Sprint(got) != fmt.Sprint(want) {
				t.Errorf("at %v, %s has %v (%v), want %v", hook, name, got, err, want)
			}
		}
		loaded.Close()
	}
}

// Each trial starts, as docs/formats.md lays it out, with a mark so far behind that the counts are lost unless it moves up.
func TestKernelCountsPastTheWrapOfAFlatSum(t *testing.T) {
	const packets, margin = 12_000, 9000
	program, spec := limitedSpec(t, onManyRoutes(joined(45, ", ", func(i int) string { return fmt.Sprintf("{name: r%d, match: arp, action: drop}", i) })), compiler.Live)
	rng, frame := testbed.Rand(t), testbed.Layers{}.UDP(1000, make([]byte, 1000))
	counter, length := program.NewInterpretingJudge().Judge(frame).Counter(), uint64(len(frame))
	loaded := mustLoad(t, spec)
	counters := loaded.Maps[bpfasm.CountersMap]
	for range 4 {
		words, want := make([]uint64, 2*len(program.Labels)), verdict.Tally{Packets: packets, Bytes: packets * length}
		for key := range counters.MaxEntries() {
			steps := verdict.Tally{Packets: rng.Uint64N(1 << 27), Bytes: rng.Uint64N(1 << 30)}
			start := verdict.Tally{Packets: steps.Packets<<26 + 1<<28 - margin, Bytes: steps.Bytes<<26 + 1<<36 - margin*length}
			words[counter], words[len(program.Labels)+counter] = steps.Packets<<36+steps.Bytes, start.Packets<<36+start.Bytes
			want.Add(start)
			if err := counters.Put(key, words); err != nil {
				t.Fatal(err)
			}
		}
		if _, err := loaded.Programs[bpfasm.ProgramName].Run(&ebpf.RunOptions{Data: frame, Repeat: packets}); err != nil {
			t.Fatal(err)
		}
		if got, err := bpfsys.ReadTallies(counters); err != nil {
			t.Fatal(err)
		} else if got[counter] != want {
			t.Fatalf("got %v, want %v", got[counter], want)
		}
	}
}
