package lint

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/dev/testbed/gen"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/source"
)

func load(t testing.TB, yaml string) *policy.Policy {
	t.Helper()
	if !strings.HasPrefix(yaml, "version") {
		yaml = "version: 1\n" + yaml
	}
	p, err := policy.Parse(t.Context(), "policy.yaml", []byte(yaml), policy.Options{})
	if err != nil {
		t.Fatalf("%v\n%s", err, yaml)
	}
	return p
}

// rules returns a list of rules named r0, r1 and so on, each given as "ACTION MATCH".
func rules(texts ...string) string {
	items := make([]string, len(texts))
	for i, text := range texts {
		action, match, _ := strings.Cut(text, " ")
		if action == "monitor" {
			action = "drop, monitor: true"
		}
		if match != "" {
			match = ", match: '" + match + "'"
		}
		items[i] = fmt.Sprintf("{name: r%d, action: %s%s}", i, action, match)
	}
	return "rules: [" + strings.Join(items, ", ") + "]"
}

// routed returns routes to one profile, named p, with the given keys.
func routed(profile string, matches ...string) string {
	items := make([]string, len(matches))
	for i, match := range matches {
		items[i] = fmt.Sprintf("{name: t%d, match: '%s', profile: p}", i, match)
	}
	return "\nroutes: [" + strings.Join(items, ", ") + "]\nprofiles: {p: {" + profile + "}}"
}

const lan = "sets: {lan: [10.0.0.0/8, 'fd00::/8']}\n"

// wantWarning checks that there is just one warning and that it holds the text, or none if that is empty.
func wantWarning(t *testing.T, yaml string, warnings []*source.Diagnostic, want string) {
	t.Helper()
	if len(warnings) != min(len(want), 1) || want != "" && !strings.Contains(warnings[0].Error(), want) {
		t.Errorf("%s\n got %v\nwant %q", yaml, warnings, want)
	}
}

func checkAll(t *testing.T, cases [][2]string) {
	t.Helper()
	for _, c := range cases {
		wantWarning(t, c[0], Policy(load(t, c[0])), c[1])
	}
}

func TestContradictions(t *testing.T) {
	for _, match := range []string{
		"tcp and udp", "dst port 1 and dst port 2", "port 1 and 2 and 3", "icmp and port 53", "ip6 and icmp", "arp and fragment",
		"src host 192.0.2.1 and src host 2001:db8::1", "src net 10.1.0.0/16 and not src net @lan", "ip and not ip", "1 = 2",
		"tcp[13] & 2 = 1", "tcp[13] = 2 and tcp[13] & 2 = 0", "ip[8] > 255", "ip[8] < 5 and 9 < ip[8]", "less 60 and greater 61",
		"udp and tcp[0] = 1", "sctp and payload ~ /x/", "payload ~ /x/ and not payload ~ /x/", "vlan 10 and not vlan",
		"udp and not fragment and not portrange 0-65535",
	} {
		checkAll(t, [][2]string{{lan + rules("count "+match), "no packet meets all its conditions"}})
	}
	for _, match := range []string{
		"port 1 and port 2", "ah and tcp", "vlan 10 and vlan 20", "udp and not portrange 0-65535", "arp and host 192.0.2.1",
		"fragment and port 53", "not ip[8] < 5 and not ip[8] >= 5", "payload ~ /x/ and payload ~ /y/", "ip[8] + 1 > 255",
	} {
		checkAll(t, [][2]string{{rules("count " + match), ""}})
	}
	checkAll(t, [][2]string{{"malformed: continue\n" + rules("count udp and not fragment and not portrange 0-65535"), ""}})
}

func TestEmptyLists(t *testing.T) {
	file := filepath.Join(t.TempDir(), "empty.txt")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	sets := fmt.Sprintf("sets: {none: {file: '%s', allow_empty: true}}\n", file)
	checkAll(t, [][2]string{{sets + rules("drop src net @none"), "@none is empty"}, {sets + rules("count not src net @none"), ""}})
}

func TestSetFilledAtRunTimeMayHoldAnything(t *testing.T) {
	for _, sets := range []string{"sets: {s: []}\n", "sets: {s: {list: []}}\n"} {
		checkAll(t, [][2]string{
			{sets + rules("drop src net @s"), ""},
			{sets + rules("drop not src net @s", "pass udp"), ""},
			{sets + "default: drop\n" + rules("pass src net @s"), ""},
			{sets + routed(rules("drop udp"), "dst net @s"), ""},
			{sets + rules("drop src net @s and not dst net @s"), ""},
			// These are mistakes whatever the set holds.
			{sets + rules("drop src net @s and tcp and udp"), "no packet meets all its conditions"},
			{sets + rules("drop src net @s", "pass udp and src net @s"), `rule "r0" (line 3) takes`},
		})
	}
	checkAll(t, [][2]string{
		{"sets: {s: {list: [192.0.2.1], except: [192.0.2.1]}}\n" + rules("drop src net @s"), "@s is empty"},
		{"patterns: {p: []}\n" + rules("drop payload ~ @p"), "@p is empty"},
	})
}

