package top

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/baleen-xdp/baleen/internal/compiler/headers"
	"github.com/baleen-xdp/baleen/internal/packet"
	"github.com/baleen-xdp/baleen/internal/service/sample"
	"github.com/baleen-xdp/baleen/internal/topk"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// Snapshot is the bytes of a packet that a board needs.
const Snapshot = 256

const (
	// windowsKept smooths the estimates over so many updates.
	windowsKept = 5
	// maxKeys bounds a window's memory under a flood of forged sources.
	maxKeys = 4096
)

// A talker is a source or a port. Its numbers are estimates, in packets a second.
type talker struct {
	name             string
	packets, dropped float64
}

// talkerCounts has the packets of each name as its weight, and the dropped ones as its value.
type talkerCounts = topk.Table[string, uint64]

// A window is the samples between two updates.
type window struct {
	sources, ports *talkerCounts
	start, end     time.Time
}

func newWindow(start time.Time) window {
	return window{sources: topk.New[string, uint64](maxKeys), ports: topk.New[string, uint64](maxKeys), start: start}
}

// Take counts a sample.
func (b *Board) Take(p sample.Packet) {
	dissected := b.dissector.Dissect(p.Frame)
	var dropped uint64
	if p.Verdict.Outcome() == verdict.Dropped {
		dropped = p.Weight
	}
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.sampledRoute != "" && p.Route != b.sampledRoute {
		return
	}
	*b.pending.sources.Add(sourceName(&dissected), p.Weight) += dropped
	*b.pending.ports.Add(portName(&dissected), p.Weight) += dropped
}

const notIP = "not IP"

func sourceName(p *headers.Packet) string {
	if source, _ := p.Addresses(); source.IsValid() {
		return source.String()
	}
	return notIP
}

func portName(p *headers.Packet) string {
	number, isIP := p.Protocol()
	if !isIP {
		return notIP
	}
	name := packet.ProtocolName(number)
	if _, port, ok := p.Ports(); ok {
		return fmt.Sprint(name, "/", port)
	}
	if p.Fragment() {
		return name + " fragment"
	}
	return name
}

// nextWindow starts a new window, and returns the one that it ends.
func (b *Board) nextWindow(now time.Time) (finished window) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	finished, b.pending = b.pending, newWindow(now)
	finished.end = now
	return finished
}

// sampleRoute starts the sources and ports afresh, for one route, or for all if it is empty.
func (b *Board) sampleRoute(route string, now time.Time) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if route != b.sampledRoute {
		b.sampledRoute, b.pending, b.windows, b.sources, b.ports = route, newWindow(now), nil, nil, nil
	}
}

func (b *Board) rank(newest window) {
	if !newest.end.After(newest.start) { // a route was opened while the state was read
		return
	}
	b.windows = append(b.windows[max(0, len(b.windows)+1-windowsKept):], newest)
	var sources, ports []*talkerCounts
	var seconds float64
	for _, w := range b.windows {
		sources, ports, seconds = append(sources, w.sources), append(ports, w.ports), seconds+w.end.Sub(w.start).Seconds()
	}
	b.sources, b.ports = rankTalkers(sources, seconds), rankTalkers(ports, seconds)
}

// rankTalkers returns the mean rates over several windows, the highest first.
func rankTalkers(windows []*talkerCounts, seconds float64) []talker {
	sums := map[string]talker{}
	for _, counts := range windows {
		for e := range counts.All() {
			sum := sums[e.Key]
			sums[e.Key] = talker{e.Key, sum.packets + float64(e.Weight)/seconds, sum.dropped + float64(e.Value)/seconds}
		}
	}
	return slices.SortedFunc(maps.Values(sums), func(x, y talker) int {
		return cmp.Or(cmp.Compare(y.packets, x.packets), cmp.Compare(x.name, y.name))
	})
}
