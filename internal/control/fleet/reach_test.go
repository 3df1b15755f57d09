package fleet

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/lang/bundle"
)

// A receiver notes when a revision arrives, and does nothing with it.
type receiver struct {
	paperHost
	arrivals chan<- time.Time
}

func (h *receiver) Adopt(_ context.Context, b *bundle.Bundle, _ bool) error {
	h.arrivals <- time.Now()
	h.lock.Lock()
	defer h.lock.Unlock()
	h.runs, h.good = b, b
	return nil
}

// BenchmarkReach times a push from its start until 1,000 followers, each with a connection and a lease of its own, have
// fetched and checked the revision, whose policy and list are both new. It reports the worst of all pushes.
// What a node then does on its own processor is left out: parsing, compiling, saving and the kernel's load.
func BenchmarkReach(b *testing.B) {
	const nodes, prefixes = 1000, 1000
	r := rig{TB: b, etcd: testbed.NewEtcd(b, "--heartbeat-interval", "100", "--election-timeout", "1000")}.in(DefaultGroup)
	arrivals := make(chan time.Time, nodes)
	for i := range nodes {
		r.follow(fmt.Sprint("n", i), "6.1", &receiver{arrivals: arrivals})
	}
	list, pushes := randomList(b, prefixes), 0
	push := func() (delays []time.Duration) {
		pushes++
		draft := r.draft(fmt.Sprint("r", pushes), fmt.Sprintf("# %d\n%s", pushes, list))
		start := time.Now()
		number := r.pushDraft(draft).Number
		for range nodes {
			select {
			case at := <-arrivals:
				delays = append(delays, at.Sub(start))
			case <-time.After(patience):
				b.Fatalf("revision %d reached %d nodes", number, len(delays))
			}
		}
		r.eventually("all report it", func() bool { return len(r.wait(number).Running) == nodes })
		slices.Sort(delays)
		return delays
	}
	push() // waits until all are connected
	var median, most, all time.Duration
	for b.Loop() {
		delays := push()
		median, most, all = max(median, delays[nodes/2-1]), max(most, delays[nodes*99/100-1]), max(all, delays[nodes-1])
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median.Seconds(), "s-to-50%")
	b.ReportMetric(most.Seconds(), "s-to-99%")
	b.ReportMetric(all.Seconds(), "s-to-all")
}