func TestShadows(t *testing.T) {
	checkAll(t, [][2]string{
		{rules("drop udp", "pass udp port 53"), `rule "r1" can never match: rule "r0" (line 2) takes`},
		{rules("pass", "count tcp"), `rule "r0"`},
		{lan + rules("drop src net @lan", "pass tcp and src host fd00::1"), `rule "r0"`},
		{rules("pass udp dst portrange 0-9", "pass src port 0", "pass udp dst portrange 10-20", "drop udp dst portrange 5-15"),
			`rule "r0" (line 2) and rule "r2" (line 2) take`},
		{rules("pass udp port 53", "drop udp"), ""},
		{rules("count udp", "monitor udp", "drop udp"), ""},
		{rules("drop udp portrange 0-65535", "drop udp"), ""},
		{routed("", "udp", "udp port 53"), `route "t1" can never match: route "t0"`},
		{rules("drop udp") + routed(rules("drop port 1"), "udp port 53"), `route "t0" can never match: rule "r0"`},
		{routed(rules("drop tcp"), "udp port 1", "udp port 2"), `no route to the profile "p"`},
		{routed(rules("drop tcp"), "udp port 1", "port 2"), ""},
		{rules("drop fragment") + routed(rules("count udp", "drop fragment"), "udp"), `rule "r1" can never match: rule "r0"`},
	})
}

func TestSSH(t *testing.T) {
	const cut = "cuts off SSH"
	checkAll(t, [][2]string{
		{"default: drop", "policy.yaml:2:10"},
		{rules("drop tcp dst portrange 1-1023"), "policy.yaml:2:42"},
		{routed("default: drop", "tcp"), "policy.yaml:4:25"},
		{routed(rules("drop port 22"), "ip", "ip6"), cut},
		{rules("drop tcp[tcpflags] & tcp-syn != 0"), cut},
		{rules("drop ip", "drop ip6"), cut},
		{"default: drop\n" + rules("pass udp", "pass tcp src port 443", "pass tcp[tcpflags] & tcp-ack != 0", "pass ip6 multicast"), cut},
		{"default: drop\n" + lan + rules("pass src net @lan"), ""},
		{"default: drop" + routed("", "port 22"), ""},
		{"default: drop" + routed("default: drop, "+rules("pass dst port 22"), "tcp"), ""},
		{lan + rules("drop dst port 22 and not src net @lan"), ""},
		{rules("monitor tcp", "drop ip"), ""},
	})
}

func TestFragments(t *testing.T) {
	const slip = `slip past the allowlist "p"`
	game := routed("default: drop", "udp dst port 27015")
	checkAll(t, [][2]string{
		{game, slip},
		{routed(rules("pass payload ~ /hi/", "drop"), "udp port 1", "udp port 2"), slip},
		{rules("drop tcp and fragment") + game, slip},
		{rules("drop ip and fragment") + game, slip},
		{"default: drop\nroutes: [{match: udp port 1, profile: p}, {profile: rest}]\nprofiles: {p: {default: drop}, rest: {}}", slip},
		{rules("drop udp and fragment") + game, ""},
		{rules("pass fragment") + game, ""},
		{rules("drop ip[6:2] & 0x1fff != 0 or ip6 proto 44") + game, ""},
		{"default: drop\n" + rules("pass tcp") + game, ""},
		{routed("default: drop", "udp and dst host 192.0.2.1"), ""},
		{routed("default: drop", "udp port 1", "udp and fragment"), ""},
		{routed(rules("drop payload ~ /bad/"), "udp port 1"), ""},
	})
}

