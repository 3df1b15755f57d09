package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/baleen-xdp/baleen/client"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

// A panel is a client of the API, which holds every exchange to the daemon's OpenAPI description.
type panel struct {
	lab
	*client.Client
	socket   string
	direct   *http.Transport
	schemas  *jsonschema.Compiler
	paths    map[string]map[string]any
	answered map[string]bool // by method and path
}

func (l lab) newPanel(socket string) *panel {
	p := &panel{lab: l, socket: socket, schemas: jsonschema.NewCompiler(), answered: map[string]bool{}}
	p.direct = &http.Transport{DisableKeepAlives: true, DialContext: func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", socket) }}
	_, text := p.raw(http.MethodGet, "openapi.json", "")
	description, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	var parts struct{ Paths map[string]map[string]any }
	l.ok(errors.Join(err, p.schemas.AddResource("api.json", description), json.Unmarshal([]byte(text), &parts)))
	p.paths, p.Client = parts.Paths, client.NewHTTP("http://localhost", &http.Client{Transport: p})
	return p
}

func (p *panel) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := p.direct.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	body, err := io.ReadAll(response.Body)
	p.ok(errors.Join(err, response.Body.Close()))
	response.Body = io.NopCloser(bytes.NewReader(body))
	for path, methods := range p.paths {
		method, outcome := strings.ToLower(request.Method), "default"
		if methods[method] == nil || !regexp.MustCompile("^"+regexp.MustCompile(`\{\w+\}`).ReplaceAllString(path, "[^/]+")+"$").MatchString(request.URL.EscapedPath()) {
			continue
		}
		if response.StatusCode == http.StatusOK {
			outcome, p.answered[method+" "+path] = "200", true
		}
		schema, err := p.schemas.Compile(fmt.Sprintf("api.json#/paths/%s/%s/responses/%s/content/application~1json/schema", strings.ReplaceAll(path, "/", "~1"), method, outcome))
		p.ok(err)
		value, err := jsonschema.UnmarshalJSON(bytes.NewReader(body))
		p.ok(errors.Join(err, schema.Validate(value)))
		return response, nil
	}
	return nil, fmt.Errorf("%s %s is not described", request.Method, request.URL)
}

