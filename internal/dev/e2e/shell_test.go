package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"

	"github.com/baleen-xdp/baleen/internal/cli"
)

// asCommand makes the test binary act as baleen, for tests that need a process of its own.
const asCommand = "BALEEN_TEST_AS_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		cli.Main()
	}
	os.Exit(m.Run())
}

// A shell runs commands in this process, with files in a folder of its own.
type shell struct {
	testing.TB
	dir    string
	pinDir string
	stdin  io.Reader
	// ssh is the value of SSH_CONNECTION.
	ssh string
	// within runs a command where it belongs.
	within func(func())
}

func newShell(t testing.TB) *shell {
	dir := t.TempDir()
	return &shell{TB: t, dir: dir, pinDir: filepath.Join(dir, "pins"), stdin: strings.NewReader(""), within: func(f func()) { f() }}
}

type result struct {
	t              testing.TB
	stdout, stderr string
}

func (s *shell) env(stdout, stderr io.Writer) cli.Env {
	return cli.Env{
		Stdin: s.stdin, Stdout: stdout, Stderr: stderr,
		Getenv: func(name string) string {
			return map[string]string{"BALEEN_PIN_DIR": s.pinDir, "BALEEN_STATE_DIR": s.path("state"), "SSH_CONNECTION": s.ssh}[name]
		},
		Resolver: func(string) ([]netip.Addr, error) { return nil, errors.New("no such host") },
	}
}

// run fails the test unless the command exits with the code.
func (s *shell) run(code int, args ...string) result {
	s.Helper()
	var stdout, stderr strings.Builder
	var got int
	s.within(func() { got = cli.Run(s.env(&stdout, &stderr), args) })
	if got != code {
		s.Fatalf("baleen %s: exit %d, want %d\n%s%s", strings.Join(args, " "), got, code, &stdout, &stderr)
	}
	return result{s.TB, stdout.String(), stderr.String()}
}

func (s *shell) ok(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *shell) path(name string) string { return filepath.Join(s.dir, name) }

func (s *shell) write(name, content string) string {
	s.Helper()
	s.ok(os.WriteFile(s.path(name), []byte(content), 0o644))
	return s.path(name)
}

func (s *shell) read(path string) string {
	s.Helper()
	content, err := os.ReadFile(path)
	s.ok(err)
	return string(content)
}

// policy writes a policy of top-level rules, each given as the inside of a YAML mapping.
func (s *shell) policy(rules ...string) string {
	return s.write("policy.yaml", "version: 1\nrules:\n  - {"+strings.Join(rules, "}\n  - {")+"}\n")
}

// pcap is written by another library than the one under test. Frames are cut to the snapshot length.
func (s *shell) pcap(snapshot int, frames ...[]byte) string {
	s.Helper()
	var file bytes.Buffer
	writer := pcapgo.NewWriter(&file)
	s.ok(writer.WriteFileHeader(uint32(snapshot), layers.LinkTypeEthernet))
	for i, frame := range frames {
		kept := frame[:min(len(frame), snapshot)]
		s.ok(writer.WritePacket(gopacket.CaptureInfo{Timestamp: time.Unix(int64(i+1), 0), CaptureLength: len(kept), Length: len(frame)}, kept))
	}
	return file.String()
}

const wholePackets = 65535

func (s *shell) capture(frames ...[]byte) string {
	return s.write("in.pcap", s.pcap(wholePackets, frames...))
}

func (r result) prints(want string) result {
	r.t.Helper()
	if r.stdout != want {
		r.t.Errorf("standard output is\n%s\nwant\n%s", r.stdout, want)
	}
	return r
}

// says checks that standard error holds each part exactly once, and is empty if there are none.
func (r result) says(parts ...string) result {
	r.t.Helper()
	if len(parts) == 0 && r.stderr != "" {
		r.t.Errorf("standard error is not empty:\n%s", r.stderr)
	}
	for _, part := range parts {
		if strings.Count(r.stderr, part) != 1 {
			r.t.Errorf("want %q once on standard error:\n%s", part, r.stderr)
		}
	}
	return r
}

// counters is the JSON of replay and status, spelled out again because it is a promise.
type counters struct {
	Version                   int
	Passed, Dropped, Answered struct{ Packets, Bytes int }
	Routes                    []struct {
		Route, Profile            string
		Passed, Dropped, Answered struct{ Packets, Bytes int }
	}
	Rules []struct {
		Route, Profile, Rule, Verdict string
		Packets, Bytes                int
	}
	Cookies    *struct{ Sent, Accepted, Refused int }
	Known      *struct{ Entries, Capacity int }
	Interfaces []struct {
		Name, Hook, Policy string
		Applied            time.Time
		Devices            []struct{ Name, Hook string }
		Leftover           bool
		Faults             []string
	}
}

func (r result) counters() counters {
	r.t.Helper()
	var c counters
	decoder := json.NewDecoder(strings.NewReader(r.stdout))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&c); err != nil || c.Version != 1 || c.Rules == nil || c.Routes == nil {
		r.t.Fatalf("bad JSON (%v):\n%s", err, r.stdout)
	}
	return c
}

// packets returns the count of a rule, or -1 if it has no row.
func (c counters) packets(rule string) int {
	for _, row := range c.Rules {
		if row.Rule == rule {
			return row.Packets
		}
	}
	return -1
}
