package regex

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

func traceOf(t *testing.T, line, payload string) Trace {
	t.Helper()
	pattern, _, err := ParseLine(line)
	if err != nil {
		t.Fatal(err)
	}
	trace, err := pattern.Trace([]byte(payload))
	if err != nil {
		t.Fatal(err)
	}
	return trace
}

func TestTrace(t *testing.T) {
	for _, c := range []struct{ line, payload, want string }{
		{`/b+c/`, "abbbcbc", `true 1 5 "" false`},
		{`/b+c/H{min_offset=6}`, "abbbcbc", `true 5 7 "" false`},
		{`/^get(info|status)/`, "getstamp", `false 0 6 "t" false`},
		{`/^get(info|status)/`, "get", `false 0 3 "is" false`},
		{`/^get/i`, "xget", `false 0 0 "Gg" false`},
		{`/^get/`, "", `false 0 0 "g" false`},
		{`/hello/`, "he, hell, h", `false 4 8 "o" false`},
		{`/^a.{2}\z/s`, "a123", `false 0 3 "" true`},
		{`/^a[0-2]{1,2}$/`, "a1x", `false 0 2 "012" true`},
		{`/abc/{max_offset=3}`, "xabc", `false 1 4 "" false`},
	} {
		trace := traceOf(t, c.line, c.payload)
		var wanted []byte
		for b := range trace.Wanted.All() {
			wanted = append(wanted, b)
		}
		if got := fmt.Sprintf("%t %d %d %q %t", trace.Matched, trace.Start, trace.End, wanted, trace.WantsEnd); got != c.want {
			t.Errorf("%s on %q: %s, want %s", c.line, c.payload, got, c.want)
		}
	}
}

func TestLiteralsAreNearerThanDots(t *testing.T) {
	literal, dots := traceOf(t, `/^abX/`, "abcdefgh"), traceOf(t, `/^.{6}X/`, "abcdefgh")
	if !literal.Beats(dots) || dots.Beats(literal) {
		t.Errorf("%+v is not nearer than %+v", literal, dots)
	}
}

// For a chain of classes, the nearest attempt is the longest prefix of the pattern that Go's regexp finds.
func TestTraceAgainstPrefixes(t *testing.T) {
	random := testbed.Rand(t)
	for range 300 {
		payload := make([]byte, random.IntN(12))
		for i := range payload {
			payload[i] = "abc"[random.IntN(3)]
		}
		text, want, whole := "", []int{0, 0}, false
		for range 1 + random.IntN(6) {
			text += []string{"[ab]", "[bc]", "[ac]"}[random.IntN(3)]
			found := regexp.MustCompile(text).FindIndex(payload)
			if whole = found != nil; whole {
				want = found
			}
		}
		if got := traceOf(t, "/"+text+"/", string(payload)); got.Matched != whole || got.Start != want[0] || got.End != want[1] {
			t.Fatalf("/%s/ on %q: %+v, want %v", text, payload, got, want)
		}
	}
}
