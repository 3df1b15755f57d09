package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cilium/ebpf"

	"github.com/baleen-xdp/baleen/client"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

// So many counters are laid out and pinned in another way than a few.
func TestCountersOfManyCustomersOutlastAChange(t *testing.T) {
	t.Parallel()
	const count = 2000
	l, stranger := newLab(t), netip.MustParseAddr("10.0.0.1")
	applyAndSend := func(first testbed.Customer) {
		var routes []string
		for c := first; c < first+count; c++ {
			routes = append(routes, testbed.PortRanges.Route(c, "std/"))
		}
		l.run(0, "apply", l.write("a.yaml", "version: 1\nroutes: ["+strings.Join(routes, ",\n")+"]\n"), "-i", eth0)
		for c := first; c < first+count; c++ {
			l.drops(eth0, testbed.PortRanges.Frame(c, stranger, nil), 1+int(c)%3)
		}
	}
	applyAndSend(0)
	applyAndSend(1)
	routes := l.status().Routes
	for i, route := range routes {
		c := testbed.Customer(i + 1)
		if want := (1 + int(c)%3) * min(2, count+1-int(c)); len(routes) != count || route.Route != c.String() || route.Passed.Packets != want {
			t.Fatalf("of %d routes, %s has %+v, want %d packets", len(routes), c, route, want)
		}
	}
}

// BenchmarkHosting measures a daemon with a file for each customer, all of whom have had packets. Each iteration adds one.
func BenchmarkHosting(b *testing.B) {
	for _, count := range []testbed.Customer{1000, 10_000} {
		for _, way := range []string{"api", "watch"} {
			b.Run(fmt.Sprintf("%d/%s", int(count), way), func(b *testing.B) { benchmarkHosting(b, count, way == "watch") })
		}
	}
}

func benchmarkHosting(b *testing.B, count testbed.Customer, watch bool) {
	l, stranger := newLab(b), netip.MustParseAddr("10.0.0.1")
	l.host()
	policy, socket := l.write("hosting.yaml", "version: 1\ninclude: [customers/*.yaml]\ndefault: drop\n"), l.socketPath()
	add := func(c testbed.Customer) {
		l.write(fmt.Sprintf("customers/%s.yaml", c), "routes: ["+testbed.PortRanges.Route(c, "std/")+"]\n")
	}
	for c := range count {
		add(c)
	}
	daemon := l.serve(policy, "-i", eth0, "--api", socket, fmt.Sprint("--watch=", watch))
	for c := range count {
		l.drops(eth0, testbed.PortRanges.Frame(c, stranger, nil), 1)
	}
	api, times := client.New(socket), map[string][]float64{}
	timed := func(what string, work func()) {
		began := time.Now()
		work()
		times[what] = append(times[what], time.Since(began).Seconds())
	}
	var size int64
	for next := count; b.Loop(); next++ {
		applied := make(chan error, 1)
		timed("s/customer", func() {
			if add(next); !watch {
				go func() {
					_, err := api.Apply(b.Context(), client.Change{})
					applied <- err
				}()
			}
			l.eventually("the customer has a route", func() bool { return !l.drops(eth0, testbed.PortRanges.Frame(next, stranger, nil), 1) })
		})
		if daemon.logs(`"applied"`); !watch {
			l.ok(<-applied)
		}
		time.Sleep(time.Second) // for the daemon's upkeep
		timed("s/scrape", func() { size = l.scrapeSize() })
		timed("s/route-status", func() {
			_, err := api.Status(b.Context(), next.String())
			l.ok(err)
		})
	}
	for what, all := range times {
		slices.Sort(all)
		b.ReportMetric(all[len(all)/2], what)
	}
	before := daemon.busy()
	time.Sleep(5 * time.Second)
	b.ReportMetric(100*(daemon.busy()-before).Seconds()/5, "%core-idle")
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(size)/(1<<20), "MiB/scrape")
	b.ReportMetric(daemon.memory("VmHWM"), "peak-MiB")
	b.ReportMetric(daemon.memory("VmRSS"), "resident-MiB")
	b.ReportMetric(l.mapMemory(), "kernel-MiB")
}

// scrapeSize asks for gzip, as Prometheus does.
func (l lab) scrapeSize() int64 {
	var conn net.Conn
	var err error
	l.Server.Do(func() { conn, err = net.Dial("tcp", "127.0.0.1:9464") })
	l.ok(err)
	web := http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: func(context.Context, string, string) (net.Conn, error) { return conn, nil }}}
	response, err := web.Get("http://127.0.0.1:9464/metrics")
	l.ok(err)
	size, err := io.Copy(io.Discard, response.Body)
	l.ok(errors.Join(err, response.Body.Close()))
	return size
}

// mapMemory is that of the maps of the policy's program, in MiB.
func (l lab) mapMemory() (total float64) {
	program, err := ebpf.NewProgramFromID(l.programID(eth0))
	l.ok(err)
	info, err := program.Info()
	l.ok(errors.Join(err, program.Close()))
	ids, _ := info.MapIDs()
	for _, id := range ids {
		m, err := ebpf.NewMapFromID(id)
		l.ok(err)
		about, err := m.Info()
		l.ok(errors.Join(err, m.Close()))
		size, _ := about.Memlock()
		total += float64(size) / (1 << 20)
	}
	return total
}
