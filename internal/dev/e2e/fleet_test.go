package e2e

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/baleen-xdp/baleen/internal/cli"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

// overview and history are the JSON of fleet status and fleet history, spelled out again because they are promises.
type overview struct {
	Version, Revision, Canary int
	Group                     string
	Nodes                     []struct {
		Name, State, Kernel, Release string
		Revision                     int
		Reported                     time.Time
		Passed                       int     `json:"passed_per_second"`
		Dropped                      int     `json:"dropped_per_second"`
		DropShare                    float64 `json:"drop_share"`
		Errors                       []string
	}
}

type history struct {
	Version   int
	Group     string
	Revisions []struct {
		Revision, Bytes                                  int
		State, Reason, Checksum, Author, Policy, Message string
		Pushed                                           time.Time
	}
}

func decodeOutput[T any](r result) (value T) {
	r.t.Helper()
	decoder := json.NewDecoder(strings.NewReader(r.stdout))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&value); err != nil || !strings.Contains(r.stdout, `"version": 1,`) {
		r.t.Fatalf("bad JSON (%v):\n%s", err, r.stdout)
	}
	return value
}

func TestFleetUsage(t *testing.T) {
	s := newShell(t)
	words := strings.NewReplacer("ETCD", "--etcd http://127.0.0.1:1", "TLS", "--etcd https://127.0.0.1:1")
	for line, message := range map[string]string{
		"fleet":                                              "no command",
		"fleet status":                                       "missing --etcd",
		"fleet status --etcd 127.0.0.1:1":                    "such as https://",
		"fleet status --etcd http://127.0.0.1":               "with a port",
		"fleet status --etcd http://127.0.0.1:1/v3":          "no path",
		"fleet status --etcd http://me:secret@127.0.0.1:1":   "no user or password",
		"fleet status ETCD TLS":                              "mixes http and https",
		"fleet status ETCD --etcd-ca ca.pem":                 "starts with https://",
		"fleet status TLS --etcd-cert c.pem":                 "go together",
		"fleet status ETCD --etcd-user me":                   "needs --etcd-password-file",
		"fleet status ETCD --etcd-user me:secret":            "only a name",
		"fleet status ETCD --etcd-password-file f":           "needs --etcd-user",
		"fleet history ETCD --group a/b":                     `--group "a/b"`,
		"fleet push ETCD":                                    "missing POLICY",
		"fleet push p ETCD --canary 0%":                      "--canary takes",
		"fleet push p ETCD --canary 0.05":                    "--canary takes",
		"fleet push p ETCD --canary 101%":                    "--canary takes",
		"fleet push p ETCD --canary NaN%":                    "--canary takes",
		"fleet push p ETCD --canary 1 --max-drop-share 20":   "with the sign",
		"fleet push p ETCD --canary 1 --soak -1s":            "a time cannot be negative",
		"fleet push p ETCD --canary 1 --soak 2d":             "--soak takes",
		"fleet set add s 192.0.2.1 ETCD --ttl 3651d":         "--ttl takes up to",
		"fleet push p ETCD --max-drop-share 20%":             "need --canary",
		"fleet push p ETCD --keep 1":                         "from 2 to 100",
		"fleet rollback ETCD last":                           "REVISION is a number",
		"fleet rollback ETCD --timeout 0":                    "--timeout takes",
		"fleet set add s ETCD":                               "missing PREFIX",
		"fleet set add s 192.0.2.1 ETCD --ttl 0":             "--ttl must",
		"fleet set add s 192.0.2.1 ETCD --ttl 999999h":       "--ttl takes up to",
		"serve -i nowhere --listen off ETCD":                 "missing --node",
		"serve -i nowhere --listen off --node n":             "missing --etcd",
		"serve -i nowhere --listen off ETCD --node ../n":     `--node "../n"`,
		"serve --listen off ETCD --node n":                   "missing -i",
		"serve p.yaml -i nowhere --listen off ETCD --node n": "no POLICY",
	} {
		if r := s.run(2, strings.Fields(words.Replace(line))...).prints("").says(message, "usage: baleen"); strings.Contains(r.stderr, "secret") {
			t.Errorf("%s shows the password: %s", line, r.stderr)
		}
	}
}

