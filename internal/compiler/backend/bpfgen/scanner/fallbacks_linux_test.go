package scanner

import (
	"cmp"
	"testing"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/regex"
	"github.com/baleen-xdp/baleen/internal/regex/regextest"
)

// BenchmarkFallbacks gives each way of settling a pattern a case that it serves, and times the same case with the next best way.
// A way is worth its code only while that ratio is well above 1. It takes its own samples: run it with -benchtime 1x.
func BenchmarkFallbacks(b *testing.B) {
	rng := testbed.Rand(b)
	// An offset past any payload changes no match, but only the NFA's single steps can test it.
	const bySteps = "{max_offset=70000}"
	noBitstreams := func(db *regex.Database) { clear(db.Bitstreams) }
	for _, c := range []struct {
		name        string
		line, other string
		size        int
		without     func(*regex.Database)
	}{
		{"whole", `/first.*(se|co)+nd/s`, "", 1458, func(db *regex.Database) { db.Whole = nil }},
		{"bitstream", `/first.*second.{0,30}third/s`, "", 1458, noBitstreams},
		{"pack", `/first.*second.{0,30}third/s`, `/first.*second.{0,30}third\b/s`, 3000, nil},
		{"narrow", `/first.*second.{0,30}third\b/s`, `/first.*second.{0,70}third\b/s`, 3000, nil},
		{"medium", `/first.*second.{0,70}third\b/s`, `/first.*second.{0,70}third\b/s` + bySteps, 3000, nil},
	} {
		// It has every literal, so that one is found whichever the prefilter samples, and in an order that does not match.
		payload := append([]byte("third second sesend first first"), regextest.Text(rng, "uvwxyz", c.size)...)
		cost := func(line string, change func(*regex.Database)) float64 {
			db := regextest.Compile(b, line)
			if db.WorkBudget = 0; change != nil {
				change(db)
			}
			return load(b, tunedAllowance, db).nanoseconds(frame(0, nil, payload, nil))
		}
		b.Run(c.name, func(b *testing.B) {
			with, without := cost(c.line, nil), cost(cmp.Or(c.other, c.line), c.without)
			b.ReportMetric(with, "ns/op")
			b.ReportMetric(without/with, "x-without")
		})
	}
}
