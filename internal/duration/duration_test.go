package duration

import (
	"errors"
	"math"
	"testing"
	"time"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"250ms": time.Second / 4, "1h30m": 90 * time.Minute, "90d": 90 * Day, "600": 10 * time.Minute,
		"0": 0, "-0s": 0, "0.25": time.Second / 4, "010": 10 * time.Second, "+5": 5 * time.Second,
		"1.5d": 36 * time.Hour, "1d1.5h": 1530 * time.Minute, "30m1d1d": 2*Day + 30*time.Minute,
		".5s": time.Second / 2, "1.s": time.Second, "1us1µs1μs1ns": 3001, "1m1ms": time.Minute + time.Millisecond,
		"106751d23h47m16.854775807s": math.MaxInt64,
	} {
		if got, err := Parse(text); got != want || err != nil {
			t.Errorf("%s: got %s, %v, want %s", text, got, err, want)
		}
	}
	for want, texts := range map[error][]string{
		ErrSyntax:   {"", " ", ".", "-", "d", "NaN", "inf", "1e3", "0x10", "1_000", "1h30", "1 h", "1h\n", "1H", "1w", "1.2.3s", "1h-5m", "--1s", "soon"},
		ErrNegative: {"-1", "-0.5", "-1s", "-90d", "-0h1m", "-999999999999d"},
		ErrTooLong:  {"106752d", "106751d23h47m16.854775808s", "9223372037", "99999999999999999999", "2562048h", "100000d100000d"},
	} {
		for _, text := range texts {
			if got, err := Parse(text); !errors.Is(err, want) {
				t.Errorf("%q: got %s, %v, want %v", text, got, err, want)
			}
		}
	}
}

func FuzzParseAgreesWithGo(f *testing.F) {
	for _, text := range []string{"0", "-0", "+1h2m3.000000004s", "0.1ns", "2562047h47m16.854775807s", "1.0000000000000000000001h"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := Parse(text)
		if got < 0 {
			t.Errorf("%q: got %s", text, got)
		}
		want, goErr := time.ParseDuration(text)
		if goErr == nil && text[0] != '-' && !errors.Is(err, ErrTooLong) && (got != want || err != nil) {
			t.Errorf("%q: got %s, %v, want %s", text, got, err, want)
		}
	})
}
