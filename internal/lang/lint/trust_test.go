package lint

import (
	"fmt"
	"strings"
	"testing"
)

func TestDoubtsAboutTrust(t *testing.T) {
	const echo = "outbound: [{name: o, match: tcp, action: trust, echo: {sent: 'tcp[4:4] + 1', back: 'tcp[8:4]'}}]"
	for text, want := range map[string]string{
		rules("pass known"):                                                                                            "trusts anyone",
		rules("pass known") + "\n" + echo:                                                                              "",
		routed(rules("pass known")+", "+echo, "udp"):                                                                   "",
		rules("pass known") + "\n" + routed(echo, "udp"):                                                               "trusts anyone",
		rules("trust udp and payload ~ /hello/"):                                                                       "can be forged",
		rules("trust udp and known"):                                                                                   "",
		rules("trust " + provenSource):                                                                                 "",
		rules("pass known", "trust "+provenSource, "pass known"):                                                       "",
		"outbound: [{name: o, match: udp src port 9, action: trust}]":                                                  "whomever the server answers",
		"outbound: [{name: o, match: payload ~ /^WORLD/, action: trust}]":                                              "",
		"rules: [{name: c, action: challenge, challenge: a2s}, {name: k, match: known, action: pass}]":                 "",
		"rules: [{name: c, action: challenge, challenge: tcp}, {name: k, match: known, action: pass}]":                 "trusts anyone",
		"routes: [{match: udp port 1 and vlan 1, profile: std/dns}, {match: udp port 1 and vlan 2, profile: std/dns}]": "see no packet",
		"routes: [{match: udp port 1 and vlan 1, profile: std/dns}, {match: udp port 2 and vlan 2, profile: std/dns}]": "",
	} {
		warnings := Policy(load(t, text))
		if got := fmt.Sprint(warnings); len(warnings) != min(len(want), 1) || !strings.Contains(got, want) {
			t.Errorf("%s\ngives %s", text, got)
		}
	}
}
