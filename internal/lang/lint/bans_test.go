package lint

import "testing"

func TestForgeableBans(t *testing.T) {
	banning := func(match string) string {
		return "{name: b, match: '" + match + "', action: drop, limit: {rate: 1/s, per: src}, ban: {for: 1m}}"
	}
	const forged, strangers = `rule "b" bans on packets whose source can be forged`, "{name: s, match: unsolicited, action: drop}, "
	checkAll(t, [][2]string{
		{"rules: [" + banning("udp") + "]", forged},
		{"rules: [" + banning("tcp and payload ~ /x/") + "]", forged},
		{"rules: [" + strangers + banning("tcp") + "]", forged},
		{routed("rules: ["+banning("port 80")+"]", "ip"), forged},
		{"rules: [" + banning("port 80 and "+provenSource) + "]", ""},
		{"rules: [" + strangers + banning("tcp[tcpflags] & tcp-syn = 0") + "]", ""},
		{routed("rules: ["+banning("port 80")+"]", provenSource), ""},
		// A rule with a limit lets packets by, so it hides no later rule and does not cut off SSH.
		{"rules: [{name: a, action: drop, limit: {rate: 9/s}}, {name: b, match: udp, action: drop}]", ""},
	})
}
