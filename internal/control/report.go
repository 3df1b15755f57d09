package control

import (
	"context"
	"time"

	"github.com/baleen-xdp/baleen/internal/warning"
)

// A Report says what was done with no command asking for it. The daemon logs and counts it.
type Report struct {
	Events   []Event
	Warnings warning.List
}

// An Event is one attempt to change something. It failed if Err is set.
type Event struct {
	Kind       EventKind
	Policy     string
	Interfaces []string
	Cause      Cause
	// Hook is that of Restored, Reason that of Skipped, and Entries the count of TookEntries or TookRules.
	Hook    Hook
	Reason  string
	Entries int
	// ConfirmWithin is set if what was Applied waits to be confirmed.
	ConfirmWithin time.Duration
	Err           error
}

// An EventKind says what was attempted.
type EventKind uint8

// The kinds.
const (
	Applied  EventKind = iota // a policy was read and put in force
	Adopted                   // a revision was put in force
	Restored                  // a recorded policy was loaded again
	TookBack                  // a policy was not confirmed in time
	Skipped                   // a reload left an interface as it was
	Missed                    // an interface that should have a filter is not there
	Recorded                  // the disk has taken a record that it had refused
	LeftFleet
	TookEntries // the fleet's entries of sets have changed
	TookRules   // and so have its rules
)

// A Cause says why a policy is loaded. Its text is in the log.
type Cause string

// The causes.
const (
	AtStart     Cause = "start"
	BySignal    Cause = "SIGHUP"
	ByReload    Cause = "baleen reload"
	ByWatch     Cause = "a file changed"
	ByCommand   Cause = "command"
	byAPI       Cause = "the API"
	byFeed      Cause = "a feed changed"
	byFleet     Cause = "the fleet"
	asCanary    Cause = "canary"
	afterCanary Cause = "the canary ended"
	noFilter    Cause = "the interface has no filter"
	linkChanged Cause = "the interface changed"
	hostChanged Cause = "a sysctl, an address or a route changed"
	byRetry     Cause = "retry"
)

// Requested reports whether the operator has asked for a reload.
func (c Cause) Requested() bool { return c == BySignal || c == ByReload }

func (r *Report) add(e Event) { r.Events = append(r.Events, e) }

// transact is Controller.transact for a caller that keeps a report.
func (r *Report) transact(ctx context.Context, c *Controller, body func(*transaction) error) error {
	warnings, err := c.transact(ctx, body)
	r.Warnings.Add(warnings...)
	return err
}
