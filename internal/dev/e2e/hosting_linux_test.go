package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

func TestCustomersComeAndGoBesideEachOther(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	policy := l.host()
	l.customer("steady", 1, "game")
	s := l.serve(policy, "-i", eth0, "--watch")
	drops := func(port uint16, times int) bool { return l.drops(eth0, testbed.Layers{}.UDP(port, nil), times) }
	if drops(1, 2) || !drops(1, 1) {
		t.Fatal("the budget is not 2 packets")
	}

	early := l.customer("early", 2, "closed")
	l.eventually("the new customer has a route", func() bool { return drops(2, 1) })
	twin := l.write("customers/twin.yaml", l.read(early))
	s.logs("a second route")
	l.ok(os.Remove(twin))
	l.ok(os.Remove(early))
	l.eventually("the customer has gone", func() bool { return !drops(2, 1) })

	l.run(0, "ban", "list").shows("steady")
	own := l.run(0, "status", "--route", "steady", "--json").counters()
	if own.Passed.Packets != 2 || own.Dropped.Packets != 1 || len(own.Routes) != 1 || len(own.Rules) != 2 || own.Interfaces != nil {
		t.Errorf("the other customer's status is %+v", own)
	}
	l.run(2, "status", "--route", "early").says("early")
	l.run(2, "status", "--route", "").says("empty")

	s.kill()
	l.ok(os.RemoveAll(l.path("customers")))
	l.reboot()
	l.serve()
	if !drops(1, 3) {
		t.Error("the customer's route is not restored")
	}
}

func TestStatusOfARouteHasTheFiltersWarnings(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	policy := l.host()
	l.customer("steady", 1, "game")
	l.run(0, "apply", policy, "-i", eth0)
	l.pinDir += "-other"
	l.run(1, "status", "--route", "steady").says("another BALEEN_PIN_DIR")
}

func TestFleetCarriesIncludedFilesAndFeeds(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1)
	var downloads atomic.Int32
	web := s.serveFeed(func() string {
		downloads.Add(1)
		return "198.51.100.1\n"
	})
	s.host()
	s.write("customers/a.yaml", "sets: {bad: {url: '"+web.URL+"', refresh: 1s}}\nroutes: [{match: src net @bad, profile: closed}]\n")
	s.push(0, hostingPolicy)
	n := s.addNode("n").start()
	n.logs("applied")
	if !n.dropsFrom("198.51.100.1") || n.dropsFrom("198.51.100.2") || downloads.Load() != 1 {
		t.Errorf("after %d downloads, the node lacks the customer's feed:\n%s", downloads.Load(), n.log())
	}
}

func TestSetTakesAListFromStandardInput(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.run(0, "apply", l.write("a.yaml", "version: 1\nsets: {bad: []}\nrules: [{name: bad, match: src net @bad, action: drop}]\n"), "-i", eth0)
	piped := func(code int, text string, args ...string) result {
		l.stdin = strings.NewReader(text)
		return l.run(code, append([]string{"set"}, args...)...)
	}
	addresses := func(count int) string {
		var text strings.Builder
		for i := range count {
			fmt.Fprintf(&text, "10.%d.%d.%d # a comment\r\n", i>>16, i>>8&255, i&255)
		}
		return text.String()
	}
	piped(0, addresses(3000), "add", "bad", "-").prints("added 3000 entries to bad\n")
	piped(0, addresses(2999), "del", "bad", "-").prints("deleted 2999 entries from bad\n")
	piped(2, "10.1.0.1\n10.1.0.300\n", "add", "bad", "-").says(":2:")
	piped(2, "", "add", "bad", "-").says("no entries")
	piped(2, addresses(70000), "add", "bad", "-").says("more than 65536")
	l.run(1, "set", "test", "bad", "10.1.0.1")
	piped(0, "create s hash:net\nadd s 10.9.0.0/16\nadd s 10.9.1.0/24 nomatch\n", "add", "bad", "-")
	l.run(0, "set", "test", "bad", "10.9.0.1", "10.9.2.1", "10.0.11.183")
	l.run(1, "set", "test", "bad", "10.9.1.1")
}

func TestTopPrintsLinesOfJSON(t *testing.T) {
	t.Parallel()
	c := newCookieLab(t)
	l := c.shell()
	l.run(0, "apply", l.write("a.yaml", dropPort(1)), "-i", eth0)
	c.keepSending(2, func(*rand.Rand) []byte { return testbed.Layers{}.UDP(1, nil) })
	type rate struct {
		Name, Verdict string
		Packets       int `json:"packets_per_second"`
	}
	l.eventually("an update has the drops", func() bool {
		var output strings.Builder
		top := l.command("top", "--json", "-n", "2", "--interval", "200ms", "--verdict", "drop")
		top.Stdout = &output
		l.Server.Do(func() { l.ok(top.Run()) })
		lines := strings.SplitAfter(output.String(), "\n")
		var update struct {
			Version      int
			Dropped      rate
			Rules, Ports []rate
		}
		if len(lines) != 3 || json.Unmarshal([]byte(lines[1]), &update) != nil || update.Version != 1 {
			t.Fatalf("it printed %q", lines)
		}
		return update.Dropped.Packets > 0 && len(update.Rules) == 1 && update.Rules[0] == rate{"", "drop", update.Dropped.Packets} &&
			len(update.Ports) == 1 && update.Ports[0].Name == "udp/1"
	})
}
