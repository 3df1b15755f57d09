package dataplane

import (
	"slices"

	"github.com/baleen-xdp/baleen/internal/verdict"
)

// sums add up tallies by label. Lists of labels mostly come in the same order, so each label is first sought after the last.
type sums struct {
	verdict.Reading
	next int
	// byRoute has the indexes of each route's labels. It is made at the first miss.
	byRoute map[string][]int
	// crowded has the labels of the routes that have too many to search.
	crowded map[verdict.Label]int
}

const longestSearch = 32

func (s *sums) note(index int) {
	label := s.Labels[index]
	if indexes := s.byRoute[label.Route]; len(indexes) < longestSearch {
		s.byRoute[label.Route] = append(indexes, index)
	} else {
		s.crowded[label] = index
	}
}

func (s *sums) find(label verdict.Label) (index int, found bool) {
	if s.next < len(s.Labels) && s.Labels[s.next] == label {
		s.next++
		return s.next - 1, true
	}
	if s.byRoute == nil {
		s.byRoute, s.crowded = map[string][]int{}, map[verdict.Label]int{}
		for i := range s.Labels {
			s.note(i)
		}
	}
	indexes := s.byRoute[label.Route]
	if at := slices.IndexFunc(indexes, func(i int) bool { return s.Labels[i] == label }); at >= 0 {
		index, found = indexes[at], true
	} else {
		index, found = s.crowded[label]
	}
	if found {
		s.next = index + 1
	}
	return index, found
}

// open makes a place for each label that has none. It keeps the slice.
func (s *sums) open(labels []verdict.Label) {
	if s.Labels == nil {
		s.Labels, s.Tallies = slices.Clip(labels), make([]verdict.Tally, len(labels))
		return
	}
	for _, label := range labels {
		if _, found := s.find(label); !found {
			s.Labels, s.Tallies = append(s.Labels, label), append(s.Tallies, verdict.Tally{})
			s.note(len(s.Labels) - 1)
		}
	}
}

// add leaves out the labels that have no place.
func (s *sums) add(r verdict.Reading) {
	s.next = 0
	for i, label := range r.Labels {
		if index, found := s.find(label); found {
			s.Tallies[index].Add(r.Tallies[i])
		}
	}
}
