package notify

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/baleen-xdp/baleen/internal/escape"
	"github.com/baleen-xdp/baleen/internal/guard/attack"
	"github.com/baleen-xdp/baleen/internal/retry"
)

const (
	attemptTime              = 10 * time.Second
	firstPause, longestPause = time.Second, 30 * time.Second
	// An event is tried again until it is this old. An end gets longer, since a hook may have something to undo.
	retryFor, retryEndFor = 10 * time.Minute, time.Hour
)

// A courier takes the messages of one queue to one hook.
type courier struct {
	hook  Hook
	queue *queue
	log   *slog.Logger
}

// run returns when ctx ends, or when open has ended and nothing waits.
func (c courier) run(ctx, open context.Context) {
	for ctx.Err() == nil {
		isLast := open.Err() != nil
		m, dropped := c.queue.pop()
		if dropped > 0 {
			c.log.Warn("a hook is too slow, and has missed events", "events", dropped)
		}
		switch {
		case m != nil:
			c.carry(ctx, open, m)
		case isLast:
			return
		default:
			select {
			case <-c.queue.arrival:
			case <-open.Done():
			}
		}
	}
	if left := c.queue.len(); left > 0 {
		c.log.Error("stopping with events that a hook has not had", "events", left)
	}
}

func (c courier) carry(ctx, open context.Context, m *message) {
	log := c.log.With("event", m.Event, "attack", m.Attack.ID)
	patience := retryFor
	if m.Event == attack.End {
		patience = retryEndFor
	}
	backoff := retry.Backoff{First: firstPause, Longest: longestPause}
	for attempts := 1; ; attempts++ {
		err := c.try(ctx, m, log)
		if err == nil {
			log.Info("a hook has been told", "attempts", attempts)
			return
		}
		reason := escape.Line(err.Error())
		if errors.As(err, new(finalError)) || ctx.Err() != nil || time.Since(m.Time) > patience {
			log.Error("a hook has failed, and misses this event", "attempts", attempts, "error", reason)
			return
		}
		log.Warn("a hook has failed", "attempts", attempts, "error", reason)
		if open.Err() != nil {
			backoff.Wait(ctx)
		} else if !backoff.Wait(open) {
			backoff.Reset() // too little time is left for long pauses
		}
		if c.queue.outdates(m) {
			return
		}
	}
}

func (c courier) try(ctx context.Context, m *message, log *slog.Logger) error {
	line, err := m.line()
	if err != nil {
		return finalError{err}
	}
	limited, cancel := context.WithTimeout(ctx, attemptTime)
	defer cancel()
	switch err := c.hook.deliver(limited, line, log); {
	case err == nil || limited.Err() == nil:
		return err
	case ctx.Err() != nil:
		return errors.New("the daemon is stopping")
	}
	return fmt.Errorf("it took more than %v", attemptTime)
}
