// Package notify tells programs and URLs of attacks.
//
// Each hook has a queue and a goroutine of its own, so it gets its events in order, and delays neither another hook nor the guard.
package notify

import (
	"context"
	"encoding/json"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/baleen-xdp/baleen/internal/escape"
	"github.com/baleen-xdp/baleen/internal/guard/attack"
)

// messageVersion changes only when a field is removed or changes its meaning.
const messageVersion = 1

// A Hook is a Program or a URL.
type Hook interface {
	// String holds no secret.
	String() string
	// deliver makes one attempt. Its error holds no secret either.
	deliver(ctx context.Context, line []byte, log *slog.Logger) error
}

// A finalError is one that another attempt would meet again.
type finalError struct{ error }

// stopTime is how long the events that wait can hold up the daemon's end.
const stopTime = 5 * time.Second

type message struct {
	Version int              `json:"version"`
	Event   attack.EventKind `json:"event"`
	Time    time.Time        `json:"time"`
	Host    string           `json:"host"`
	Attack  attack.Attack    `json:"attack"`
}

func (m *message) line() ([]byte, error) {
	utc := *m
	utc.Time = m.Time.UTC() // m keeps its monotonic clock, for its age
	encoded, err := json.Marshal(utc)
	return []byte(escape.JSON(string(encoded)) + "\n"), err
}

// A Notifier passes events on to hooks.
type Notifier struct {
	host          string
	queues        []*queue
	finish, abort context.CancelFunc
	running       sync.WaitGroup
}

// Start returns a notifier that runs until Close.
func Start(hooks []Hook, log *slog.Logger) *Notifier {
	host, _ := os.Hostname() // an empty one will do
	ctx, abort := context.WithCancel(context.Background())
	open, finish := context.WithCancel(ctx)
	n := &Notifier{host: host, finish: finish, abort: abort}
	for _, hook := range hooks {
		c := courier{hook: hook, queue: newQueue(), log: log.With("hook", escape.Line(hook.String()))}
		n.queues = append(n.queues, c.queue)
		n.running.Go(func() { c.run(ctx, open) })
	}
	return n
}

// Notify never waits, not even for the log.
func (n *Notifier) Notify(e attack.Event) {
	m := &message{Version: messageVersion, Event: e.Kind, Time: time.Now(), Host: n.host, Attack: e.Attack.Clone()}
	for _, q := range n.queues {
		q.push(m)
	}
}

// Close gives the events that wait a few seconds, and then ends the hooks that still run.
func (n *Notifier) Close() {
	defer n.abort()
	defer time.AfterFunc(stopTime, n.abort).Stop()
	for _, q := range n.queues {
		q.dropStale()
	}
	n.finish()
	n.running.Wait()
}
