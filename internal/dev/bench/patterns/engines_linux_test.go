package patterns

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/regex/regextest"
	"github.com/baleen-xdp/baleen/rex"
)

const (
	port             = 27015
	xdpDrop, xdpPass = 1, 2
)

// An engine returns its verdict on a payload, and the mean nanoseconds of some runs. Each core may call it at once.
type engine func(core int, payload []byte, runs int) (matched bool, ns float64)

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func kernelEngine(tb testing.TB, program *ebpf.Program) engine {
	return func(_ int, payload []byte, runs int) (bool, float64) {
		action, each, err := program.Benchmark(testbed.Layers{}.UDP(port, payload), runs, nil)
		if err != nil {
			tb.Error(err)
		}
		return action == xdpDrop, float64(each)
	}
}

// emptyEngine costs what a test run does by itself.
func emptyEngine(tb testing.TB) engine {
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Type: ebpf.XDP, License: "MIT", Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, xdpPass), asm.Return()},
	})
	must(tb, err)
	tb.Cleanup(func() { _ = program.Close() })
	return kernelEngine(tb, program)
}

// policyEngine is the program that apply would attach, to drop UDP to a port: with lines, only if one matches.
func policyEngine(tb testing.TB, lines []string) engine {
	text, folder := "rules: [{name: flood, match: udp dst port 27015, action: drop}]", tb.TempDir()
	if lines != nil {
		text = strings.Replace(text, ", action", " and payload ~ @bad, action", 1) + "\npatterns: {bad: {file: bad.txt}}"
		must(tb, os.WriteFile(filepath.Join(folder, "bad.txt"), []byte(strings.Join(lines, "\n")), 0o600))
	}
	parsed, err := policy.Parse(tb.Context(), filepath.Join(folder, "policy.yaml"), []byte("version: 1\n"+text), policy.Options{})
	must(tb, err)
	program, err := compiler.Policy(tb.Context(), parsed)
	must(tb, err)
	spec, err := program.XDP(tb.Context(), compiler.Live)
	must(tb, err)
	collection, err := ebpf.NewCollection(spec)
	must(tb, err)
	tb.Cleanup(collection.Close)
	return kernelEngine(tb, collection.Programs[bpfasm.ProgramName])
}

func timeMatch(match func([]byte) bool, payload []byte, runs int) (matched bool, ns float64) {
	start := time.Now()
	for range runs {
		matched = match(payload)
	}
	return matched, float64(time.Since(start)) / float64(runs)
}

func rexEngine(tb testing.TB, lines []string) engine {
	db, err := rex.Compile(lines...)
	must(tb, err)
	return func(_ int, payload []byte, runs int) (bool, float64) { return timeMatch(db.Match, payload, runs) }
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
	return func(core int, payload []byte, runs int) (bool, float64) {
		return all[core].Match(payload), all[core].Nanoseconds(payload, runs)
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
	return func(_ int, payload []byte, runs int) (bool, float64) {
		var text []byte
		for _, c := range payload {
			text = utf8.AppendRune(text, rune(c))
		}
		return timeMatch(match, text, runs)
	}
}
