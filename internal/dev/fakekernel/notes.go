package fakekernel

import (
	"io/fs"
	"maps"
	"slices"
	"sync"
)

// Notes is a state.Fallback in memory. The zero value is empty.
type Notes struct {
	lock  sync.Mutex
	notes map[string][]byte
}

func (n *Notes) Read(name string) ([]byte, error) {
	n.lock.Lock()
	defer n.lock.Unlock()
	content, found := n.notes[name]
	if !found {
		return nil, fs.ErrNotExist
	}
	return content, nil
}

func (n *Notes) Write(name string, content []byte) error {
	n.lock.Lock()
	defer n.lock.Unlock()
	if n.notes == nil {
		n.notes = map[string][]byte{}
	}
	n.notes[name] = content
	return nil
}

// Keep removes all but these.
func (n *Notes) Keep(names ...string) {
	n.lock.Lock()
	defer n.lock.Unlock()
	maps.DeleteFunc(n.notes, func(name string, _ []byte) bool { return !slices.Contains(names, name) })
}
