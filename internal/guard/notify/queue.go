package notify

import (
	"slices"
	"sync"

	"github.com/baleen-xdp/baleen/internal/guard/attack"
)

// mostWaiting bounds the memory that a dead hook can hold. It is many times the attacks that can last at once.
const mostWaiting = 256

// A queue holds what one hook has yet to hear, oldest first.
type queue struct {
	arrival chan struct{}

	lock    sync.Mutex
	waiting []*message
	dropped int
}

func newQueue() *queue { return &queue{arrival: make(chan struct{}, 1)} }

func (q *queue) push(m *message) {
	q.lock.Lock()
	defer q.lock.Unlock()
	if q.waiting = append(q.waiting, m); len(q.waiting) > mostWaiting {
		i := q.leastNeeded()
		q.waiting, q.dropped = slices.Delete(q.waiting, i, i+1), q.dropped+1
	}
	select {
	case q.arrival <- struct{}{}:
	default:
	}
}

func (q *queue) leastNeeded() int {
	for i, m := range q.waiting {
		if isStale(m, q.waiting[i+1:]) {
			return i
		}
	}
	for _, kind := range []attack.EventKind{attack.Change, attack.Start} {
		if i := slices.IndexFunc(q.waiting, func(m *message) bool { return m.Event == kind }); i >= 0 {
			return i
		}
	}
	return 0
}

// isStale reports whether a later message tells all that this one does. Each has the whole attack.
func isStale(m *message, later []*message) bool {
	return m.Event == attack.Change && slices.ContainsFunc(later, func(l *message) bool { return l.Attack.ID == m.Attack.ID })
}

// pop returns nil if nothing waits. It also returns how many messages have found no room since the last call.
func (q *queue) pop() (m *message, dropped int) {
	q.lock.Lock()
	defer q.lock.Unlock()
	if len(q.waiting) > 0 {
		m = q.waiting[0]
		q.waiting = slices.Delete(q.waiting, 0, 1)
	}
	dropped, q.dropped = q.dropped, 0
	return m, dropped
}

// outdates is isStale for a message that has left the queue.
func (q *queue) outdates(m *message) bool {
	q.lock.Lock()
	defer q.lock.Unlock()
	return isStale(m, q.waiting)
}

func (q *queue) dropStale() {
	q.lock.Lock()
	defer q.lock.Unlock()
	var fresh []*message
	for i, m := range q.waiting {
		if !isStale(m, q.waiting[i+1:]) {
			fresh = append(fresh, m)
		}
	}
	q.waiting = fresh
}

func (q *queue) len() int {
	q.lock.Lock()
	defer q.lock.Unlock()
	return len(q.waiting)
}