func (p *panel) raw(method, path, body string) (status int, _ string) {
	request, err := http.NewRequestWithContext(p.Context(), method, "http://localhost/v1/"+path, strings.NewReader(body))
	p.ok(err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded") // as from curl -d
	response, err := p.direct.RoundTrip(request)
	p.ok(err)
	text, err := io.ReadAll(response.Body)
	p.ok(errors.Join(err, response.Body.Close()))
	return response.StatusCode, string(text)
}

// changes returns a check of a call's result.
func (p *panel) changes(count int) func(client.Result, error) {
	return func(result client.Result, err error) {
		p.Helper()
		if err != nil || result.Count != count {
			p.Fatalf("the result is %+v (%v), want a count of %d", result, err, count)
		}
	}
}

func (p *panel) refuses(status int, cause string) func(client.Result, error) []client.Problem {
	return func(_ client.Result, err error) []client.Problem {
		p.Helper()
		refusal, is := errors.AsType[*client.Error](err)
		if !is || refusal.Status != status || !strings.Contains(refusal.Message, cause) {
			p.Fatalf("the error is %#v, want %d and %q", err, status, cause)
		}
		return refusal.Mistakes
	}
}

// socketPath is short enough for an address, whatever the test's name.
func (l lab) socketPath() string {
	folder, err := os.MkdirTemp("", "api")
	l.ok(err)
	l.Cleanup(func() { l.ok(os.RemoveAll(folder)) })
	return folder + "/api.sock"
}

func TestAPIDoesWhatItDescribes(t *testing.T) {
	t.Parallel()
	l, ctx := newLab(t), t.Context()
	policy, socket := l.host(), l.socketPath()
	l.customer("a", 1, "game")
	l.customer("b", 2, "game")
	l.write("customers/host.yaml", "sets: {bad: []}\nroutes: [{name: bad, match: src net @bad, profile: closed}, {name: club, match: udp dst port 3 and not known, profile: closed}]\n")
	l.serve(policy, "-i", eth0, "--api", socket)
	p := l.newPanel(socket)
	drops := func(source string, port uint16, times int) bool {
		return l.drops(eth0, testbed.Layers{Src: netip.MustParseAddr(source)}.UDP(port, nil), times)
	}

	drops("10.0.0.1", 1, 3)
	drops("10.0.0.1", 2, 4)
	if own, err := p.Status(ctx, "a"); err != nil || own.Passed.Packets != 2 || own.Dropped.Packets != 1 || len(own.Routes) != 1 || own.Interfaces != nil {
		t.Errorf("a route's status is %+v (%v)", own, err)
	}
	if all, err := client.New(socket).Status(ctx, ""); err != nil || all.Dropped.Packets != 3 || len(all.Rules) != len(l.status().Rules) || all.Interfaces[0].Name != eth0 {
		t.Errorf("the status is %+v (%v)", all, err)
	}
	p.changes(1)(p.LiftBans(ctx, "a", "10.0.0.0/8"))
	if bans, err := p.Bans(ctx, ""); err != nil || len(bans) != 1 || bans[0].Route != "b" || bans[0].Source != "10.0.0.1/32" {
		t.Errorf("the bans are %+v (%v)", bans, err)
	}

	many := []string{"2001:db8::/32"}
	for i := range 12000 {
		many = append(many, fmt.Sprintf("10.9.%d.%d/32", i>>8, i&255))
	}
	p.changes(len(many))(p.AddEntries(ctx, "bad", client.NewEntries{Prefixes: many, TTL: "1h"}))
	p.changes(2)(p.DeleteEntries(ctx, "bad", many[:2]...))
	p.refuses(422, "prefixes[1]")(p.AddEntries(ctx, "bad", client.NewEntries{Prefixes: []string{"10.8.0.1", "10.8.0.300"}}))
	p.refuses(404, `did you mean "bad"`)(p.AddEntries(ctx, "bat", client.NewEntries{Prefixes: many[:1]}))
	entries, err := p.Entries(ctx, "bad")
	if err != nil || !slices.EqualFunc(entries, many[2:], func(e client.Entry, prefix string) bool { return e.Prefix == prefix && !e.Expires.IsZero() }) {
		t.Errorf("the pages have %d entries (%v)", len(entries), err)
	}
	if sets, err := p.Sets(ctx); err != nil || !slices.Equal(sets, []string{"bad"}) || !drops("10.9.0.1", 9, 1) || drops("10.9.0.0", 9, 1) || drops("10.8.0.1", 9, 1) {
		t.Errorf("the set of %v is not as it was left (%v)", sets, err)
	}

	p.changes(1)(p.AddRule(ctx, "nine", client.NewRule{Match: "udp dst port 9", TTL: "1m"}))
	dropped := drops("10.0.0.1", 9, 1)
	if rules, err := p.Rules(ctx); err != nil || !dropped || len(rules) != 1 || rules[0].Packets != 1 {
		t.Errorf("the rules are %+v (%v)", rules, err)
	}
	p.refuses(422, "prot")(p.AddRule(ctx, "nine", client.NewRule{Match: "udp prot 9"}))
	p.changes(1)(p.DeleteRule(ctx, "nine"))
	p.refuses(404, "no added rule")(p.DeleteRule(ctx, "nine"))

	p.changes(2)(p.Trust(ctx, client.NewKnown{Addresses: []string{"10.0.0.1", "10.0.0.2"}, TTL: "5m"}))
	p.changes(1)(p.Forget(ctx, "", "10.0.0.2"))
	if known, err := p.Known(ctx, "", "10.0.0.0/8"); err != nil || len(known) != 1 || drops("10.0.0.1", 3, 1) || !drops("10.0.0.2", 3, 1) {
		t.Errorf("the known sources are %+v (%v)", known, err)
	}
	if attacks, err := p.Attacks(ctx, "a"); err != nil || len(attacks) > 0 {
		t.Errorf("the attacks are %+v (%v)", attacks, err)
	}

	p.changesPolicies(drops)
	for path, methods := range p.paths {
		for method := range maps.Keys(methods) {
			if !p.answered[method+" "+path] {
				t.Errorf("no call of the client reaches %s %s", method, path)
			}
		}
	}
}

func (p *panel) changesPolicies(drops func(source string, port uint16, times int) bool) {
	ctx := p.Context()
	proposed := func(name, text string) client.Policy { return client.Policy{Files: map[string]string{name: text}} }
	p.changes(4)(p.Check(ctx, client.Policy{}))
	p.changes(5)(p.Check(ctx, proposed("customers/c.yaml", "routes: [{name: c, match: udp dst port 4, profile: closed}]")))
	twin := p.refuses(422, "a.yaml")(p.Check(ctx, proposed("customers/c.yaml", "routes:\n  - {name: a, profile: closed, match: udp}\n  - {name: c, profile: x, match: udp}")))
	if len(twin) != 2 || twin[0].File != p.path("customers/c.yaml") || twin[1].Line != 3 {
		p.Errorf("the mistakes are %+v", twin)
	}
	p.refuses(422, "does not name")(p.Check(ctx, proposed("customer/c.yaml", "routes: []")))
	secret := "sets: {s: {file: " + p.write("secret", "SECRET\n") + "}}\n"
	p.refuses(422, "not sent")(p.Check(ctx, proposed("customers/c.yaml", secret)))
	p.refuses(422, "not sent")(p.Check(ctx, client.Policy{Text: "version: 1\n" + secret}))
	p.refuses(422, "would lose")(p.Apply(ctx, client.Change{Policy: proposed("customers/c.yaml", "routes: []")}))

	p.customer("c", 4, "closed")
	p.changes(1)(p.Apply(ctx, client.Change{Confirm: "5m"}))
	if status, err := p.Status(ctx, ""); err != nil || status.Interfaces[0].ConfirmSecondsLeft == 0 || !drops("10.0.0.1", 4, 1) {
		p.Errorf("the new customer does not wait to be confirmed: %+v (%v)", status.Interfaces, err)
	}
	p.changes(1)(p.Confirm(ctx))
	p.refuses(409, "no policy waits")(p.Confirm(ctx, eth0))

	whole := client.Policy{Text: hostingPolicy, Files: map[string]string{"customers/d.yaml": "routes: [{match: udp dst port 5, profile: closed}]"}}
	p.changes(1)(p.Apply(ctx, client.Change{Policy: whole}))
	if drops("10.0.0.1", 4, 1) || !drops("10.0.0.1", 5, 1) {
		p.Error("the policy that was sent is not in force")
	}
	p.changes(1)(p.Apply(ctx, client.Change{Confirm: "1s"}))
	p.eventually("that is taken back", func() bool { return drops("10.0.0.1", 5, 1) })
}

func TestAPIRefusesInJSONAndWaitsForNobody(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	policy, socket := l.host(), l.socketPath()
	l.customer("a", 1, "game")
	l.run(2, "serve", "--api", "127.0.0.1:8080").says("reverse proxy")
	l.run(1, "serve", "--listen", "off", "--api", filepath.Dir(socket)).says("not a socket")
	l.serve(policy, "-i", eth0, "--api", socket).kill()
	if info, err := os.Stat(socket); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the socket is %v (%v)", info, err)
	}
	l.serve(policy, "-i", eth0, "--api", socket, "--api-group", "4242")
	if info, err := os.Stat(socket); err != nil || info.Mode().Perm() != 0o660 || info.Sys().(*syscall.Stat_t).Gid != 4242 {
		t.Errorf("the group's socket is %v (%v)", info, err)
	}
	for _, start := range slices.Repeat([]string{"GET /v1/sta", "POST /v1/apply HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n{"}, 20) {
		slow, err := net.Dial("unix", socket)
		l.ok(err)
		l.keep(slow)
		l.send(slow, start)
	}
	p := l.newPanel(socket)
	p.changes(1)(p.Apply(t.Context(), client.Change{}))
	for _, c := range []struct {
		call, body string
		status     int
		cause      string
	}{
		{"GET nothing", "", 404, "no such path"},
		{"PUT status", "", 405, "only GET"},
		{"GET status?route=", "", 400, "empty"},
		{"GET status?route=a&route=b", "", 400, "repeated"},
		{"GET status?route=a;b", "", 400, "malformed"},
		{"GET status?rout=a", "", 422, "rout"},
		{"GET status?route=%1b[2J", "", 404, "no route"},
		{"GET status?limit=0", "", 422, "limit"},
		{"GET bans?after=*", "", 422, "after"},
		{"DELETE bans", "", 422, "prefix"},
		{"PUT rules/a", `{"match": "udp", "limit": ""}`, 422, "limit"},
		{"PUT rules/a", `{"match": "udp", "limit": null}`, 400, "limit"},
		{"PUT rules/a", `{"match": "udp", "limt": "1/s"}`, 422, "limt"},
		{"PUT rules/a", `{"match": ""}`, 422, "empty"},
		{"PUT rules/a", `{"match": "udp", "ttl": "0s"}`, 422, "more than 0"},
		{"PUT rules/a", `{"match": "udp"`, 400, "JSON"},
		{"PUT rules/a%20b", `{"match": "udp"}`, 422, "name of a rule"},
		{"POST apply", `{"policy": ""}`, 422, "policy"},
		{"POST apply", `{"confirm": "2d"}`, 422, "24h"},
		{"POST apply", `{"interfaces": ["eth9"]}`, 409, "eth9"},
		{"POST known", strings.Repeat(" ", 4<<20+1), 413, "large"},
	} {
		method, path, _ := strings.Cut(c.call, " ")
		status, text := p.raw(method, path, c.body)
		var refusal client.Error
		if err := json.Unmarshal([]byte(text), &refusal); err != nil || status != c.status || refusal.Status != status || !strings.Contains(refusal.Message, c.cause) {
			t.Errorf("%s %.40s gives %d %s", c.call, c.body, status, text)
		}
	}
	l.wantAdded()
}
