package policy_test

import (
	"slices"
	"strings"
	"testing"
)

const namesPolicy = "version: 1\nnames: {a: {file: a.txt, list: ['*.Inline.test.']}}\nrules: [{name: r, match: dns name @a, action: drop}]"

func TestNamesAreRead(t *testing.T) {
	p := mustParse(t, namesPolicy, "a.txt", "\ufeff# zones\r\n\r\n  example.org.\t# ours\r\n; old\r\n_sip._udp.1.test\r\n1.0/25.2.0.192.in-addr.arpa")
	want := []string{"*.Inline.test", "example.org", "_sip._udp.1.test", "1.0/25.2.0.192.in-addr.arpa"}
	if got := p.Names["a"].List; !slices.Equal(got, want) || len(p.Files) != 1 || len(p.Warnings) != 0 {
		t.Errorf("got %q, the files %q and the warnings %v", got, p.Files, p.Warnings)
	}
}

func TestMistakesInAFileOfNames(t *testing.T) {
	for line, want := range map[string]string{
		"0.0.0.0 ads.example":            "1 hosts file",
		"::1\tlocalhost":                 "1 hosts file",
		"www 300 IN A 192.0.2.1":         "1 zone file",
		"$ORIGIN example.org.":           "1 zone file",
		"a.test b.test":                  "8 more than a name",
		"a.test,b.test":                  "7 cannot have ','",
		"a.test;b.test":                  "7 space before a comment",
		"https://example.org/":           "1 URL",
		"example.org/path":               "12 cannot have '/'",
		"bücher.example":                 "2 Punycode",
		"a.*.example":                    "3 whole first label",
		"*example.org":                   "1 whole first label",
		"*.*.example":                    "3 whole first label",
		"*.":                             "1 at least one label",
		".":                              "1 at least one label",
		".example.org":                   "1 start with a dot",
		"a..test":                        "2 empty label",
		"a.test..":                       "7 empty label",
		"192.0.2.1":                      "1 an address",
		"2001:db8::/32":                  "1 an address",
		"||ads.example^":                 "1 cannot have '|'",
		"a." + strings.Repeat("b", 64):   "3 64 characters",
		strings.Repeat("a.", 126) + "bc": "1 254 characters",
	} {
		column, says, _ := strings.Cut(want, " ")
		_, err := parse(t, namesPolicy, "a.txt", "good.test\n"+line+"\n")
		if err == nil || !strings.Contains(err.Error(), "a.txt:2:"+column+":") || !strings.Contains(err.Error(), says) {
			t.Errorf("%q: want %q, got %v", line, want, err)
		}
	}
}

func TestMistakesAroundNames(t *testing.T) {
	for text, want := range map[string]string{
		"names: {a: [a.test, 'b c']}":                          "2:24: ",
		"names: {a: {file: a.txt}}":                            "has no entries",
		"rules: [{name: r, match: dns name @b, action: drop}]": `no list of names is named "b"`,
	} {
		if _, err := parse(t, "version: 1\n"+text, "a.txt", "# none\n"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: want %q, got %v", text, want, err)
		}
	}
	p := mustParse(t, "version: 1\nnames: {a: {file: a.txt, allow_empty: true}}", "a.txt", "")
	if len(p.Warnings) != 1 || !strings.Contains(p.Warnings[0].Message, "no match uses the names") {
		t.Errorf("the warnings are %v", p.Warnings)
	}
}

func TestTooManyNamesAreRefused(t *testing.T) {
	_, err := parse(t, namesPolicy, "a.txt", strings.Repeat("a\n", 4_000_010))
	if err == nil || !strings.Contains(err.Error(), "a.txt:4000000:1:") || strings.Count(err.Error(), "limit of 4000000") != 1 {
		t.Errorf("got %v", err)
	}
}