func TestOwnSubnets(t *testing.T) {
	subnets := []netip.Prefix{netip.MustParsePrefix("10.1.2.3/24"), netip.MustParsePrefix("10.1.2.4/24"), netip.MustParsePrefix("2001:db8::1/64")}
	const covers = "covers this host's own subnet 10.1.2.0/24"
	for _, c := range [][2]string{
		{lan + rules("drop udp and src net @lan", "drop net @lan"), covers},
		{lan + rules("drop dst net @lan"), covers},
		{lan + routed(rules("drop src net @lan"), "udp"), covers},
		{"sets: {bad: ['2001:db8::7']}\n" + rules("drop src net @bad"), "part of this host's own subnet 2001:db8::/64"},
		{lan + rules("pass src net 10.1.0.0/16", "drop src net @lan"), ""},
		{lan + rules("drop dst net @lan and udp", "drop not src net @lan", "monitor src net @lan", "pass src net @lan"), ""},
		{"sets: {bad: [192.0.2.0/24]}\n" + rules("drop src net @bad"), ""},
	} {
		wantWarning(t, c[0], OwnSubnets(load(t, c[0]), subnets), c[1])
	}
}

// TestDeadStepsCountNothing holds the model to the compiler: no frame may match what is said never to.
func TestDeadStepsCountNothing(t *testing.T) {
	rng := testbed.Rand(t)
	frames := make([][]byte, 3000)
	for i := range frames {
		frames[i] = gen.Frame(rng)
	}
	reported := 0
	for range testbed.Rounds(150) {
		yaml := gen.Policy(rng, 16)
		p := load(t, yaml)
		program, err := compiler.Policy(t.Context(), p)
		if err != nil {
			t.Fatal(err)
		}
		judge := program.NewJudge()
		for _, frame := range frames {
			judge.Judge(frame)
		}
		counted := map[source.Snippet]bool{}
		for i, tally := range judge.Tallies() {
			if label := program.Labels[i]; tally.Packets > 0 {
				list := p.Rules
				for _, route := range p.Routes {
					counted[route.Name] = counted[route.Name] || route.Name.Text == label.Route
					if route.Profile.Name.Text == label.Profile {
						list = route.Profile.Rules
					}
				}
				for _, rule := range list {
					counted[rule.Name] = counted[rule.Name] || rule.Name.Text == label.Rule
				}
			}
		}
		a := analyze(p)
		a.beginCheck()
		for _, dead := range a.findDeadSteps() {
			if reported++; counted[dead.name] {
				t.Fatalf("%s on line %d is said never to match, but does\n%s", dead.step, dead.name.Position().Line, yaml)
			}
		}
	}
	if reported < testbed.Rounds(100) {
		t.Errorf("only %d steps were found dead", reported)
	}
}

// manyRules returns distinct rules that have much in common, then a repeat of the middle one.
func manyRules(n int) string {
	texts := make([]string, n, n+1)
	for i := range texts {
		texts[i] = [...]string{
			fmt.Sprintf("drop src host 10.%d.%d.%d and dst host 192.0.2.1", i>>16, i>>8&0xff, i&0xff),
			fmt.Sprintf("drop dst host 192.0.2.2 and udp dst port %d", 100+i/3),
			fmt.Sprintf("pass net 2001:db8:%x:%x::/64 and tcp port 443", i>>16, i&0xffff),
		}[i%3]
	}
	return rules(append(texts, texts[n/2])...)
}

func TestShadowAmongManyRules(t *testing.T) {
	wantWarning(t, "20,000 rules", Policy(load(t, manyRules(20_000))), `rule "r20000" can never match: rule "r10000"`)
}

// Twelve bytes cannot all differ and be under 11, but a search takes factorial time to show it.
func TestHardMatchIsGivenUp(t *testing.T) {
	const pigeons = 12
	var clauses []string
	for i := range pigeons {
		var holes []string
		for hole := range pigeons - 1 {
			holes = append(holes, fmt.Sprintf("ether[%d] = %d", i, hole))
			for j := range i {
				clauses = append(clauses, fmt.Sprintf("not (ether[%d] = %d and ether[%d] = %[2]d)", i, hole, j))
			}
		}
		clauses = append(clauses, "("+strings.Join(holes, " or ")+")")
	}
	p := load(t, rules("count "+strings.Join(clauses, " and "), "count tcp and udp"))
	wantWarning(t, "pigeonholes", Policy(p), `rule "r1" can never match`)
}

func TestRepeatedMistakeIsCutShort(t *testing.T) {
	warnings := Policy(load(t, rules(strings.Split(strings.Repeat("drop udp,", 100)+"drop udp", ",")...)))
	if len(warnings) != maxWarnings+1 || !strings.Contains(warnings[maxWarnings].Message, "89 more") {
		t.Errorf("got %d warnings: %v", len(warnings), warnings)
	}
}

// BenchmarkPolicy should show about the same time for a rule at every size.
func BenchmarkPolicy(b *testing.B) {
	for _, n := range []int{1_000, 10_000, 100_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			p := load(b, manyRules(n))
			for b.Loop() {
				Policy(p)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*n), "ns/rule")
		})
	}
}
