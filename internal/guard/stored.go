package guard

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/baleen-xdp/baleen/internal/service/watch"
)

// format is the version of a stored baseline. Later releases must go on reading it.
const format = 1

// A Snapshot is a baseline as it is stored. It shares nothing that changes, so another goroutine can encode it.
type Snapshot struct {
	Format   int             `json:"format"`
	Taken    time.Time       `json:"taken"`
	Seconds  int             `json:"seconds"`
	Levels   []storedLevel   `json:"levels"`
	Regulars []storedRegular `json:"regulars"`
	Lanes    []storedLane    `json:"lanes"`
}

type storedLevel struct {
	Key key `json:"key"`
	rates
}

type storedRegular struct {
	visitor
	stay
}

type storedLane struct {
	laneKey
	Frames []frame `json:"frames"`
}

// Snapshot is nil during the warm-up.
func (b *Baseline) Snapshot(now time.Time) *Snapshot {
	if !b.ready() {
		return nil
	}
	s := &Snapshot{Format: format, Taken: now, Seconds: b.seconds}
	for k := range b.levels {
		s.Levels = append(s.Levels, storedLevel{k, b.levels.of(k, now)})
	}
	for v, stay := range b.regulars.stays {
		s.Regulars = append(s.Regulars, storedRegular{v, stay})
	}
	for k, l := range b.examples.lanes {
		s.Lanes = append(s.Lanes, storedLane{k, slices.Clone(l.frames)})
	}
	return s
}

// DecodeBaseline reads the JSON of a Snapshot. The time since it was taken does not count, for no traffic was seen in it.
func DecodeBaseline(data []byte, now time.Time) (*Baseline, error) {
	var s Snapshot
	switch err := json.Unmarshal(data, &s); {
	case s.Format > format:
		return nil, fmt.Errorf("it has format %d, and this release of Baleen knows only %d", s.Format, format)
	case err != nil:
		return nil, fmt.Errorf("it is damaged: %w", err)
	case s.Format != format:
		return nil, errors.New("it is not a baseline")
	}
	b, pause := NewBaseline(), now.Sub(s.Taken)
	b.seconds = s.Seconds
	for _, l := range s.Levels {
		b.levels[l.Key] = &level{rates: l.rates, at: now}
	}
	for _, r := range s.Regulars {
		b.regulars.stays[r.visitor] = stay{r.First.Add(pause), r.Last.Add(pause)}
	}
	for _, stored := range s.Lanes {
		l := &lane{}
		for _, f := range stored.Frames {
			if len(f.Bytes) > watch.Snapshot || f.Length < len(f.Bytes) || f.Length > longestFrame {
				return nil, errors.New("it is damaged: a frame has an impossible length")
			}
			f.At = f.At.Add(pause)
			b.examples.append(l, f)
		}
		b.examples.lanes[stored.laneKey] = l
	}
	return b, nil
}
