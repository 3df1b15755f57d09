package scanner

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/regex"
	"github.com/baleen-xdp/baleen/internal/regex/regextest"
)

const lowerCase = "abcdefghijklmnopqrstuvwxyz"

type workload struct {
	name  string
	lines []string
}

func workloads(rng *rand.Rand) []workload {
	word := func(shortest, longest int) []byte {
		return regextest.Text(rng, lowerCase, shortest+rng.IntN(longest-shortest+1))
	}
	signatures := func(count int) (lines []string) {
		endings := []string{`/`, `\d{1,5}/`, `:\w+;/i`, ` *=/`, `.{0,10}tail/s`, `(get|set)/`, `\x00\x01[^\x00]{3}/`}
		for i := range count {
			lines = append(lines, fmt.Sprintf("/%s%s", word(6, 13), endings[i%len(endings)]))
		}
		return lines
	}
	gaps := regextest.RandomGapped(rng, 1000)
	return []workload{
		{"short", []string{`/botnet/`, `/o{3,12}/`}},
		{"anchored", []string{`/^\xff{4}(info|rules|players)\x00?\z/`, `/^\x05\x00\xff{2}.{12}/s`, `/^[a-z]{4} [a-z]{2}\d/`}},
		{"long", []string{
			`/^NOTIFY \* HTTP.*ssdp:alive/si`, `/^.{4}\x00\x01\x00\x00END\r/s`, `/urn:schemas-upnp-org:device/`,
			`/defaultNamingContext/`, `/\x07version\x04bind\x00\x00\x10\x00\x03/`,
		}},
		{"classes", []string{`/[0-9a-f]{6}:[0-9a-f]{6}/`, `/[A-Z]{10}\d{8}/`}},
		{"gap", gaps[:1]},
		{"wide", []string{`/first.*second.{0,100}third/s`}},
		{"loop", []string{`/first.*(second|2nd)+third/s`}},
		{"gaps", gaps[:30]},
		{"gaps1000", gaps},
		{"signatures100", signatures(100)},
		{"signatures1000", signatures(1000)},
	}
}

// nearMisses packs matches that lack a byte, for as long as the whole does not match.
func nearMisses(rng *rand.Rand, peer *regextest.Hyperscan, lines []string, size int) (payload []byte) {
	for len(payload) < size {
		piece := regextest.Sample(rng, lines[rng.IntN(len(lines))])
		piece = piece[:min(len(piece)-1, 40)]
		if peer.Match(slices.Concat(payload, piece)) {
			piece = []byte{'~'}
		}
		payload = append(payload, piece...)
	}
	return payload[:size]
}

// undecidable ends in a match of each pattern, less its first byte: too far in for a gap to be decided.
func undecidable(rng *rand.Rand, peer *regextest.Hyperscan, lines []string, size int) []byte {
	var tail []byte
	for i := 0; i < size && len(tail) < size-2*regex.LongReach; i++ {
		line := regexp.MustCompile(`\.\*|\.\{0,\d+\}`).ReplaceAllString(lines[i%len(lines)], "")
		if longer := slices.Concat(tail, regextest.Sample(rng, line)[1:]); len(longer) <= size && !peer.Match(longer) {
			tail = longer
		}
	}
	return append(bytes.Repeat([]byte{'~'}, size-len(tail)), tail...)
}

// crowded holds literals of the patterns, cut short where they would match: first all in order, so that no bitstream program
// stops early, and then one in every so many, at random.
func crowded(rng *rand.Rand, peer *regextest.Hyperscan, lines []string, size, every, first int) (payload []byte) {
	literals := regexp.MustCompile(`[a-zA-Z]{3,}`).FindAllString(strings.Join(lines, " ")+" any other words", -1)
	for i := 0; len(payload) < size; i++ {
		n := i
		if i >= len(literals) {
			n = first + every*rng.IntN(len(literals)/every)
		}
		piece := []byte(literals[n])
		for len(piece) > 0 && peer.Match(slices.Concat(payload, piece)) {
			piece = piece[:len(piece)-1]
		}
		if payload = append(payload, piece...); len(piece) == 0 {
			payload = append(payload, '~')
		}
	}
	return payload[:size]
}

// nanoseconds is the least of several means, since other work on the machine only adds to them.
func nanoseconds(mean func(runs int) float64) float64 {
	least := math.Inf(1)
	for range 15 {
		least = min(least, mean(200))
	}
	return least
}

func (h *harness) nanoseconds(frame []byte) float64 {
	return nanoseconds(func(runs int) float64 {
		_, each, err := h.program.Benchmark(frame, runs, nil)
		if err != nil {
			h.t.Fatal(err)
		}
		return float64(each)
	})
}

// BenchmarkScan reports the time of the slower kinds of scan in the kernel over that of Hyperscan in user space.
// It takes its own samples: run it with -benchtime 1x.
func BenchmarkScan(b *testing.B) {
	rng, peer := testbed.Rand(b), regextest.NewHyperscan(b)
	empty := load(b, tunedAllowance, regextest.Compile(b))
	for _, w := range workloads(rng) {
		if err := peer.Compile(w.lines...); err != nil {
			b.Fatal(err)
		}
		db := regextest.Compile(b, w.lines...)
		compare := func(name string, h *harness, payloads ...[]byte) {
			b.Run(w.name+"/"+name, func(b *testing.B) {
				var ours, theirs float64
				for _, payload := range payloads {
					data := frame(0, nil, payload, nil)
					if h.match(data) != peer.Match(payload) {
						b.Fatalf("the verdicts differ on %q", payload)
					}
					ours += h.nanoseconds(data) - empty.nanoseconds(data)
					theirs += nanoseconds(func(runs int) float64 { return peer.Nanoseconds(payload, runs) })
				}
				b.ReportMetric(ours/float64(len(payloads)), "ns/op")
				b.ReportMetric(ours/theirs, "x-hyperscan")
			})
		}
		tuned := load(b, tunedAllowance, db)
		compare("near-misses", tuned, nearMisses(rng, peer, w.lines, 1500-udpHeaders))
		compare("pending", tuned, undecidable(rng, peer, w.lines, 1500-udpHeaders))
		crowds := [][]byte{crowded(rng, peer, w.lines, 1500-udpHeaders, 1, 0)}
		for first := range 3 {
			crowds = append(crowds, crowded(rng, peer, w.lines, 1500-udpHeaders, 3, first))
		}
		compare("crowded", tuned, slices.MaxFunc(crowds, func(x, y []byte) int {
			return cmp.Compare(tuned.nanoseconds(frame(0, nil, x, nil)), tuned.nanoseconds(frame(0, nil, y, nil)))
		}))
	}
}
