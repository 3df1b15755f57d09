package service

import "github.com/baleen-xdp/baleen/internal/ir"

// A State is what the models keep between packets, for one goroutine at a time. The zero value is ready to use.
type State struct {
	// Now is the time in nanoseconds. It must not go back.
	Now uint64

	arrays []array // so few that a search beats a hash
}

type array struct {
	of    *Map
	words []uint64
}

// Serve is the ir.Host that runs the model of each Service.
func (s *State) Serve(called ir.Service, args []uint32, packet []byte) uint32 {
	return called.(Service).Model(s, args, packet)
}

// Words returns the value of an Array, which it makes on first use.
func (s *State) Words(m *Map) []uint64 {
	for _, a := range s.arrays {
		if a.of == m {
			return a.words
		}
	}
	words := m.newWords(Secret{})
	s.arrays = append(s.arrays, array{m, words})
	return words
}

// Share replaces the arrays by those that words returns for the names of some maps: for example, the memory of a
// loaded program. An array for which it returns nil starts anew.
func (s *State) Share(maps []*Map, words func(name string) []uint64) {
	s.arrays = nil
	for _, m := range maps {
		if shared := words(m.Name()); shared != nil {
			s.arrays = append(s.arrays, array{m, shared})
		}
	}
}
