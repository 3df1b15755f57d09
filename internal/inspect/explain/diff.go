package explain

import (
	"cmp"
	"io"
	"maps"
	"slices"

	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/inspect/intake"
	"github.com/baleen-xdp/baleen/internal/inspect/replay"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// maxExamples is how many packets a Change names.
const maxExamples = 5

// A Change is the packets that one rule decided, and to which another now gives a different verdict.
type Change struct {
	Old verdict.Label `json:"old"`
	New verdict.Label `json:"new"`
	verdict.Tally
	// Examples are the numbers of the first few.
	Examples []int64 `json:"examples"`
}

// A Diff judges captures by two policies at once. Each has limits and bans of its own.
type Diff struct {
	// Replay is that of the old policy.
	*replay.Replay
	changed              *replay.Replay
	oldLabels, newLabels []verdict.Label
	changes              map[[2]int]*Change // by the two counters
	intake               *intake.Intake
	traffic              Shift
}

// NewDiff returns a diff that runs in user space.
func NewDiff(in *intake.Intake, old, changed *compiler.Program) (*Diff, error) {
	d := &Diff{intake: in, oldLabels: old.Labels, newLabels: changed.Labels, changes: map[[2]int]*Change{}}
	var err error
	d.Replay, err = replay.New(old, replay.User)
	if err == nil {
		d.changed, err = replay.New(changed, replay.User)
	}
	return d, err
}

// Add judges one more capture. A fault of the capture is a *replay.CaptureError.
func (d *Diff) Add(file io.Reader) error {
	return d.Run(d.intake, file, func(was replay.Judged) error {
		is, err := d.changed.Judge(was.Packet)
		if err == nil && is.Verdict != was.Verdict {
			d.note(was.Counter, &is)
		}
		return err
	})
}

func (d *Diff) note(oldCounter int, is *replay.Judged) {
	pair := [2]int{oldCounter, is.Counter}
	change := d.changes[pair]
	if change == nil {
		change = &Change{Old: d.oldLabels[oldCounter], New: d.newLabels[is.Counter]}
		d.changes[pair] = change
	}
	change.Add(is.Tally())
	d.traffic.add(is.Verdict, is.Traffic())
	if len(change.Examples) < maxExamples {
		change.Examples = append(change.Examples, is.Number)
	}
}

// A Shift is how many packets were judged, and how many of them get another verdict.
type Shift struct {
	Packets int64         `json:"packets"`
	Changed verdict.Tally `json:"changed"`
	// Newly splits Changed by the new verdict.
	Newly verdict.Totals `json:"newly"`
}

func (s *Shift) add(to verdict.Verdict, tally verdict.Tally) {
	s.Changed.Add(tally)
	s.Newly.Add(to, tally)
}

// A Comparison is what a Diff has found. Its JSON is stable.
type Comparison struct {
	Shift
	// Estimated is for the traffic that a sampled capture stands for. It is nil for any other.
	Estimated *Shift `json:"estimated,omitempty"`
	intake.Skipped
	// Changes lists the largest first.
	Changes []*Change `json:"changes"`
}

// Comparison sums up the captures so far.
func (d *Diff) Comparison() Comparison {
	c := Comparison{Shift: Shift{Packets: d.Packets()}, Skipped: d.intake.Skipped(), Changes: slices.AppendSeq([]*Change{}, maps.Values(d.changes))}
	slices.SortFunc(c.Changes, func(a, b *Change) int {
		return cmp.Or(cmp.Compare(b.Packets, a.Packets), cmp.Compare(a.Examples[0], b.Examples[0]))
	})
	for _, change := range c.Changes {
		c.add(change.New.Verdict, change.Tally)
	}
	if d.intake.Sampled() {
		c.Estimated = &Shift{int64(d.Traffic().Packets()), d.traffic.Changed, d.traffic.Newly}
	}
	return c
}
