package metrics_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/baleen-xdp/baleen/internal/cli"
	"github.com/baleen-xdp/baleen/internal/control/metrics"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

// With this variable set, the test binary is the baleen command.
const asCommand = "BALEEN_TEST_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		os.Exit(cli.Run(cli.Env{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, Getenv: os.Getenv}, os.Args[1:]))
	}
	os.Exit(m.Run())
}

const policyForm = `version: 1
guard: {}
sets: {abusers: {url: 'http://127.0.0.1:8080/'}}
patterns: {floods: [%s]}
rules:
  - {name: abusers, match: src net @abusers, action: drop}
  - {name: syn, match: tcp dst port 443, action: syncookie}
  - {name: prove, match: tcp dst port 8443, action: challenge, challenge: tcp}
  - {name: slow, match: udp dst port 53, action: drop, limit: {rate: 1/h, burst: 1, per: src}, ban: {for: 1h}}
routes: [{name: arena, match: udp dst port 27015, profile: game}]
profiles:
  game:
    rules:
      - {name: all, action: count}
      - {name: flood, match: payload ~ @floods, action: drop}
`

const prometheusConfig = `global: {scrape_interval: 250ms}
scrape_configs: [{job_name: baleen, static_configs: [{targets: ['127.0.0.1:9464']}]}]
`

// A server is a namespace that runs programs, with a folder for their files.
type server struct {
	*testbed.Network
	t   *testing.T
	dir string
}

func (s server) write(name, text string) {
	s.t.Helper()
	if err := os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o600); err != nil {
		s.t.Fatal(err)
	}
}

func (s server) start(program string, args ...string) *exec.Cmd {
	s.t.Helper()
	command := exec.CommandContext(s.t.Context(), program, args...)
	command.Dir, command.Stderr = s.dir, s.t.Output()
	command.Env = append(os.Environ(), asCommand+"=1", "BALEEN_PIN_DIR="+s.PinDir, "BALEEN_STATE_DIR="+filepath.Join(s.dir, "state"))
	s.Server.Do(func() {
		if err := command.Start(); err != nil {
			s.t.Fatal(err)
		}
	})
	s.t.Cleanup(func() { _ = command.Wait() })
	return command
}

// get returns nothing while nothing answers.
func (s server) get(address string) string {
	client := http.Client{Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(_ context.Context, network, address string) (conn net.Conn, err error) {
			s.Server.Do(func() { conn, err = net.Dial(network, address) })
			return conn, err
		},
	}}
	response, err := client.Get(address)
	if err != nil {
		return ""
	}
	defer func() { _ = response.Body.Close() }()
	body, _ := io.ReadAll(response.Body)
	return string(body)
}

// await returns the first answer that has all the parts.
func (s server) await(address string, parts ...string) string {
	s.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		text := s.get(address)
		missing := slices.IndexFunc(parts, func(part string) bool { return !strings.Contains(text, part) })
		if missing < 0 {
			return text
		} else if time.Now().After(deadline) || strings.Contains(text, `"bad_data"`) {
			s.t.Fatalf("%s lacks %s:\n%s", address, parts[missing], text)
		}
	}
}

func (s server) awaitMetrics(lines ...string) string {
	s.t.Helper()
	for i, line := range lines {
		lines[i] = "\n" + line + "\n"
	}
	return s.await("http://127.0.0.1:9464/metrics", lines...)
}

func (s server) awaitQuery(query, part string) {
	s.t.Helper()
	s.await("http://127.0.0.1:9090/api/v1/query?query="+url.QueryEscape(query), part)
}

func (s server) serveFeed(list string) {
	web := &httptest.Server{Config: &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, list)
	})}}
	s.Server.Do(func() {
		var err error
		if web.Listener, err = net.Listen("tcp", "127.0.0.1:8080"); err != nil {
			s.t.Fatal(err)
		}
	})
	web.Start()
	s.t.Cleanup(web.Close)
}

