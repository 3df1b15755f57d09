package dataplane

import (
	"errors"
	"io/fs"

	"github.com/cilium/ebpf"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/kernel/bpfsys"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

const matchesName = "matches"

// matchLabels lets the counts of patterns be summed and carried with those of rules.
func (a about) matchLabels() (labels []verdict.Label) {
	for _, list := range a.Patterns {
		for _, id := range list.IDs {
			labels = append(labels, verdict.PatternLabel(list.Name, id))
		}
	}
	return labels
}

func (g generation) pinMatches(loaded *ebpf.Collection) error {
	if counters := loaded.Maps[bpfasm.MatchesMap]; counters != nil {
		return counters.Pin(g.pin(matchesName))
	}
	return nil
}

// matches reads the counter of each pattern. There are none if the lists are empty.
func (g generation) matches(a about) (verdict.Reading, error) {
	counters, err := ebpf.LoadPinnedMap(g.pin(matchesName), nil)
	if errors.Is(err, fs.ErrNotExist) {
		return verdict.Reading{}, nil
	} else if err != nil {
		return verdict.Reading{}, err
	}
	defer release(counters)
	tallies, err := bpfsys.ReadTallies(counters)
	return verdict.Reading{Labels: a.matchLabels(), Tallies: tallies}, err
}
