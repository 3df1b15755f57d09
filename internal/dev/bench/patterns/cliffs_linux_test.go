package patterns

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/dev/bench/stream"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/regex/regextest"
)

// listEngine drops what a list matches, or with no lines all that reaches its rule. Before it come so many other lists, for another port.
func listEngine(tb testing.TB, lines []string, before int, hook bpfasm.Hook) engine {
	folder := tb.TempDir()
	text, match := "rules:\n", "udp dst port 27015"
	if lines != nil {
		must(tb, os.WriteFile(filepath.Join(folder, "bad.txt"), []byte(strings.Join(lines, "\n")), 0o600))
		text, match = "patterns: {bad: {file: bad.txt}}\n"+text, match+" and payload ~ @bad"
	}
	for i := range before {
		text += fmt.Sprintf("- {name: other%d, match: 'udp dst port %d and payload ~ /other%[1]dlist/', action: drop}\n", i, 1000+i)
	}
	return compiledEngine(tb, folder, text+"- {name: flood, match: "+match+", action: drop}\n", hook)
}

// compareScans reports the kernel's time over Hyperscan's. Hyperscan is charged the same policy with no regex in its last rule.
func compareScans(b *testing.B, name string, kernel, rest, peer engine, size int, payload func(size int) []byte) {
	b.Run(name, func(b *testing.B) {
		frames := make([][]byte, max(streamBytes/size, fewestFrames/4))
		for i := range frames {
			frames[i] = frameOf(payload(size - headers))
		}
		compare(b, frames[:compared], peer, kernel)
		s := stream.New(b, frames)
		defer s.Close()
		took := race(b, s, 1, kernel, rest, peer)
		took[0].net.Report(b)
		b.ReportMetric(took[0].net.Nanoseconds/(took[1].net.Nanoseconds+took[2].net.Nanoseconds), "x-hyperscan")
	})
}

// BenchmarkCliffs times the cases that leave the usual path. It takes its own samples: use -benchtime 1x.
func BenchmarkCliffs(b *testing.B) {
	testbed.NeedRoot(b)
	const letters, otherLists = "abcdefghijklmnopqrstuvwxyz", 60
	rng, peers, noRegex := testbed.Rand(b), newHyperscans(b)[:1], policyEngine(b, nil)
	for _, c := range []struct{ name, line, head string }{
		{"gap", `/^\xff{4}rcon .*quit/s`, "\xff\xff\xff\xffrcon "},
		{"class", `/^GET \/[^\r\n]*\.php/`, "GET /"},
		{"caseless", `/^POST [a-z\/]+login/i`, "POST /"},
		{"counted", `/^\x16\x03.{0,1450}evil\.example/s`, "\x16\x03"},
		{"line", `/^USER [^\r\n]*\r\n/`, "USER "},
		{"byte", `/^name=[^\x00]*\x00/`, "name="},
	} {
		lines := []string{c.line}
		compareScans(b, "lingering/"+c.name, policyEngine(b, lines), noRegex, peers.engine(b, lines), 1500, func(size int) []byte {
			return append([]byte(c.head), regextest.Text(rng, letters, size-len(c.head))...)
		})
	}
	restOfMany, withFrags := listEngine(b, nil, otherLists, bpfasm.XDP), listEngine(b, nil, 0, bpfasm.XDPFrags)
	for _, w := range regextest.Workloads(rng) {
		name, peer, late := strings.NewReplacer(" ", "-", ",", "").Replace(w.Name), peers.engine(b, w.Lines), listEngine(b, w.Lines, otherLists, bpfasm.XDP)
		usual := func(size int) []byte { return w.Traffic[rng.IntN(len(w.Traffic))](rng, size) }
		compareScans(b, "late/"+name+"/64", late, restOfMany, peer, 64, usual)
		compareScans(b, "late/"+name+"/1500", late, restOfMany, peer, 1500, usual)
		compareScans(b, "jumbo/"+name, listEngine(b, w.Lines, 0, bpfasm.XDPFrags), withFrags, peer, 9000, usual)
		compareScans(b, "matching/"+name, policyEngine(b, w.Lines), noRegex, peer, 512, func(size int) []byte { return withMatch(rng, w.Lines, usual(size)) })
	}
}

// withMatch writes a match of one of the patterns over a payload: at its start if the pattern is anchored, and else anywhere.
func withMatch(rng *rand.Rand, lines []string, payload []byte) []byte {
	line, at := lines[rng.IntN(len(lines))], 0
	sample := regextest.Sample(rng, line)
	if !strings.HasPrefix(line, "/^") {
		at = rng.IntN(max(len(payload)-len(sample), 1))
	}
	return slices.Concat(payload[:at], sample, payload[at:])[:len(payload)]
}
