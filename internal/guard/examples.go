package guard

import (
	"cmp"
	"maps"
	"math/bits"
	"slices"
	"time"
)

// examples are normal packets, on which each rule is tried. They are kept in lanes, so that a service's common messages do not
// push out its rare ones, such as the first of a newcomer.
type examples struct {
	lanes        map[laneKey]*lane
	count, bytes int
}

type laneKey struct {
	// Key is a service that is in use, or else the subnet.
	Key       key  `json:"key"`
	Strangers bool `json:"strangers,omitempty"`
	// Size is the logarithm of the frames' lengths.
	Size uint8 `json:"size"`
}

// A lane has its oldest frame first.
type lane struct {
	frames []frame
	last   time.Time
}

const (
	maxExamples, maxExampleBytes = 1 << 16, 24 << 20
	laneLength                   = 512
	// A lane takes a frame at most this often, until it is full. Then it takes them so seldom that it spans minutes.
	fillingPause, fullPause = 5 * time.Millisecond, time.Second / 2
)

func (e *examples) add(s *sample, ofNewcomer, serviceInUse bool) {
	k := laneKey{s.keys[ofSubnet], ofNewcomer, uint8(bits.Len(uint(s.Length)))}
	if serviceInUse {
		k.Key = s.service()
	}
	l := e.lanes[k]
	if l == nil {
		l = &lane{}
		e.lanes[k] = l
	}
	pause := fillingPause
	if len(l.frames) >= laneLength {
		pause = fullPause
	}
	if s.At.Sub(l.last).Abs() >= pause {
		e.append(l, s.frame)
		e.shorten(l, laneLength)
	}
}

func (e *examples) append(l *lane, f frame) {
	l.frames, l.last = append(l.frames, f), f.At
	e.count, e.bytes = e.count+1, e.bytes+len(f.Bytes)
}

func (e *examples) shorten(l *lane, most int) {
	excess := max(len(l.frames)-most, 0)
	for _, f := range l.frames[:excess] {
		e.count, e.bytes = e.count-1, e.bytes-len(f.Bytes)
	}
	l.frames = slices.Delete(l.frames, 0, excess)
}

// trim shortens the longest lanes first. With only one frame left in each, it drops the lanes that have been quiet the longest.
func (e *examples) trim() {
	tooMany := func() bool { return e.count > maxExamples || e.bytes > maxExampleBytes }
	if !tooMany() {
		return
	}
	long := slices.DeleteFunc(slices.Collect(maps.Values(e.lanes)), func(l *lane) bool { return len(l.frames) < 2 })
	for most := laneLength * 3 / 4; most > 0 && tooMany(); most = most * 3 / 4 {
		for _, l := range long {
			if len(l.frames) > most {
				e.shorten(l, most)
				l.frames = slices.Clone(l.frames) // gives the room back
			}
		}
	}
	if !tooMany() {
		return
	}
	byAge := slices.SortedFunc(maps.Keys(e.lanes), func(a, b laneKey) int { return cmp.Or(e.lanes[a].last.Compare(e.lanes[b].last), a.compare(b)) })
	for _, k := range byAge[:len(byAge)/2] {
		e.shorten(e.lanes[k], 0)
		delete(e.lanes, k)
	}
}

func (k laneKey) compare(other laneKey) int {
	rank := func(k laneKey) int {
		if k.Strangers {
			return -int(k.Size) - 1
		}
		return int(k.Size)
	}
	return cmp.Or(k.Key.compare(other.Key), rank(k)-rank(other))
}

// where returns the frames of some lanes, oldest first.
func (e *examples) where(wanted func(laneKey) bool) (frames []frame) {
	var keys []laneKey
	for k := range e.lanes {
		if wanted(k) {
			keys = append(keys, k)
		}
	}
	slices.SortFunc(keys, laneKey.compare)
	for _, k := range keys {
		frames = append(frames, e.lanes[k].frames...)
	}
	slices.SortStableFunc(frames, func(a, b frame) int { return a.At.Compare(b.At) })
	return frames
}

// countByService counts the examples of each service that are from strangers, or those that are not.
func (e *examples) countByService(strangers bool) map[key]int {
	counts := map[key]int{}
	for k, l := range e.lanes {
		if k.Strangers == strangers {
			counts[k.Key] += len(l.frames)
		}
	}
	return counts
}
