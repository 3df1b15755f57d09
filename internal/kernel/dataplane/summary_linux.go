package dataplane

import (
	"maps"
	"os"
	"sync"
)

// summaries remembers the descriptions of generations, which never change. A daemon asks for them every second,
// and one of 10,000 rules is a megabyte of JSON.
var summaries = struct {
	sync.Mutex
	known map[generation]summary
}{known: map[generation]summary{}}

type summary struct {
	about
	// pin tells the generation from a later one whose program has the same ID.
	pin os.FileInfo
}

// summaryOf returns the description of what a link runs, without the long lists that name its counters.
func (p *pins) summaryOf(l pinnedLink) (generation, about, error) {
	g, err := p.generationOf(l)
	if err != nil {
		return g, about{}, err
	}
	a, err := g.summary()
	return g, a, err
}

func (g generation) summary() (about, error) {
	pin, err := os.Stat(g.pin(aboutName))
	if err != nil {
		return about{}, err
	}
	summaries.Lock()
	defer summaries.Unlock()
	if s, found := summaries.known[g]; found && os.SameFile(s.pin, pin) {
		return s.about, nil
	}
	a, err := g.about()
	if err != nil {
		return about{}, err
	}
	a.Labels, a.Patterns = nil, nil
	maps.DeleteFunc(summaries.known, func(g generation, _ summary) bool {
		_, err := os.Stat(string(g))
		return err != nil
	})
	summaries.known[g] = summary{a, pin}
	return a, nil
}
