package regextest

import (
	"fmt"
	"math/rand/v2"
)

// A Workload is a list of patterns, and the kinds of payload that it meets.
type Workload struct {
	Name    string
	Lines   []string
	Traffic []func(rng *rand.Rand, size int) []byte
}

// Workloads returns those of docs/performance.md.
func Workloads(rng *rand.Rand) []Workload {
	usual := []func(*rand.Rand, int) []byte{Noise, Prose}
	return []Workload{
		{"two short", []string{`/botnet/`, `/o{3,12}/`}, usual},
		{"allowlist", []string{
			`/^\xff{4}(info|rules|players)\x00?\z/`, `/^\xff{4}[TW].{4,24}\z/s`, `/^\x05\x00\xff{2}.{12}/s`,
			`/^\xfe\xfd[\x00\x09].{4}/s`, `/^TS3INIT1.{5}/s`, `/^[\xc0-\xcf]\x00{3}\x01[\x08-\x14]/`,
		}, []func(*rand.Rand, int) []byte{Noise, handshake}},
		{"reflection", []string{
			`/^NOTIFY \* HTTP.*ssdp:alive/si`, `/^.{4}\x00\x01\x00\x00END\r/s`, `/^[\x16\x1e]\x82.{2}\x00/s`,
			`/urn:schemas-upnp-org:device/`, `/defaultNamingContext/`, `/<wsd:ProbeMatches>/`,
			`/\x07version\x04bind\x00\x00\x10\x00\x03/`, `/!"#\$%&'\(\)\*\+,-\.\/0123456789/`,
		}, usual},
		{"no literal", []string{`/[0-9a-f]{6}:[0-9a-f]{6}/`, `/[A-Z]{10}\d{8}/`}, usual},
		{"30 with gaps", RandomGapped(rng, 30), usual},
		{"100 signatures", RandomSignatures(rng, 100), usual},
		{"1,000 signatures", RandomSignatures(rng, 1000), usual},
	}
}

func word(rng *rand.Rand, shortest, longest int) []byte {
	return Text(rng, "abcdefghijklmnopqrstuvwxyz", shortest+rng.IntN(longest-shortest+1))
}

// RandomGapped returns patterns of three literals, with an endless gap and a bounded one.
func RandomGapped(rng *rand.Rand, count int) (lines []string) {
	for range count {
		lines = append(lines, fmt.Sprintf("/%s.*%s.{0,%d}%s/s", word(rng, 4, 8), word(rng, 4, 8), 10+rng.IntN(30), word(rng, 3, 6)))
	}
	return lines
}

// RandomSignatures returns patterns that each begin with a literal of six bytes or more, which is binary in one of four.
func RandomSignatures(rng *rand.Rand, count int) (lines []string) {
	endings := []string{`/`, `\d{1,5}/`, `:\w+;/i`, ` *=/`, `.{0,10}tail/s`, `(get|set)/`, `\x00\x01[^\x00]{3}/`}
	for i := range count {
		literal := word(rng, 6, 13)
		if i%4 == 3 {
			literal = nil
			for _, b := range Noise(rng, 6+rng.IntN(4)) {
				literal = fmt.Appendf(literal, `\x%02x`, b)
			}
		}
		lines = append(lines, fmt.Sprintf("/%s%s", literal, endings[i%len(endings)]))
	}
	return lines
}

// handshake is traffic that the allowlist takes.
func handshake(rng *rand.Rand, size int) []byte {
	return append([]byte{0xc3, 0, 0, 0, 1, 8}, Noise(rng, size)...)[:size]
}
