// Package report sums up a replay as one HTML page, in memory that does not grow with the capture.
package report

import (
	"math/bits"
	"net/netip"
	"slices"
	"time"

	"github.com/baleen-xdp/baleen/internal/compiler/headers"
	"github.com/baleen-xdp/baleen/internal/inspect/replay"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/packet"
	"github.com/baleen-xdp/baleen/internal/topk"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

const (
	// The timeline has at most maxSlots, whose width doubles from firstSlot, and so is 1 s on its way.
	maxSlots  = 160
	firstSlot = time.Second / 512

	// Frames are counted by size in classes that double, from under 1<<smallestClass bytes.
	smallestClass = 6
	sizeClasses   = 7

	// maxTopKeys is how many addresses or ports are counted exactly.
	maxTopKeys = 1 << 13

	samplesPerRule  = 3
	sampleBytes     = 96
	maxSampledRules = 1 << 13
)

// A split is a count by final outcome, in the order in which charts stack them.
type split [verdict.Undecided]uint64

func (s split) total() uint64 { return s[verdict.Passed] + s[verdict.Dropped] + s[verdict.Answered] }

func (s *split) add(other split) {
	for o, n := range other {
		s[o] += n
	}
}

type slot struct{ packets, bytes split }

func (s *slot) add(o verdict.Outcome, tally verdict.Tally) {
	s.packets[o] += tally.Packets
	s.bytes[o] += tally.Bytes
}

type port struct {
	protocol uint8
	number   uint16
}

type sample struct {
	number int64
	ends   string
	part   string // what length and head are of
	length int
	head   []byte
}

// A Report gathers the packets of a replay.
type Report struct {
	dissector *headers.Dissector
	start     time.Time
	elapsed   time.Duration
	slotWidth time.Duration
	slots     []slot // of the traffic that the packets stand for
	totals    slot   // of the packets themselves
	sizes     [sizeClasses]split

	sources, destinations         *topk.Table[netip.Addr, split]
	sourcePorts, destinationPorts *topk.Table[port, split]
	rules                         map[int]*ruleSamples // by counter
}

type ruleSamples struct {
	packets uint64
	samples []sample
}

// New returns an empty report, which sees packets as the policy does.
func New(p *policy.Policy) *Report {
	return &Report{
		dissector: headers.NewDissector(p), slotWidth: firstSlot, rules: map[int]*ruleSamples{},
		sources: topk.New[netip.Addr, split](maxTopKeys), destinations: topk.New[netip.Addr, split](maxTopKeys),
		sourcePorts: topk.New[port, split](maxTopKeys), destinationPorts: topk.New[port, split](maxTopKeys),
	}
}

// Add counts a packet that was judged, at a time on the replay's clock.
func (r *Report) Add(judged replay.Judged, elapsed uint64) {
	if r.slots == nil {
		r.start = judged.Captured.Time
	}
	o, size := judged.Verdict.Outcome(), len(judged.Frame.Data)
	r.elapsed = max(r.elapsed, time.Duration(min(elapsed, 1<<62)))
	now := r.slot()
	now.add(o, judged.Traffic())
	r.totals.add(o, judged.Tally())
	r.sizes[min(bits.Len(uint(size>>smallestClass)), sizeClasses-1)][o]++

	found := r.dissector.Dissect(judged.Frame.Data)
	if from, to := found.Addresses(); from.IsValid() {
		r.sources.Add(from, 1)[o]++
		r.destinations.Add(to, 1)[o]++
	}
	if from, to, ok := found.Ports(); ok {
		protocol, _ := found.Protocol()
		r.sourcePorts.Add(port{protocol, from}, 1)[o]++
		r.destinationPorts.Add(port{protocol, to}, 1)[o]++
	}
	r.sample(&judged, &found)
}

// slot returns the present slot, after merging the earlier ones in pairs as often as it takes to make room.
func (r *Report) slot() *slot {
	for r.elapsed/r.slotWidth >= maxSlots {
		merged := make([]slot, (len(r.slots)+1)/2, maxSlots)
		for i, s := range r.slots {
			merged[i/2].packets.add(s.packets)
			merged[i/2].bytes.add(s.bytes)
		}
		r.slots, r.slotWidth = merged, 2*r.slotWidth
	}
	for len(r.slots) <= int(r.elapsed/r.slotWidth) {
		r.slots = append(r.slots, slot{})
	}
	return &r.slots[len(r.slots)-1]
}

// sample keeps a rule's first packet, and the latest of those whose count is a power of 2. These are spread over the capture.
func (r *Report) sample(judged *replay.Judged, found *headers.Packet) {
	rule := r.rules[judged.Counter]
	if rule == nil {
		if len(r.rules) == maxSampledRules {
			return
		}
		rule = &ruleSamples{}
		r.rules[judged.Counter] = rule
	}
	rule.packets++
	if bits.OnesCount64(rule.packets) > 1 {
		return
	}
	if len(rule.samples) == samplesPerRule {
		rule.samples = slices.Delete(rule.samples, 1, 2)
	}
	data, what := found.Payload(), "payload"
	if len(data) == 0 {
		data, what = found.Frame, "frame, with no payload"
	}
	rule.samples = append(rule.samples, sample{judged.Number, ends(found), what, len(data), slices.Clone(data[:min(len(data), sampleBytes)])})
}

func ends(found *headers.Packet) string {
	protocol, isIP := found.Protocol()
	if !isIP {
		return "no IP header"
	}
	from, to := found.Addresses()
	if fromPort, toPort, ok := found.Ports(); ok {
		return packet.ProtocolName(protocol) + " " + netip.AddrPortFrom(from, fromPort).String() + " > " + netip.AddrPortFrom(to, toPort).String()
	}
	return packet.ProtocolName(protocol) + " " + from.String() + " > " + to.String()
}
