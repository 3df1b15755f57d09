package policy_test

import (
	"net/netip"
	"testing"

	"github.com/baleen-xdp/baleen/internal/lang/expr"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
)

func TestMistakesInTrust(t *testing.T) {
	const in, out = "version: 1\nrules: [{name: a, ", "version: 1\noutbound: [{name: a, "
	for text, want := range map[string]string{
		out + "action: ‸drop}]":                                                    "never drops",
		out + "action: count, ‸limit: {rate: 1/s}}]":                               "an outbound rule cannot have `limit`",
		out + "action: count, match: udp and not ‸known}]":                         "only packets that come in",
		out + "action: trust, ‸echo: {sent: 'tcp[4:4]'}}]":                         "both `sent` and `back`",
		out + "action: trust, echo: {sent: ‸1 + 2, back: 'tcp[8:4]'}}]":            "always the same",
		out + "action: trust, echo: {sent: 'tcp[4:4] ‸= 1', back: len}}]":          "no condition",
		in + "action: trust, ‸echo: {sent: 'tcp[4:4]', back: 'tcp[8:4]'}}]":        "only an outbound rule",
		in + "action: pass, ‸for: 1m}]":                                            "only a rule that trusts",
		in + "action: trust, ‸limit: {rate: 1/s}}]":                                "cannot have `limit`",
		in + "action: trust, for: ‸0}]":                                            "cannot last",
		in + "action: trust, for: ‸366d}]":                                         "at most 365 days",
		in + "action: ‸challenge}]":                                                "does not say how",
		in + "action: challenge, challenge: ‸udp}]":                                "udp",
		in + "action: drop, ‸above: 1/s}]":                                         "only a rule that challenges",
		in + "action: challenge, challenge: dns, above: ‸fast}]":                   "is not a rate",
		in + "action: challenge, challenge: dns, ‸for: 1m}]":                       "makes no source known",
		in + "action: challenge, challenge: retry, ‸limit: {rate: 1/s}}]":          "sends nothing",
		out + "action: ‸challenge, challenge: dns}]":                               "never drops",
		out + "action: trust, echo: {sent: len, back: len, match: ‸unsolicited}}]": "cannot test `unsolicited`",
	} {
		checkFault(t, text, want)
	}
}

func TestKnownStaysAHostName(t *testing.T) {
	resolver := func(string) ([]netip.Addr, error) { return []netip.Addr{netip.MustParseAddr("192.0.2.9")}, nil }
	for match, isHost := range map[string]bool{
		"host known": true, "src known": true, "dst host 192.0.2.1 or known": true, "host (192.0.2.1 or known)": true,
		"known": false, "udp dst port 9 and not known": false, "(dst host 192.0.2.1) and known": false, "dst net 192.0.2.0/24 and known": false,
	} {
		p, err := policy.Parse(t.Context(), "p.yaml", []byte("version: 1\nrules: [{name: a, action: drop, match: '"+match+"'}]"), policy.Options{Resolver: resolver})
		if err != nil || p.TestsKnown() == isHost {
			t.Errorf("%s: %v", match, err)
		}
	}
}

func TestMirrorImages(t *testing.T) {
	for match, want := range map[string]string{
		"udp dst port 9 and not src net 10.0.0.0/8": "udp src port 9 and not dst net 10.0.0.0/8",
		"udp dst port 9 and payload ~ /a/":          "about udp src port 9",
		"udp dst port 9 or len > 5":                 "about anything",
		"not (udp dst port 9 and len > 5)":          "about anything",
	} {
		image, exact := expr.Mirror(mustParse(t, "version: 1\nrules: [{name: a, action: drop, match: '"+match+"'}]").Rules[0].Match.Expr)
		got := "anything"
		if image != nil {
			got = expr.Format(image)
		}
		if !exact {
			got = "about " + got
		}
		if got != want {
			t.Errorf("%s: got %s", match, got)
		}
	}
}
