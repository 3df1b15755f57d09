// Package replay judges captures by a policy, a packet at a time, in memory that does not grow with them.
package replay

import (
	"io"
	"time"

	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/inspect/intake"
	"github.com/baleen-xdp/baleen/internal/service/known"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// A Replay runs one policy over any number of captures, as if they were one.
type Replay struct {
	labels   []verdict.Label
	order    verdict.Order
	judges   judges
	clock    clock
	observes bool
	packets  int64
	traffic  verdict.Totals
	guard    *guarding // nil unless one was started
}

// A Judged is a packet and the rule that decided it. A packet that was skipped has no rule and no verdict.
type Judged struct {
	*intake.Packet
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
	return &Replay{labels: program.Labels, order: program.Order, judges: j, observes: program.HasOutbound()}, nil
}

// Run judges a capture and calls visit for each packet, skipped or not. It stops at the first error.
func (r *Replay) Run(in *intake.Intake, file io.Reader, visit func(Judged) error) error {
	var stopped error // by the engine or the visitor, and so no fault of the capture
	err := in.Read(file, func(packet *intake.Packet) error {
		var judged Judged
		if judged, stopped = r.Judge(packet); stopped == nil {
			stopped = visit(judged)
		}
		return stopped
	})
	if err != nil && stopped == nil {
		return &CaptureError{err}
	}
	return err
}

// Judge is one step of Run.
func (r *Replay) Judge(packet *intake.Packet) (Judged, error) {
	if packet.Skip == intake.Outbound && r.observes {
		return Judged{Packet: packet}, r.judges.observe(packet.Frame.Data, r.clock.advance(packet.Captured.Time))
	}
	if packet.Skip != "" {
		return Judged{Packet: packet}, nil
	}
	counter, err := r.decide(packet, r.clock.advance(packet.Captured.Time))
	if err != nil {
		return Judged{}, err
	}
	judged := Judged{packet, counter, r.labels[counter].Verdict}
	r.packets++
	r.traffic.Add(judged.Verdict, packet.Traffic())
	return judged, nil
}

func (r *Replay) decide(packet *intake.Packet, now uint64) (counter int, err error) {
	if r.guard != nil {
		return r.guard.judge(packet, time.Duration(min(now, 1<<62)))
	}
	decision, err := r.judges.judge(packet.Frame.Data, now)
	return decision.Counter(), err
}

// Labels are the policy's, and then those of the guard's rules so far.
func (r *Replay) Labels() []verdict.Label { return r.labels }

// Known returns the sources that are trusted, and the time on their clock.
func (r *Replay) Known() (known.Table, known.Tick) { return r.judges.user.Known() }

// Packets is the number judged so far.
func (r *Replay) Packets() int64 { return r.packets }

// Elapsed is the clock of limits and bans: nanoseconds since the first packet. It never goes back.
func (r *Replay) Elapsed() uint64 { return r.clock.now }

// Traffic is what the packets so far stand for. It is more than their totals if they are samples.
func (r *Replay) Traffic() verdict.Totals { return r.traffic }

// Interpreted is the number of frames that the Kernel engine left to the interpreter, as too short or too long.
func (r *Replay) Interpreted() int64 { return r.judges.interpreted }

// Counters returns the counts so far.
func (r *Replay) Counters() (verdict.Reading, error) {
	tallies, err := r.judges.tallies()
	if r.guard != nil && err == nil {
		tallies = r.guard.addTo(tallies)
	}
	return verdict.Reading{Labels: r.labels, Tallies: tallies}, err
}

// ListedCounters is Counters in the order in which they are shown. A Judged's counter is no index into it.
func (r *Replay) ListedCounters() (verdict.Reading, error) {
	counts, err := r.Counters()
	if err != nil {
		return counts, err
	}
	return verdict.Reading{Labels: verdict.Listed(r.order, counts.Labels), Tallies: verdict.Listed(r.order, counts.Tallies)}, nil
}

// Close unloads whatever is in the kernel.
func (r *Replay) Close() {
	if r.judges.kernel != nil {
		r.judges.kernel.Close()
	}
}
