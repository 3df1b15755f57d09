package dataplane

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"slices"

	"github.com/baleen-xdp/baleen/internal/verdict"
)

// longestPlainList is the most labels that are pinned as a plain array. Thousands of routes would make that many megabytes,
// which every reading of the counters has to parse.
const longestPlainList = 4096

var errDamagedList = errors.New("a list of counters is damaged")

// A labelList is pinned as an array or, if it is long, as labelRuns.
type labelList []verdict.Label

// labelRuns spells the labels of a profile once, however many routes have them.
type labelRuns struct {
	// Shapes have no Route.
	Shapes [][]verdict.Label `json:"shapes"`
	// Routes and Runs give the route and the shape of each run of labels.
	Routes []string `json:"routes"`
	Runs   []int    `json:"runs"`
}

func (l labelList) MarshalJSON() ([]byte, error) {
	if len(l) <= longestPlainList {
		return json.Marshal([]verdict.Label(l))
	}
	var runs labelRuns
	var shape []verdict.Label
	var key []byte
	numbers := map[string]int{}
	for i, label := range l {
		route := label.Route
		label.Route = ""
		shape = append(shape, label)
		for _, part := range []string{label.Profile, label.Rule, string(label.Verdict)} {
			key = append(binary.AppendUvarint(key, uint64(len(part))), part...)
		}
		if i+1 < len(l) && l[i+1].Route == route {
			continue
		}
		number, known := numbers[string(key)]
		if !known {
			number, numbers[string(key)], runs.Shapes = len(runs.Shapes), len(runs.Shapes), append(runs.Shapes, slices.Clone(shape))
		}
		runs.Routes, runs.Runs, shape, key = append(runs.Routes, route), append(runs.Runs, number), shape[:0], key[:0]
	}
	return json.Marshal(runs)
}

func (l *labelList) UnmarshalJSON(data []byte) error {
	if data[0] != '{' {
		return json.Unmarshal(data, (*[]verdict.Label)(l))
	}
	var runs labelRuns
	if err := json.Unmarshal(data, &runs); err != nil {
		return err
	}
	count := 0
	for _, number := range runs.Runs {
		if number < 0 || number >= len(runs.Shapes) || len(runs.Routes) != len(runs.Runs) {
			return errDamagedList
		}
		count += len(runs.Shapes[number])
	}
	*l = make(labelList, 0, count)
	for i, number := range runs.Runs {
		for _, label := range runs.Shapes[number] {
			label.Route = runs.Routes[i]
			*l = append(*l, label)
		}
	}
	return nil
}

// A countList is pinned as an array of the counters that are not 0 or, if it is long, as packedCounts.
type countList verdict.Reading

type packedCounts struct {
	Labels labelList `json:"labels"`
	// Tallies has the packets and the bytes of each, as unsigned varints.
	Tallies []byte `json:"tallies"`
}

func (c countList) MarshalJSON() ([]byte, error) {
	var counted []verdict.Counter
	packed := packedCounts{Labels: c.Labels}
	for i, tally := range c.Tallies {
		packed.Tallies = binary.AppendUvarint(binary.AppendUvarint(packed.Tallies, tally.Packets), tally.Bytes)
		if tally.Packets > 0 && len(counted) <= longestPlainList {
			counted = append(counted, verdict.Counter{Label: c.Labels[i], Tally: tally})
		}
	}
	if len(counted) <= longestPlainList {
		return json.Marshal(counted)
	}
	return json.Marshal(packed)
}

func (c *countList) UnmarshalJSON(data []byte) error {
	if data[0] != '{' {
		var counted []verdict.Counter
		err := json.Unmarshal(data, &counted)
		for _, each := range counted {
			c.Labels, c.Tallies = append(c.Labels, each.Label), append(c.Tallies, each.Tally)
		}
		return err
	}
	var packed packedCounts
	if err := json.Unmarshal(data, &packed); err != nil {
		return err
	}
	c.Labels, c.Tallies = packed.Labels, make([]verdict.Tally, len(packed.Labels))
	for i := range c.Tallies {
		for _, into := range []*uint64{&c.Tallies[i].Packets, &c.Tallies[i].Bytes} {
			var size int
			if *into, size = binary.Uvarint(packed.Tallies); size <= 0 {
				return errDamagedList
			}
			packed.Tallies = packed.Tallies[size:]
		}
	}
	return nil
}
