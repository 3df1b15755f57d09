package policy_test

import (
	"strings"
	"testing"
	"time"

	"github.com/baleen-xdp/baleen/internal/lang/policy"
)

func TestLimits(t *testing.T) {
	for text, want := range map[string]policy.Limit{
		"rate: 100/s":                                {Tokens: 100, Period: time.Second, Burst: 100},
		"rate: 90/m, per: src":                       {Tokens: 90, Period: time.Minute, Burst: 2, Per: policy.PerSource, Prefixes: policy.Prefixes{32, 64}},
		"rate: 0.5/h, per: dst, prefix4: 0":          {Tokens: 0.5, Period: time.Hour, Burst: 1, Per: policy.PerDestination, Prefixes: policy.Prefixes{0, 128}},
		"rate: 100pps":                               {Tokens: 100, Period: time.Second, Burst: 100},
		"rate: 10kpps":                               {Tokens: 1e4, Period: time.Second, Burst: 1e4},
		"rate: 1.5Mpps":                              {Tokens: 1.5e6, Period: time.Second, Burst: 1.5e6},
		"rate: 10Mbps":                               {Tokens: 1_250_000, Period: time.Second, Burst: 1_250_000, Bytes: true},
		"rate: 100/sec":                              {Tokens: 100, Period: time.Second, Burst: 100},
		"rate: 120/minute":                           {Tokens: 120, Period: time.Minute, Burst: 2},
		"rate: 8000/30s":                             {Tokens: 8000, Period: 30 * time.Second, Burst: 267},
		"rate: 10 Mbit/s":                            {Tokens: 1_250_000, Period: time.Second, Burst: 1_250_000, Bytes: true},
		"rate: 2.5gbit/s, burst: 9000000000":         {Tokens: 312_500_000, Period: time.Second, Burst: 9e9, Bytes: true},
		"rate: 1/s, per: src, prefix6: 48, burst: 7": {Tokens: 1, Period: time.Second, Burst: 7, Per: policy.PerSource, Prefixes: policy.Prefixes{32, 48}},
	} {
		if got := *mustParse(t, rule+"limit: {"+text+"}").Rules[0].Limit; got != want {
			t.Errorf("%s: got %+v, want %+v", text, got, want)
		}
	}
	for text, want := range map[string]time.Duration{"250ms": time.Second / 4, "1h30m": 90 * time.Minute, "7d": 7 * 24 * time.Hour, "1d1.5h": 1530 * time.Minute, "600": 10 * time.Minute} {
		if got := mustParse(t, rule+"ban: {scope: source, for: "+text+"}").Rules[0].Ban.For; got != want {
			t.Errorf("%s: got %v", text, got)
		}
	}
}

func TestMistakesInLimits(t *testing.T) {
	for text, want := range map[string]string{
		rule + "limit: ‸100/s":                              "must be a mapping",
		rule + "‸limit: {burst: 5}":                         "no rate",
		rule + "limit: {‸rat: 5/s}":                         `did you mean "rate"`,
		rule + "limit: {rate: ‸100}":                        "100/s",
		rule + "limit: {rate: ‸10MB/s}":                     "10mbit/s",
		rule + "limit: {rate: ‸10MBps}":                     "stands for bytes",
		rule + "limit: {rate: ‸5/0s}":                       "not a rate",
		rule + "limit: {rate: ‸5/100ms}":                    "not a rate",
		rule + "limit: {rate: ‸-1/s}":                       "not a rate",
		rule + "limit: {rate: ‸0/s}":                        "above 0",
		rule + "limit: {rate: ‸2tbit/s}":                    "too high",
		rule + "limit: {rate: ‸0.001/h}":                    "7 days",
		rule + "limit: {rate: 1/h, burst: ‸1000}":           "7 days",
		rule + "limit: {rate: 1/s, burst: ‸0}":              "whole number",
		rule + "limit: {rate: 1/s, per: ‸port}":             "rule, src or dst",
		rule + "limit: {rate: 1/s, ‸prefix4: 24}":           "per: src",
		rule + "limit: {rate: 1/s, per: src, prefix4: ‸33}": "0 to 32",
		flow + "action: pass, ‸limit: {rate: 1/s}}":         "cannot have a limit",
		flow + "action: count, ‸ban: {for: 1s}}":            "only a rule that drops",
		rule + "‸ban: {scope: source}":                      "how long",
		rule + "ban: {for: ‸1h30}":                          "a number of seconds",
		rule + "ban: {for: ‸-5}":                            "cannot last",
		rule + "ban: {for: ‸.nan}":                          "cannot last",
		rule + "ban: {for: ‸3651d}":                         "at most",
		rule + "ban: {for: ‸0s}":                            "cannot last",
		rule + "ban: {for: ‸999999d}":                       "at most",
		rule + "ban: {for: 1m, scope: ‸all}":                "match or source",
	} {
		checkFault(t, text, want)
	}
}

func TestDoubtsAboutLimits(t *testing.T) {
	for text, want := range map[string]string{
		"limit: {rate: 10mbit/s, burst: ‸50}":     "in bytes",
		"‸ban: {for: 1m}":                         "changes no verdict",
		"‸ban: {for: 1m}\n    limit: {rate: 1/s}": "sources share this limit",
	} {
		if p := mustParse(t, rule+strings.Replace(text, caret, "", 1)); len(p.Warnings) == 1 {
			checkPlace(t, rule+text, want, p.Warnings[0])
		} else {
			t.Errorf("%q: warnings %v", text, p.Warnings)
		}
	}
}
