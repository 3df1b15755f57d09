package policy_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/lang/policy"
)

func TestNoMessageShowsAURL(t *testing.T) {
	fetch := func(f *policy.Feed) ([]byte, error) {
		if f.Origin == "down.test" {
			return nil, errors.New("it is down")
		}
		return []byte("192.0.2.0/24\n"), nil
	}
	for set, want := range map[string]string{
		"{url: 'https://a.test/SECRET'}":                                      "no match uses",
		"{url: 'http://user:SECRET@a.test/'}":                                 "plain HTTP",
		"{url: 'https://down.test/?SECRET'}":                                  "the feed from down.test: it is down",
		"{url: a.test/SECRET}":                                                "not a valid URL",
		"{url: 'ftp://a.test/SECRET'}":                                        "not a valid URL",
		"{uri: 'https://a.test/SECRET'}":                                      "unknown key",
		"{url: https://a.test/?key[]=SECRET}":                                 "single quotes",
		"{file: 'https://a.test/SECRET'}":                                     "`url` in place of `file`",
		"{url: 'https://a.test/SECRET', file: b}":                             "both",
		"{url: 'https://a.test/SECRET', refresh: 10ms}":                       "too short",
		"{url: 'https://a.test/SECRET', max_change: 0.5}":                     "not a share",
		"{url: 'https://a.test/" + strings.Repeat("SECRET", 999) + "', x: 1}": "unknown key",
		"{list: [], refresh: 1h}":                                             "only for a list that is downloaded",
	} {
		p, err := policy.Parse(t.Context(), "p.yaml", []byte("version: 1\nsets:\n  a: "+set), policy.Options{Fetch: fetch})
		said := fmt.Sprint(err)
		if err == nil {
			said = fmt.Sprint(p.Warnings, p.Lists)
		}
		if !strings.Contains(said, want) || strings.Contains(said, "SECRET") {
			t.Errorf("%.60s: want %q, got %s", set, want, said)
		}
	}
}

func TestEachChoiceOfAFeedIsJudgedApart(t *testing.T) {
	const text = "version: 1\nsets:\n  de: {url: 'https://a.test', where: {cc: DE}}\n  no: {url: 'https://a.test', where: {cc: NO}}\n"
	fetch := func(*policy.Feed) ([]byte, error) { return []byte("ip,cc\n10.0.0.1,DE\n10.0.0.2,NO\n"), nil }
	p, err := policy.Parse(t.Context(), "p.yaml", []byte(text), policy.Options{Fetch: fetch})
	if err != nil || p.Feeds[0].ID() == p.Feeds[1].ID() || fmt.Sprint(p.Sets["no"].Addresses.Prefixes()) != "[10.0.0.2/32]" {
		t.Fatalf("the policy is %+v (%v)", p, err)
	}
	next := []byte("ip,cc\n10.0.0.1,DE\n10.0.0.2,SECRET\n10.0.0.3,DE\n")
	if extent, err := p.Feeds[0].Measure(t.Context(), next); err != nil || extent.Entries != 2 {
		t.Errorf("the first choice has %+v (%v)", extent, err)
	}
	if _, err := p.Feeds[1].Measure(t.Context(), next); fmt.Sprint(err) != `no row of a.test has "NO" in the column "cc"` {
		t.Errorf("the second choice gives %v", err)
	}
}
