package metrics_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/baleen-xdp/baleen/internal/added"
	"github.com/baleen-xdp/baleen/internal/control/metrics"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/guard/attack"
	"github.com/baleen-xdp/baleen/internal/kernel/dataplane"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

const (
	alertsFile    = "packaging/monitoring/alerts.yaml"
	dashboardFile = "packaging/monitoring/dashboard.json"
)

type fixed struct {
	status  dataplane.Status
	err     error
	process metrics.Process
}

func (f fixed) Status(context.Context) (dataplane.Status, error) { return f.status, nil }
func (f fixed) Usage(context.Context) (dataplane.Usage, error)   { return dataplane.Usage{}, f.err }
func (f fixed) Bans(context.Context) ([]dataplane.Ban, error)    { return nil, nil }

func (f *fixed) count(route, rule string, v verdict.Verdict, packets uint64) {
	f.status.Labels = append(f.status.Labels, verdict.Label{Route: route, Rule: rule, Verdict: v})
	f.status.Tallies = append(f.status.Tallies, verdict.Tally{Packets: packets})
}

func (f fixed) scrape() (text, warnings string) {
	recorder := httptest.NewRecorder()
	warn := func(format string, args ...any) { warnings += fmt.Sprintf(format, args...) }
	metrics.Handler(f, func() metrics.Process { return f.process }, warn).ServeHTTP(recorder, httptest.NewRequest(http.MethodGet, "/", nil))
	return recorder.Body.String(), warnings
}

func promtool(t *testing.T, input string, args ...string) {
	t.Helper()
	command := exec.Command(testbed.NeedTool(t, "promtool"), args...)
	command.Stdin = strings.NewReader(input)
	if out, err := command.CombinedOutput(); err != nil {
		t.Errorf("promtool %s: %v\n%s", args, err, out)
	}
}

func wantLines(t *testing.T, text string, lines ...string) {
	t.Helper()
	for _, line := range lines {
		if !strings.Contains(text, "\n"+line+"\n") {
			t.Fatalf("%s is not in:\n%s", line, text)
		}
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(testbed.Root(t, path))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestNamesStayText(t *testing.T) {
	var f fixed
	names := []string{`a"} 1 \ <b>`, "two\nlines", "\x1b[2J", "\xff", "\xfe", "\u202eabc", "café"}
	for _, name := range names {
		f.count(name, "r", verdict.Drop, 1)
		f.status.Attachments = append(f.status.Attachments, dataplane.Attachment{Interface: name, Policy: name, Applied: time.Now()})
	}
	text, warnings := f.scrape()
	promtool(t, text, "check", "metrics")
	if !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) {
		t.Errorf("not text: %q", text)
	}
	if got := strings.Count(text, "\nbaleen_packets_total{"); got != len(names) || warnings != "" {
		t.Errorf("%d series for %d names, and the warnings %q", got, len(names), warnings)
	}
}

func TestNoPacketIsCountedTwice(t *testing.T) {
	f := fixed{status: dataplane.Status{Cookies: &dataplane.CookieCounts{Accepted: 3, Refused: 100}}}
	f.count("", "shared", verdict.SynCookie, 5)
	f.count("web", "", verdict.SynCookie, 5)
	f.count("web", "own", verdict.SynCookie, 20)
	f.count("web", "trial", verdict.WouldSynCookie, 70)
	f.count("", "", verdict.Drop, 9)
	text, _ := f.scrape()
	wantLines(t, text, `baleen_route_packets_total{profile="",route="web",verdict="syncookie"} 25`,
		`baleen_syncookies_total{outcome="sent"} 25`, `baleen_syncookies_total{outcome="accepted"} 3`, `baleen_syncookies_total{outcome="refused"} 109`)
	if strings.Contains(text, `rule=""`) || strings.Count(text, "\nbaleen_route_packets_total") != 1 {
		t.Error(text)
	}
}

func TestAttacksHaveABoundedNumberOfSeries(t *testing.T) {
	f := fixed{process: metrics.Process{Guard: &metrics.Guard{Watching: true, Started: 70}}}
	f.status.Added = []dataplane.CountedRule{{Rule: added.Rule{Origin: added.Guard}}, {Rule: added.Rule{Origin: added.Guard}}}
	text, _ := f.scrape()
	wantLines(t, text, "baleen_guard_watching 1", "baleen_attacks_total 70", `baleen_attacks_active{kind="",mode="",route="",target=""} 0`,
		`baleen_added_rules{origin="guard"} 2`, `baleen_added_rules{origin="fleet"} 0`)

	for age := range 50 {
		target := attack.Target{Prefix: netip.MustParsePrefix("192.0.2.1/32"), Protocol: "udp", Port: new(uint16(age / 2)), Route: "a\n"}
		f.process.Guard.Active = append(f.process.Guard.Active, attack.Attack{Start: time.Unix(int64(-age), 0), Target: target, Kind: "UDP flood", Monitor: age < 42})
	}
	text, warnings := f.scrape()
	promtool(t, text, "check", "metrics")
	wantLines(t, text, `baleen_attacks_active{kind="",mode="",route="",target=""} 40`,
		`baleen_attacks_active{kind="UDP flood",mode="enforce",route="\"a\\n\"",target="192.0.2.1 udp port 24"} 2`,
		`baleen_attacks_active{kind="UDP flood",mode="monitor",route="\"a\\n\"",target="192.0.2.1 udp port 20"} 2`)
	if got := strings.Count(text, "\nbaleen_attacks_active{"); got != 6 || warnings != "" {
		t.Errorf("%d series, and the warnings %q", got, warnings)
	}
}

func TestFailedReadShowsNoCounts(t *testing.T) {
	f := fixed{err: errors.New("refused")}
	f.count("", "r", verdict.Drop, 1)
	text, warnings := f.scrape()
	wantLines(t, text, "baleen_up 0")
	if strings.Contains(text, "baleen_packets_total") || strings.Contains(text, "baleen_interfaces") || !strings.Contains(warnings, "refused") {
		t.Errorf("warnings %q with:\n%s", warnings, text)
	}
}

func TestFilesNameRealMetrics(t *testing.T) {
	for _, path := range []string{alertsFile, dashboardFile, "docs/metrics.md"} {
		for _, name := range regexp.MustCompile(`\bbaleen_\w+`).FindAllString(read(t, path), -1) {
			if !slices.Contains(metrics.Names(), name) {
				t.Errorf("%s names %s", path, name)
			}
		}
	}
	for _, name := range metrics.Names() {
		if !strings.Contains(read(t, "docs/metrics.md"), "`"+name+"`") {
			t.Errorf("the manual lacks %s", name)
		}
	}
}

func TestAlerts(t *testing.T) {
	const cases = "packaging/monitoring/alerts_test.yaml"
	promtool(t, "", "test", "rules", testbed.Root(t, cases))
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(read(t, alertsFile), -1) {
		if !strings.Contains(read(t, cases), "alertname: "+alert[1]+"\n") {
			t.Errorf("no case makes %s fire", alert[1])
		}
	}
}
