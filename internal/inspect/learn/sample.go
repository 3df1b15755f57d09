// Package learn writes rules from captures: signatures that tell floods from normal traffic, and allowlists.
//
// It works on a bounded sample of each capture, and keeps a part of that from the search. What it prints has been
// scored on that part by the real engine. Nothing in it depends on chance, so a capture always gives the same policy.
package learn

import (
	"io"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"github.com/baleen-xdp/baleen/internal/compiler/headers"
	"github.com/baleen-xdp/baleen/internal/inspect/intake"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
)

// A sample is made of runs of consecutive packets, so that a counter in their payloads can be seen to rise.
const (
	runLength = 8
	maxRuns   = 2048
	// maxFrame leaves out longer frames, which are merged segments, and so bounds a sample's memory.
	maxFrame = 9216
)

// A packet is a sampled frame.
type packet struct {
	headers.Packet
	payload []byte // as far as it was captured
	service service
	sender  netip.AddrPort
	at      time.Time
	cut     cut
	// stranger is set if all that its source sent to its service is held back.
	stranger bool
}

// A service is where a packet goes: a protocol, and a port if that has ports.
type service struct {
	protocol int // -1 for frames that are not IP
	port     int // -1 if there is none
}

func (s service) gets(p *packet) bool { return p.service == s }

// mainService returns the service that gets the most of the packets.
func mainService(packets []*packet) service {
	s, _ := mostCommon(packets, func(p *packet) service { return p.service })
	return s
}

func newPacket(found headers.Packet) packet {
	p := packet{Packet: found, payload: found.Payload(), service: service{-1, -1}}
	if protocol, isIP := found.Protocol(); isIP {
		p.service.protocol = int(protocol)
	}
	source, _ := found.Addresses()
	sourcePort, port, hasPorts := found.Ports()
	p.sender = netip.AddrPortFrom(source, sourcePort)
	if hasPorts {
		p.service.port = int(port)
	}
	return p
}

type run struct {
	number  int
	packets []packet
}

// A Sample stands for a capture of any length.
type Sample struct {
	unwrap    policy.Tunnels
	dissector *headers.Dissector
	rng       *rand.Rand
	runs      []run
	filling   *run // nil while the present run is not wanted
	seen      int
	meter     meter
}

// NewSample returns an empty sample, which sees into the given tunnels.
func NewSample(unwrap policy.Tunnels) *Sample {
	return &Sample{unwrap: unwrap, dissector: headers.NewDissector(&policy.Policy{Unwrap: unwrap}), rng: rand.New(rand.NewPCG(1, 2)), runs: make([]run, 0, maxRuns)}
}

// Packets is the number that were offered.
func (s *Sample) Packets() int { return s.seen }

// AddCapture offers the packets of a capture that a filter would judge. After an error, the sample has those before it.
func (s *Sample) AddCapture(in *intake.Intake, file io.Reader) error {
	return in.Read(file, func(p *intake.Packet) error {
		if p.Skip == "" {
			s.Add(p.Frame.Data, p.Frame.Missing, p.Captured.Time)
		}
		return nil
	})
}

// Add offers the capture's next Ethernet frame, which it does not keep. Its last bytes may be padding for missing ones.
func (s *Sample) Add(frame []byte, missing int, at time.Time) {
	if s.seen%runLength == 0 {
		s.startRun(s.seen / runLength)
	}
	s.seen++
	p := newPacket(s.dissector.Dissect(frame))
	s.meter.add(&p, at)
	if s.filling != nil && len(frame) <= maxFrame {
		p.Frame = slices.Clone(frame)
		if p.at = at; missing > 0 {
			p.cut = cut(max(len(frame)-missing, 1))
		}
		s.filling.packets = append(s.filling.packets, p)
	}
}

// startRun is reservoir sampling.
func (s *Sample) startRun(number int) {
	slot := number
	if number < maxRuns {
		s.runs = append(s.runs, run{})
	} else {
		slot = s.rng.IntN(number + 1)
	}
	if slot >= maxRuns {
		s.filling = nil
		return
	}
	s.filling = &s.runs[slot]
	*s.filling = run{number, make([]packet, 0, runLength)}
}

func filter(packets []*packet, wanted func(*packet) bool) (kept []*packet) {
	for _, p := range packets {
		if wanted(p) {
			kept = append(kept, p)
		}
	}
	return kept
}

// subsample returns at most limit packets, evenly spread.
func subsample(packets []*packet, limit int) []*packet {
	if len(packets) <= limit {
		return packets
	}
	kept := make([]*packet, limit)
	for i := range kept {
		kept[i] = packets[i*len(packets)/limit]
	}
	return kept
}

// mostCommon returns the key that the most packets have, and their number. Of equals it takes the one that gets there first.
func mostCommon[K comparable](packets []*packet, key func(*packet) K) (best K, count int) {
	counts := map[K]int{}
	for _, p := range packets {
		k := key(p)
		counts[k]++
		if counts[k] > count {
			best, count = k, counts[k]
		}
	}
	return best, count
}

func countSources(packets []*packet) int {
	seen := map[netip.Addr]bool{}
	for _, p := range packets {
		seen[p.sender.Addr()] = true
	}
	return len(seen)
}
