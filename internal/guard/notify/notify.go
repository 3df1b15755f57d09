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
	"github.com/baleen-xdp/baleen/internal/retry"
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

type limits struct {
	attempt time.Duration
	backoff retry.Backoff
	// An event is tried again until it is this old. An end gets longer, since a hook may have something to undo.
	retryFor, retryEndFor time.Duration
	stop                  time.Duration
}

var defaultLimits = limits{
	attempt:  10 * time.Second,
	backoff:  retry.Backoff{First: time.Second, Longest: 30 * time.Second},
	retryFor: 10 * time.Minute, retryEndFor: time.Hour,
	stop: 5 * time.Second,
}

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
	stopTime      time.Duration
	finish, abort context.CancelFunc
	running       sync.WaitGroup
}

// Start returns a notifier that runs until Close.
func Start(hooks []Hook, log *slog.Logger) *Notifier { return start(hooks, log, defaultLimits) }

func start(hooks []Hook, log *slog.Logger, l limits) *Notifier {
	host, _ := os.Hostname() // an empty one will do
	ctx, abort := context.WithCancel(context.Background())
	open, finish := context.WithCancel(ctx)
	n := &Notifier{host: host, stopTime: l.stop, finish: finish, abort: abort}
	for _, hook := range hooks {
		c := courier{hook: hook, queue: newQueue(), limits: l, log: log.With("hook", escape.Line(hook.String()))}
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
	defer time.AfterFunc(n.stopTime, n.abort).Stop()
	for _, q := range n.queues {
		q.dropStale()
	}
	n.finish()
	n.running.Wait()
}
