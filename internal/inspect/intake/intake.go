// Package intake reads captures as operators have them. It picks out the packets that a filter would have met, once each,
// and notices a capture that is not what a policy expects. Its memory does not grow with the captures.
package intake

import (
	"errors"
	"fmt"
	"io"

	"go4.org/netipx"

	"github.com/baleen-xdp/baleen/internal/capture"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// A Skip is why a packet is not judged. It stands in the place of a verdict in output, so its text is stable.
type Skip string

// The reasons.
const (
	// Outbound packets are marked so by the capture, or come from a local address.
	Outbound Skip = "outbound"
	// Duplicate packets were captured before, at another place in the same host.
	Duplicate Skip = "duplicate"
)

// A Packet is one record of a capture. It is valid only until the next one is read.
type Packet struct {
	// Number counts from 1, and goes on from one capture to the next.
	Number   int64
	Captured *capture.Packet
	Frame    *capture.Frame
	// Weight is how many packets this one stands for: 1, unless it is a sample.
	Weight uint64
	// Skip is empty for a packet that is to be judged.
	Skip Skip
	// Original is the number of the packet that a Duplicate repeats.
	Original int64
}

// Tally counts the packet once.
func (p *Packet) Tally() verdict.Tally {
	return verdict.Tally{Packets: 1, Bytes: uint64(len(p.Frame.Data))}
}

// Traffic is what the packet stands for.
func (p *Packet) Traffic() verdict.Tally {
	return verdict.Tally{Packets: p.Weight, Bytes: p.Weight * uint64(len(p.Frame.Data))}
}

// Skipped counts the packets that were not judged. Its JSON is stable.
type Skipped struct {
	Outbound  verdict.Tally `json:"outbound,omitzero"`
	Duplicate verdict.Tally `json:"duplicate,omitzero"`
}

// Describe is a line for people. It is empty if every packet was judged.
func (s Skipped) Describe() string {
	switch outbound, duplicate := s.Outbound.Packets, s.Duplicate.Packets; {
	case outbound > 0 && duplicate > 0:
		return fmt.Sprintf("not judged: %d outbound, %d duplicate", outbound, duplicate)
	case outbound > 0:
		return fmt.Sprintf("not judged: %d outbound", outbound)
	case duplicate > 0:
		return fmt.Sprintf("not judged: %d duplicate", duplicate)
	}
	return ""
}

// An Intake reads any number of captures, as if they were one.
type Intake struct {
	local   *netipx.IPSet
	views   []view
	framer  capture.Framer
	repeats repeats
	survey  survey
	read    int64
	skipped Skipped
	sampled bool
}

// New returns an intake for a policy that opens the given tunnels, and for any others that will judge the same packets.
// Packets from the local addresses, which may be nil, are the host's own.
func New(local *netipx.IPSet, unwrap policy.Tunnels, others ...policy.Tunnels) *Intake {
	in := &Intake{local: local, views: []view{{unwrap: unwrap}}}
	for _, other := range others {
		if other != unwrap {
			in.views = append(in.views, view{unwrap: other})
		}
	}
	return in
}

// Read calls visit with every packet of a capture, skipped or not. It stops at the first error.
func (in *Intake) Read(file io.Reader, visit func(*Packet) error) error {
	reader, err := capture.NewReader(file)
	if err != nil {
		return err
	}
	var p Packet
	for {
		if p.Captured, err = reader.Borrow(); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if p.Frame, err = in.framer.Frame(p.Captured); err != nil {
			return fmt.Errorf("packet %d: %w", reader.Packets(), err)
		}
		in.admit(&p)
		if err := visit(&p); err != nil {
			return err
		}
	}
}

func (in *Intake) admit(p *Packet) {
	in.read++
	p.Number, p.Weight, p.Skip, p.Original = in.read, p.Captured.Weight(), "", 0
	if p.Frame.Outbound || in.local != nil && in.isLocal(p.Frame.Data) {
		p.Skip = Outbound
		in.skipped.Outbound.Add(p.Tally())
	} else if p.Original = in.repeats.original(p); p.Original != 0 {
		p.Skip = Duplicate
		in.skipped.Duplicate.Add(p.Tally())
	} else {
		in.sampled = in.sampled || p.Weight > 1
		in.survey.add(p.Frame, &in.views[0])
	}
}

// isLocal tests the source of a frame, and of what a policy would unwrap from it: a mirror wraps both directions alike.
func (in *Intake) isLocal(frame []byte) bool {
	outer := networkOf(frame)
	if in.local.Contains(outer.source()) {
		return true
	}
	for i := range in.views {
		if inner, _ := in.views[i].open(frame, outer); in.local.Contains(inner.source()) {
			return true
		}
	}
	return false
}

// Packets is the number read so far, skipped or not.
func (in *Intake) Packets() int64 { return in.read }

// Skipped returns the counts so far.
func (in *Intake) Skipped() Skipped { return in.skipped }

// Sampled reports whether any packet to be judged has stood for more than itself.
func (in *Intake) Sampled() bool { return in.sampled }

// Snapped is the number of packets to be judged that were captured only in part.
func (in *Intake) Snapped() int64 { return in.survey.snapped }

// Notes says what kind of capture this is, if that makes its verdicts other than those of a running filter.
func (in *Intake) Notes() []string {
	notes := in.survey.notes()
	if in.repeats.mostComeTwice() {
		notes = append(notes, "most packets seem to be captured more than once, as by `tcpdump -i any` behind a bridge, bond or VLAN, "+
			"and LINUX_SLL names no device to tell the copies by, so each counts: capture on one interface, or with `-y LINUX_SLL2`")
	}
	return notes
}
