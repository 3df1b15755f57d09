package top

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/baleen-xdp/baleen/internal/compiler/headers"
	"github.com/baleen-xdp/baleen/internal/service/sample"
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

// A talker is a source or a port. Its numbers are estimates, of packets or of their rates.
type talker struct {
	name             string
	packets, dropped float64
}

// A census counts by name. When it is full it forgets the lighter half, so a heavy name that comes late still finds room.
type census map[string]talker

func (c census) add(t talker) {
	old, known := c[t.name]
	if !known && len(c) >= maxKeys {
		for _, light := range c.ranked()[maxKeys/2:] {
			delete(c, light.name)
		}
	}
	c[t.name] = talker{t.name, old.packets + t.packets, old.dropped + t.dropped}
}

func (c census) ranked() []talker {
	talkers := make([]talker, 0, len(c))
	for _, t := range c {
		talkers = append(talkers, t)
	}
	slices.SortFunc(talkers, func(x, y talker) int { return cmp.Or(cmp.Compare(y.packets, x.packets), cmp.Compare(x.name, y.name)) })
	return talkers
}

// A window is the samples between two updates.
type window struct {
	sources, ports census
	seconds        float64
}

func newWindow() window { return window{sources: census{}, ports: census{}} }

// Take counts a sample.
func (b *Board) Take(p sample.Packet) {
	dissected := b.dissector.Dissect(p.Frame)
	source, _ := dissected.Addresses()
	t := talker{name: "not IP", packets: float64(p.Weight)}
	if source.IsValid() {
		t.name = source.String()
	}
	if p.Verdict == verdict.Drop {
		t.dropped = t.packets
	}
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.pending.sources.add(t)
	t.name = portName(&dissected)
	b.pending.ports.add(t)
}

var protocolNames = map[uint8]string{1: "icmp", 2: "igmp", 4: "ipip", 6: "tcp", 17: "udp", 47: "gre", 50: "esp", 58: "icmp6", 132: "sctp"}

func portName(p *headers.Packet) string {
	number, isIP := p.Protocol()
	if !isIP {
		return "not IP"
	}
	name := cmp.Or(protocolNames[number], fmt.Sprint("proto ", number))
	if _, port, ok := p.Ports(); ok {
		return fmt.Sprint(name, "/", port)
	}
	if p.Fragment() {
		return name + " fragment"
	}
	return name
}

func (b *Board) turnWindow() (finished window) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	finished, b.pending = b.pending, newWindow()
	return finished
}

func (b *Board) rank(newest window) {
	b.windows = append(b.windows[max(0, len(b.windows)+1-windowsKept):], newest)
	sum := newWindow()
	for _, w := range b.windows {
		sum.seconds += w.seconds
	}
	addRates := func(to, from census) {
		for name, t := range from {
			to[name] = talker{name, to[name].packets + t.packets/sum.seconds, to[name].dropped + t.dropped/sum.seconds}
		}
	}
	for _, w := range b.windows {
		addRates(sum.sources, w.sources)
		addRates(sum.ports, w.ports)
	}
	b.sources, b.ports = sum.sources.ranked(), sum.ports.ranked()
}
