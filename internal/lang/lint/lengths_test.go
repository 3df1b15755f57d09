package lint

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/dev/testbed/gen"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

func TestLengthsFromIptables(t *testing.T) {
	const never, fragments = "can never match: `len` counts the Ethernet header too, so it is at least ", "finds only later fragments"
	for _, c := range [][3]string{
		{"udp and len <= 28", never + "42 for UDP over IPv4", "`ip[2:2] <= 28`; for any packet with no data, `payload len = 0`"},
		{"udp and less 28", never + "42", "`ip[2:2] <= 28`"},
		{"udp and 29 > len", never + "42", "`ip[2:2] <= 28`"},
		{"udp and not greater 29", never + "42", "`ip[2:2] <= 28`"},
		{"udp and len = 20 + 9", never + "42", "`ip[2:2] = 29`"},
		{"udp and len - 20 <= 8", never + "42", "`ip[2:2] <= 28`"},
		{"udp and len >= 20 and len <= 32", never + "42", "`ip[2:2] <= 32`"},
		{"udp and len < 20", never + "42", "test `payload len`"},
		{"icmp and len = 28", never + "42 for ICMP over IPv4", "`ip[2:2] = 28`"},
		{"tcp port 80 and len <= 40", never + "54 for TCP over IPv4", "`ip[2:2] <= 40`"},
		{"port 53 and len <= 40", never + "42", "`ip[2:2] <= 40`"},
		{"sctp and len <= 32", never + "46", "`ip[2:2] <= 32`"},
		{"proto 47 and len <= 24", never + "34 for IPv4", "`ip[2:2] <= 24`"},
		{"ip6 and udp and len <= 48", never + "62 for UDP over IPv6", "`ip6[4:2] <= 8`"},
		{"ip6 and tcp and len = 60", never + "74", "`ip6[4:2] = 20`"},
		{"icmp6 and len <= 28", never + "62", "test `payload len`"},
		{"vlan 7 and udp port 53 and len <= 44", never + "46 for UDP over IPv4 with a VLAN tag", "`ip[2:2] <= 44`"},
		{"fragment and len <= 28", never + "34", "`ip[2:2] <= 28`"},
		{"tcp and len = 40", fragments, "`ip[2:2] = 40`"},
		{"udp and (len <= 28 or len > 1400)", "has a test of the length that finds nothing", "`ip[2:2] <= 28`"},
	} {
		warnings := Policy(load(t, rules("count "+c[0])))
		if wantWarning(t, c[0], warnings, c[1]); len(warnings) == 1 && !strings.Contains(warnings[0].Hint, c[2]) {
			t.Errorf("%s: the hint is %q, want %q", c[0], warnings[0].Hint, c[2])
		}
	}
	for _, match := range []string{
		"udp and len <= 42", "udp and len = 48", "tcp and less 54", "ip6 and udp and len <= 62", "udp and len > 28", "udp and len != 28", "len <= 28",
		"udp and len >= 20 and len <= 100", "udp or len <= 28", "udp and len - 14 <= 28", "udp and ip[2:2] <= 28", "udp and payload len <= 28",
		"tcp and fragment and len <= 40", "tcp and ip[6:2] & 0x1fff != 0 and len <= 40", "not udp and len <= 28", "arp and len <= 28", "udp and len - 50 > 9",
	} {
		checkAll(t, [][2]string{{rules("count " + match), ""}})
	}
	checkAll(t, [][2]string{
		{routed(rules("drop len <= 28"), "udp port 1"), never + "42"},
		{routed(rules("drop len <= 40"), "udp and fragment"), ""},
		{routed("", "udp and less 28"), `route "t0" can never match`},
		{rules("drop udp", "drop udp and len <= 28"), "takes all its packets first"},
		{"malformed: continue\n" + rules("drop udp and len <= 28"), never + "34"},
		{"malformed: continue\n" + rules("drop tcp and len <= 40"), ""},
		{"malformed: continue\n" + rules("drop ip and len <= 28"), ""},
		{"unwrap: [ipip]\n" + rules("drop vlan and udp and len <= 42"), ""},
	})
}

// TestLengthsAgainstTheCompiler has frames of every short length. A rule must be said never to match just if none does.
func TestLengthsAgainstTheCompiler(t *testing.T) {
	rng := testbed.Rand(t)
	var frames [][]byte
	for _, ip6 := range []bool{false, true} {
		for _, tags := range [][]testbed.Tag{nil, {{ID: 1}}} {
			for _, fragment := range []*testbed.Fragment{nil, {More: true}, {Offset: 8}} {
				l := testbed.Layers{IPv6: ip6, Tags: tags, Fragment: fragment}
				frames = append(frames, l.UDP(53, nil), l.TCP(53, testbed.SYN, nil))
				for _, protocol := range []uint8{1, 6, 17, 47, 58, 132} {
					for size := range 21 {
						frames = append(frames, l.IP(protocol, make([]byte, size)))
					}
				}
			}
		}
	}
	for range 500 {
		frame := gen.Frame(rng)
		frames = append(frames, frame[:min(len(frame), rng.IntN(shortFrame))])
	}
	for _, head := range []string{"", "malformed: continue\n"} {
		for _, test := range []string{"udp", "tcp", "icmp", "icmp6", "sctp", "proto 47", "ip6 and tcp", "vlan and udp", "portrange 0-65535", "ip6 and fragment", "payload len >= 0"} {
			var texts []string
			for bound := 30; bound < shortFrame; bound++ {
				texts = append(texts, fmt.Sprintf("count %s and len <= %d", test, bound))
			}
			p := load(t, head+rules(texts...))
			program, err := compiler.Unoptimized(t.Context(), p)
			if err != nil {
				t.Fatal(err)
			}
			judge := program.NewJudge()
			for _, frame := range frames {
				judge.Judge(frame)
			}
			for i, text := range texts {
				counter := slices.IndexFunc(program.Labels, func(l verdict.Label) bool { return l.Rule == fmt.Sprint("r", i) })
				matched, said := judge.Tallies()[counter].Packets, Policy(load(t, head+rules(text)))
				if strings.Contains(fmt.Sprint(said), "can never match") != (matched == 0) {
					t.Fatalf("%s%s matches %d frames, and the warnings are %v", head, text, matched, said)
				}
			}
		}
	}
}

func TestCookiesOnPPPoE(t *testing.T) {
	checkAll(t, [][2]string{
		{"unwrap: [pppoe]" + routed(rules("syncookie"), "tcp"), "answers no SYN inside PPPoE"},
		{"unwrap: [gre]\n" + rules("syncookie"), ""},
		{"unwrap: [pppoe]\n" + rules("pass tcp"), ""},
	})
}
