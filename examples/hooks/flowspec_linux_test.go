package hooks

import (
	"bytes"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/guard/attack"
)

// A bird is BIRD 2 in a namespace. It has no kernel protocol, so it changes no route.
type bird struct {
	*testing.T
	dir string
}

func (b bird) path(name string) string { return filepath.Join(b.dir, name) }

func startBird(t *testing.T, host *testbed.Host, dir, config string) bird {
	b := bird{t, dir}
	must(t, os.WriteFile(b.path("bird.conf"), []byte(config), 0o600))
	process := exec.Command(testbed.NeedTool(t, "bird"), "-f", "-c", b.path("bird.conf"), "-s", b.path("ctl"))
	process.Stderr = t.Output()
	host.Do(func() { must(t, process.Start()) })
	t.Cleanup(func() {
		_ = process.Process.Kill() // it may have ended
		_ = process.Wait()
	})
	b.await("show status", func(output string) bool { return strings.Contains(output, "up and running") })
	return b
}

func (b bird) await(command string, isRight func(output string) bool) {
	b.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		output, err := exec.Command("birdc", "-s", b.path("ctl"), command).CombinedOutput()
		if err == nil && isRight(string(output)) {
			return
		} else if time.Now().After(deadline) {
			b.Fatalf("%s: %v\n%s", command, err, output)
		}
	}
}

var flowPattern = regexp.MustCompile(`(?m)^flow[46] \{.*\}`)

// has waits until the bird has just these flows, each with the action that discards.
func (b bird) has(want ...string) {
	b.Helper()
	slices.Sort(want)
	b.await("show route table flowtab4 table flowtab6 all", func(output string) bool {
		got := slices.Sorted(slices.Values(flowPattern.FindAllString(output, -1)))
		return slices.Equal(got, want) && strings.Count(output, "(generic, 0x80060000, 0x0)") == len(want)
	})
}

// documentedConfig is what the manual tells people to add to bird.conf.
func documentedConfig(t *testing.T) string {
	page, err := os.ReadFile(testbed.Root(t, "docs/notifications.md"))
	must(t, err)
	_, rest, _ := strings.Cut(string(page), "```\n# /etc/bird/bird.conf\n")
	config, _, _ := strings.Cut(rest, "```")
	return config
}

const upstreamConfig = `
router id 203.0.113.1;
flow4 table flowtab4;
flow6 table flowtab6;
protocol device {}
protocol bgp {
	local as 64496;
	neighbor 203.0.113.2 as 64500;
	passive;
	flow4 { import all; export none; };
	flow6 { import all; export none; };
}
`

func reflection(to string, port uint16) attack.Rule {
	return attack.Rule{FlowSpec: &attack.FlowSpec{Destination: netip.MustParsePrefix(to), Protocol: 17, SourcePort: port, MinLength: 468}}
}

func flood(id string, rules ...attack.Rule) attack.Attack {
	return attack.Attack{ID: id, Peak: attack.Rate{Bits: 800e6}, Rules: rules}
}

func settings(folder, socket string) []string {
	return []string{
		"BALEEN_FLOWSPEC_DIR=" + folder, "BALEEN_FLOWSPEC_SOCKET=" + socket,
		"BALEEN_FLOWSPEC_MBITS=800", "BALEEN_FLOWSPEC_PREFIXES=203.0.113.0/24,2001:db8::/48",
	}
}

func TestFlowSpecReachesAPeer(t *testing.T) {
	testbed.NeedTool(t, "birdc")
	network, dir := testbed.NewNetwork(t), t.TempDir()
	peer := startBird(t, network.Client, t.TempDir(), upstreamConfig)
	config := "router id 203.0.113.2;\nprotocol device {}\n" +
		strings.NewReplacer("/run/", dir+"/", "local as", "connect delay time 1; connect retry time 1; local as").Replace(documentedConfig(t))
	own := startBird(t, network.Server, dir, config) // before the folder is there, as at boot
	folder := own.path("baleen-flowspec")
	must(t, os.Mkdir(folder, 0o755))
	hook := func(input []byte, status int) string {
		t.Helper()
		return run(t, "./flowspec-bird", input, status, settings(folder, own.path("ctl"))...)
	}
	tell := func(kind attack.EventKind, a attack.Attack) { t.Helper(); hook(event(t, kind, a), 0) }
	const (
		ntp  = "flow4 { dst 203.0.113.2/32; proto 17; sport 123; length >= 468; }"
		dns  = "flow4 { dst 203.0.113.0/24; proto 17; sport 53; length >= 468; }"
		ssdp = "flow6 { dst 2001:db8::2/128; next header 17; sport 1900; length >= 468; }"
	)

	first := flood("20260101-120000", reflection("203.0.113.2/32", 123), attack.Rule{}, reflection("203.0.113.0/24", 53))
	second := flood("20260101-120000-2", reflection("2001:db8::2/128", 1900), reflection("203.0.113.2/32", 123))
	tell(attack.Start, first)
	peer.has(ntp, dns)
	tell(attack.Start, second)
	peer.has(ntp, dns, ssdp)

	first.Rules[2].Lapsed = true
	tell(attack.Change, first)
	peer.has(ntp, ssdp)

	// The second attack still needs the route that they share.
	first.End, second.Rules[0].Lapsed = new(time.Now()), true
	tell(attack.End, first)
	tell(attack.Change, second)
	peer.has(ntp)

	// A withdrawal that BIRD has refused is made up for by the next attempt.
	second.End = first.End
	must(t, os.WriteFile(own.path("bird.conf"), []byte("nonsense"), 0o600))
	if output := hook(event(t, attack.End, second), exitForNow); !strings.Contains(output, "syntax error") {
		t.Errorf("BIRD's reason is missing: %s", output)
	}
	must(t, os.WriteFile(own.path("bird.conf"), []byte(config), 0o600))
	tell(attack.End, second)
	peer.has()

	// The record makes up for events that never came.
	record := func(attacks ...attack.Attack) []byte {
		return encode(t, map[string]any{"version": 1, "attacks": attacks})
	}
	hook(record(first, flood("third", reflection("203.0.113.0/24", 53))), 0)
	peer.has(dns)
	hook(record(first), 0)
	peer.has()
}

func TestFlowSpecAnnouncesNothingElse(t *testing.T) {
	good := event(t, attack.Start, flood("a", reflection("203.0.113.2/32", 123)))
	for _, c := range []struct {
		from, to string
		status   int
	}{
		{`800000000`, `799999999`, 0},
		{`"id":"a"`, `"id":"a","monitor":true`, 0},
		{`"lapsed":false`, `"lapsed":false,"monitor":true`, 0},
		{`203.0.113.2/32`, `203.0.112.0/23`, 0},
		{`203.0.113.2/32`, `2001:db8::2%a;b/128`, exitFinal},
		{`"source_port":123`, `"source_port":"123; }"`, exitFinal},
		{`"source_port":123`, `"source_port":65536`, exitFinal},
		{`"source_port":123`, `"source_port":123,"dscp":1`, exitFinal},
		{`"id":"a"`, `"id":"a {"`, exitFinal},
		{`"version":1`, `"version":2`, exitFinal},
	} {
		folder := t.TempDir()
		input := bytes.Replace(good, []byte(c.from), []byte(c.to), 1)
		output := run(t, "./flowspec-bird", input, c.status, settings(folder, filepath.Join(folder, "none"))...)
		if files, err := os.ReadDir(folder); err != nil || len(files) > 0 {
			t.Errorf("%s: it wrote %v: %v\n%s", c.to, files, err, output)
		}
	}
}
