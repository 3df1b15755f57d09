// Package replay judges captures by a policy, a packet at a time, in memory that does not grow with them.
package replay

import (
	"io"

	"github.com/baleen-xdp/baleen/internal/capture"
	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// A Replay runs one policy over any number of captures, as if they were one.
type Replay struct {
	labels  []verdict.Label
	judges  judges
	clock   clock
	packets int64
	snapped int64
}

// A Judged is a packet and the rule that decided it. The packet's data is valid only until the next one is read.
type Judged struct {
	// Number counts from 1, and goes on from one capture to the next.
	Number int64
	Packet capture.Packet
	// Frame is the packet as the policy saw it.
	Frame []byte
	// Counter is the index of the deciding rule's label.
	Counter int
	Verdict verdict.Verdict
}

// A CaptureError is a fault of one capture. The packets before it are judged, and the next capture can be.
type CaptureError struct{ Err error }

func (e *CaptureError) Error() string { return e.Err.Error() }
func (e *CaptureError) Unwrap() error { return e.Err }

// New returns a replay that must be closed.
func New(program *compiler.Program, engine Engine) (*Replay, error) {
	j, err := newJudges(program, engine)
	if err != nil {
		return nil, err
	}
	return &Replay{labels: program.Labels, judges: j}, nil
}

// Run judges a capture and calls visit for each packet. It stops at the first error.
func (r *Replay) Run(file io.Reader, visit func(Judged) error) error {
	var stopped error // by the engine or the visitor, and so no fault of the capture
	err := capture.EachFrame(file, func(packet capture.Packet, frame []byte) error {
		stopped = r.Judge(packet, frame, visit)
		return stopped
	})
	if err != nil && stopped == nil {
		return &CaptureError{err}
	}
	return err
}

// Judge is one step of Run.
func (r *Replay) Judge(packet capture.Packet, frame []byte, visit func(Judged) error) error {
	decision, err := r.judges.judge(frame, r.clock.advance(packet.Time))
	if err != nil {
		return err
	}
	r.packets++
	if len(packet.Data) < packet.WireLength {
		r.snapped++
	}
	counter := decision.Counter()
	return visit(Judged{r.packets, packet, frame, counter, r.labels[counter].Verdict})
}

// Packets is the number judged so far.
func (r *Replay) Packets() int64 { return r.packets }

// Elapsed is the clock of limits and bans: nanoseconds since the first packet. It never goes back.
func (r *Replay) Elapsed() uint64 { return r.clock.now }

// Snapped is the number of packets that were captured only in part, and judged with zeros for the rest.
func (r *Replay) Snapped() int64 { return r.snapped }

// Interpreted is the number of frames that the Kernel engine left to the interpreter, as too short or too long.
func (r *Replay) Interpreted() int64 { return r.judges.interpreted }

// Counters returns the counts so far.
func (r *Replay) Counters() (verdict.Reading, error) {
	tallies, err := r.judges.tallies()
	return verdict.Reading{Labels: r.labels, Tallies: tallies}, err
}

// Close unloads whatever is in the kernel.
func (r *Replay) Close() {
	if r.judges.kernel != nil {
		r.judges.kernel.Close()
	}
}
