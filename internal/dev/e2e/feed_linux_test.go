package e2e

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

// serveFeed listens on the loopback of the server's namespace.
func (l lab) serveFeed(body func() string) *httptest.Server {
	handle := func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body()) }
	web := &httptest.Server{Config: &http.Server{ReadHeaderTimeout: patience, Handler: http.HandlerFunc(handle)}}
	l.Server.Do(func() {
		var err error
		web.Listener, err = net.Listen("tcp", "127.0.0.1:0")
		l.ok(err)
	})
	web.Start()
	l.Cleanup(web.Close)
	return web
}

func TestDaemonFollowsAFeed(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	var body atomic.Value
	body.Store("10.0.1.0/24\n10.0.2.0/24\n10.0.3.0/24\n")
	web := l.serveFeed(func() string { return body.Load().(string) })
	text := "version: 1\nsets: {bad: {url: '" + web.URL + "/SECRET', refresh: 1s}}\nrules: [{name: bad, match: src net @bad, action: drop}]\n"
	policy := l.write("a.yaml", text)
	drops := func(third byte) bool {
		return l.drops(eth0, testbed.Layers{Src: netip.AddrFrom4([4]byte{10, 0, third, 1})}.UDP(udpPort, nil), 1)
	}
	s := l.serve(policy, "-i", eth0)
	l.write("a.yaml", "an edit that nobody has applied")

	body.Store("10.0.1.0/24\n10.0.2.0/24\n10.0.4.0/24\n")
	l.eventually("the new copy is in force", func() bool { return drops(4) && !drops(3) })
	l.run(1, "feed", "accept", "bad").says("no download")
	body.Store("10.0.1.0/24\n")
	s.logs("from 3 to 1 entries")
	if status := l.run(0, "status").shows("the feed of bad", "feed accept"); !drops(2) || strings.Contains(status.stdout, "SECRET") {
		t.Errorf("the list that shrank is in force, or the status is %s", status.stdout)
	}
	l.run(0, "status", "--json").shows(`"held": true`)
	l.eventually("the accepted copy is in force", func() bool {
		l.Server.Do(func() { _ = l.command("feed", "accept", "bad").Run() })
		return !drops(2)
	})

	web.Close()
	s.kill()
	l.reboot()
	l.serve(l.write("a.yaml", text+"default: pass\n"), "-i", eth0).logs("keeps its last good copy")
	if !drops(1) || drops(2) {
		t.Error("with the feed down, the last good copy is not in force")
	}
}