func TestFleetWithNoNodes(t *testing.T) {
	t.Parallel()
	s, etcd := newShell(t), testbed.NewEtcd(t)
	fleet := func(code int, args ...string) result {
		t.Helper()
		return s.run(code, append(append([]string{"fleet"}, args...), "--etcd", etcd.URL, "--group", "dns")...)
	}
	fleet(0, "status").prints("dns has no revision; 0 live nodes\n")
	fleet(0, "history").prints("dns has no revision\n")
	fleet(1, "rollback").says("no revision yet")
	fleet(2, "push", s.policy("name: a, match: udp prot 53, action: drop")).says("policy.yaml:3:")
	if keys := etcd.Keys("/"); len(keys) > 0 {
		t.Errorf("etcd has %v", keys)
	}

	const hostile = "a\x1b[2J\u202e\nb"
	policy := s.write("p.yaml", "version: 1\nsets: {bad: []}\nrules: [{name: bad, match: src net @bad, action: drop}]\n")
	fleet(1, "push", policy, "--wait", "-m", hostile).shows("pushed revision 1 to dns (sent 1 of 1 chunk").says("no node of the group dns is live")
	fleet(0, "push", policy).shows("revision 1 of dns is this policy already (sent 0 of 1 chunk")
	fleet(2, "set", "add", "bed", "192.0.2.1").says(`did you mean "bad"`)
	fleet(0, "set", "add", "bad", "192.0.2.0-192.0.2.2", "192.0.2.0/24", "--ttl", "1h").prints("added 3 entries to bad\n")
	fleet(0, "set", "del", "bad", "192.0.2.2").prints("deleted 1 entry from bad\n").says("still has the added entry 192.0.2.0/24")
	fleet(0, "set", "list", "--json").shows(`"version": 1`, `"192.0.2.0/31"`, `"seconds_left"`)
	fleet(0, "push", s.policy("name: other, match: udp, action: drop"))
	fleet(0, "rollback").prints("dns goes from revision 2 to 1\n")
	if h := decodeOutput[history](fleet(0, "history", "--json")).Revisions; h[0].State != "rolled-back" || h[1].State != "current" || h[1].Message != hostile {
		t.Errorf("the history is %+v", h)
	}

	quoted, err := json.Marshal(hostile)
	s.ok(err)
	etcd.Ctl("put", "/baleen/dns/nodes/"+hostile, strings.ReplaceAll(`{"format":1,"kernel":X,"mode":X,"problems":[X]}`, "X", string(quoted)))
	etcd.Ctl("put", "/baleen/dns/nodes/mute", "rot")
	etcd.Ctl("put", "/baleen/dns/plan/entries/"+hostile+"/192.0.2.0/24", `{"format":1}`)
	for _, r := range []result{
		fleet(0, "status").shows("mute: its status cannot be read"), fleet(0, "status", "--json"), fleet(0, "history"), fleet(0, "set", "list"),
		fleet(1, "rollback", "1", "--wait", "--timeout", "1ms"),
	} {
		if text := r.stdout + r.stderr; strings.Contains(text, "\nb ") || strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) {
			t.Errorf("unsafe output %q", text)
		}
	}
}

func TestFleetPasswords(t *testing.T) {
	t.Parallel()
	s, etcd := newShell(t), testbed.NewEtcd(t)
	for _, line := range []string{
		"user add root:toor", "user grant-role root root", "user add me:sesame", "role add web",
		"role grant-permission web --prefix readwrite /baleen/web/", "user grant-role me web", "auth enable",
	} {
		etcd.Ctl(strings.Fields(line)...)
	}
	push := func(code int, args ...string) result {
		t.Helper()
		return s.run(code, append([]string{"fleet", "push", s.policy("name: a, match: udp, action: drop"), "--etcd", etcd.URL, "--group", "web"}, args...)...)
	}
	withFile := func(content string) []string {
		return []string{"--etcd-user", "me", "--etcd-password-file", s.write("password", content)}
	}
	push(1).says("give --etcd-user")
	push(1, withFile("wrong\n")...).says("invalid user ID or password")
	push(1, withFile("me\nsesame\n")...).says("must hold one line")
	push(1, append(withFile("sesame"), "--group", "dns")...).says("permission denied")
	push(0, withFile("\ufeffsesame \r\n")...).shows("pushed revision 1")

	var stdout strings.Builder
	env := s.env(&stdout, &stdout)
	env.Getenv = func(name string) string {
		return map[string]string{"BALEEN_ETCD": etcd.URL, "BALEEN_ETCD_USER": "me", "BALEEN_ETCD_PASSWORD": "sesame"}[name]
	}
	if cli.Run(env, []string{"fleet", "status", "--group", "web"}) != 0 || !strings.Contains(stdout.String(), "web is at revision 1") {
		t.Errorf("from the environment: %s", &stdout)
	}
}