func (s server) reload(daemon *exec.Cmd, patterns string) {
	s.t.Helper()
	s.write("policy.yaml", fmt.Sprintf(policyForm, patterns))
	if err := daemon.Process.Signal(syscall.SIGHUP); err != nil {
		s.t.Fatal(err)
	}
}

func TestPrometheusScrapesTheDaemon(t *testing.T) {
	s := server{testbed.NewNetwork(t), t, t.TempDir()}
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	s.serveFeed("10.0.0.0/8\n")
	s.write("prometheus.yaml", prometheusConfig)
	s.start(testbed.NeedTool(t, "prometheus"), "--config.file=prometheus.yaml", "--storage.tsdb.path=data", "--web.listen-address=127.0.0.1:9090", "--log.level=error")
	s.write("policy.yaml", fmt.Sprintf(policyForm, `'7:/^getinfo/', '8:/^getstatus/', '9:/needle/', '9:/thorn/', '10:/unseen/'`))
	daemon := s.start(self, "serve", "policy.yaml", "-i", testbed.Interface)
	s.awaitMetrics("baleen_interfaces 1", `baleen_reloads_total{result="success"} 1`)

	var bytes int
	send := func(port uint16, payloads ...string) {
		for _, payload := range payloads {
			frame := testbed.Layers{}.UDP(port, []byte(payload))
			bytes += len(frame)
			s.Client.Send(testbed.Interface, frame)
		}
	}
	send(53, "a", "b", "c")
	bytes = 0
	send(27015, "getinfo", "getstatus", "getstatus and more than sixteen bytes", "a needle", "a thorn", "a needle and a thorn", "clean")
	if err := s.start(self, "set", "add", "abusers", "172.16.0.0/12").Wait(); err != nil {
		t.Fatal(err)
	}
	text := s.awaitMetrics(
		`baleen_packets_total{profile="game",route="arena",rule="flood",verdict="drop"} 6`,
		`baleen_route_packets_total{profile="game",route="arena",verdict="pass"} 1`,
		fmt.Sprintf(`baleen_bytes_total{profile="game",route="arena",rule="all",verdict="count"} %d`, bytes),
		`baleen_pattern_matches_total{id="7",list="floods"} 1`, `baleen_pattern_matches_total{id="8",list="floods"} 2`,
		`baleen_pattern_matches_total{id="9",list="floods"} 3`,
		`baleen_bans{profile="",route="",rule="slow",verdict="drop"} 1`,
		`baleen_table_entries{table="buckets"} 1`, `baleen_table_entries{table="bans"} 1`, `baleen_table_entries{table="added"} 1`,
	)
	promtool(t, text, "check", "metrics")
	for _, name := range metrics.Names() {
		if wanted := !strings.HasPrefix(name, "baleen_fleet_"); strings.Contains(text, "\n"+name) != wanted {
			t.Errorf("%s is wanted: %v", name, wanted)
		}
	}
	if strings.Contains(text, `id="10"`) || strings.Contains(text, "\nbaleen_table_bytes 0\n") {
		t.Error(text)
	}

	// Counts follow the id when patterns move, and a policy that is refused changes none.
	s.reload(daemon, `'1:/new/', '9:/needle/', '8:/^getstatus/'`)
	s.awaitMetrics(`baleen_reloads_total{result="success"} 2`)
	s.reload(daemon, `'/(/'`)
	send(27015, "getstatus")
	s.awaitMetrics(`baleen_reloads_total{result="failure"} 1`, "baleen_last_reload_successful 0",
		`baleen_pattern_matches_total{id="8",list="floods"} 3`, `baleen_pattern_matches_total{id="9",list="floods"} 3`)

	s.awaitQuery(`sum(baleen_packets_total{rule="flood"})`, `"7"]`)
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	if err := json.Unmarshal([]byte(read(t, dashboardFile)), &dashboard); err != nil || len(dashboard.Panels) == 0 {
		t.Fatalf("%d panels: %v", len(dashboard.Panels), err)
	}
	variables := strings.NewReplacer("$instance", ".*", "$__rate_interval", "1m")
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			s.awaitQuery(variables.Replace(target.Expr), `"value":`)
		}
	}
}
