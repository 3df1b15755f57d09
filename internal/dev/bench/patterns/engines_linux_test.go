package patterns

import (
	"errors"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/cilium/ebpf"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/dev/bench/stream"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/regex/regextest"
	"github.com/baleen-xdp/baleen/rex"
)

const (
	port    = 27015
	headers = 42 // Ethernet, IPv4 and UDP
	xdpDrop = 1
)

// An engine judges frames.
type engine struct {
	match func(frame []byte) bool
	// timers are for one core. The second has only the overhead of the first.
	timers func(core int, s *stream.Stream) (whole, empty stream.Timer)
}

func frameOf(payload []byte) []byte { return testbed.Layers{}.UDP(port, payload) }

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// policyEngine is the program that apply would attach, to drop UDP to a port: with lines, only if one matches.
func policyEngine(tb testing.TB, lines []string) engine { return listEngine(tb, lines, 0, bpfasm.XDP) }

func compiledEngine(tb testing.TB, folder, text string, hook bpfasm.Hook) engine {
	parsed, err := policy.Parse(tb.Context(), filepath.Join(folder, "policy.yaml"), []byte("version: 1\n"+text), policy.Options{})
	must(tb, err)
	program, err := compiler.Policy(tb.Context(), parsed)
	must(tb, err)
	spec, err := program.EBPF(tb.Context(), hook, compiler.Live)
	must(tb, err)
	loaded := stream.Load(tb, spec, bpfasm.ProgramName)
	return engine{
		match: func(frame []byte) bool {
			action, err := loaded.Run(&ebpf.RunOptions{Data: frame})
			must(tb, err)
			return action == xdpDrop
		},
		timers: func(_ int, s *stream.Stream) (whole, empty stream.Timer) { return s.Timer(loaded), s.Empty() },
	}
}

// userEngine scans in this process. Like the other engines, it has each frame copied into the cache first.
func userEngine(prepare func(buffer, payload []byte) []byte, match func([]byte) bool) engine {
	timer := func(frames [][]byte, match func([]byte) bool) stream.Timer {
		var buffer []byte
		next := 0
		return stream.Timer{Run: func(runs int) float64 {
			start := time.Now()
			for range runs {
				buffer = prepare(buffer[:0], frames[next][headers:])
				match(buffer)
				if next++; next == len(frames) {
					next = 0
				}
			}
			return float64(time.Since(start)) / float64(runs)
		}}
	}
	return engine{
		match: func(frame []byte) bool { return match(prepare(nil, frame[headers:])) },
		timers: func(_ int, s *stream.Stream) (whole, empty stream.Timer) {
			return timer(s.Frames, match), timer(s.Frames, func([]byte) bool { return false })
		},
	}
}

func rexEngine(tb testing.TB, lines []string) engine {
	db, err := rex.Compile(lines...)
	must(tb, err)
	return userEngine(func(buffer, payload []byte) []byte { return append(buffer, payload...) }, db.Match)
}

// hyperscans holds a process for each core.
type hyperscans []*regextest.Hyperscan

func newHyperscans(tb testing.TB) (all hyperscans) {
	for range runtime.NumCPU() {
		all = append(all, regextest.NewHyperscan(tb))
	}
	return all
}

func (all hyperscans) engine(tb testing.TB, lines []string) engine {
	errs := make([]error, len(all))
	onCores(len(all), func(core int) { errs[core] = all[core].Compile(lines...) })
	must(tb, errors.Join(errs...))
	return engine{
		match: func(frame []byte) bool { return all[0].Match(frame[headers:]) },
		timers: func(core int, s *stream.Stream) (whole, empty stream.Timer) {
			return all[core].Timers(s.Frames, headers)
		},
	}
}

// goEngine tries the patterns in turn, which lets regexp skip to the literal that begins each.
// It reads characters, so it is given each byte as one.
func goEngine(tb testing.TB, lines []string) engine {
	var patterns []*regexp.Regexp
	for _, line := range lines {
		closing := strings.LastIndexByte(line, '/')
		pattern, err := regexp.Compile("(?" + line[closing+1:] + ":" + line[1:closing] + ")")
		must(tb, err)
		patterns = append(patterns, pattern)
	}
	match := func(text []byte) bool {
		return slices.ContainsFunc(patterns, func(pattern *regexp.Regexp) bool { return pattern.Match(text) })
	}
	return userEngine(func(text, payload []byte) []byte {
		for _, c := range payload {
			text = utf8.AppendRune(text, rune(c))
		}
		return text
	}, match)
}
