package fakehost

import (
	"io/fs"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// notes is a state.Fallback in memory. The zero value is empty.
type notes struct {
	lock   sync.Mutex
	byName map[string][]byte
	// delay is the duration of the next Read.
	delay atomic.Int64
}

func (n *notes) Read(name string) ([]byte, error) {
	time.Sleep(time.Duration(n.delay.Swap(0)))
	n.lock.Lock()
	defer n.lock.Unlock()
	content, found := n.byName[name]
	if !found {
		return nil, fs.ErrNotExist
	}
	return content, nil
}

func (n *notes) Write(name string, content []byte) error {
	n.lock.Lock()
	defer n.lock.Unlock()
	if n.byName == nil {
		n.byName = map[string][]byte{}
	}
	n.byName[name] = content
	return nil
}

func (n *notes) Keep(names ...string) {
	n.lock.Lock()
	defer n.lock.Unlock()
	maps.DeleteFunc(n.byName, func(name string, _ []byte) bool { return !slices.Contains(names, name) })
}

func (n *notes) size() int {
	n.lock.Lock()
	defer n.lock.Unlock()
	return len(n.byName)
}
