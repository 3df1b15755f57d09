//go:build !linux

package dataplane

import (
	"context"
	"errors"

	"github.com/baleen-xdp/baleen/internal/added"
	"github.com/baleen-xdp/baleen/internal/warning"
)

var errNotLinux = errors.New("eBPF filters run only on Linux")

// Loaded needs Linux.
type Loaded struct{}

// Notes need Linux.
type Notes struct{}

// Requirements needs Linux.
func (Dataplane) Requirements(context.Context, Placement) (Requirements, error) {
	return Requirements{}, errNotLinux
}

// Load needs Linux.
func (Dataplane) Load(context.Context, Filter, Placement) (*Loaded, error) { return nil, errNotLinux }

// Attach needs Linux.
func (*Loaded) Attach(context.Context) ([]Outcome, warning.List, error) { return nil, nil, errNotLinux }

// Close needs Linux.
func (*Loaded) Close() {}

// Detach needs Linux.
func (Dataplane) Detach(context.Context, []int) ([]int, warning.List, error) {
	return nil, nil, errNotLinux
}

// RemoveLeftovers needs Linux.
func (Dataplane) RemoveLeftovers(context.Context) (warning.List, error) { return nil, errNotLinux }

// Status needs Linux.
func (Dataplane) Status(context.Context) (Status, error) { return Status{}, errNotLinux }

// Usage needs Linux.
func (Dataplane) Usage(context.Context) (Usage, error) { return Usage{}, errNotLinux }

// Attachments needs Linux.
func (Dataplane) Attachments(context.Context) ([]Attachment, error) { return nil, errNotLinux }

// Bans needs Linux.
func (Dataplane) Bans(context.Context) ([]Ban, error) { return nil, errNotLinux }

// LiftBans needs Linux.
func (Dataplane) LiftBans(context.Context, func(Ban) bool) (int, error) { return 0, errNotLinux }

// WithKnown needs Linux.
func (Dataplane) WithKnown(context.Context, func(Known) error) error { return errNotLinux }

// KnownFill needs Linux.
func (Dataplane) KnownFill(context.Context) (Fill, error) { return Fill{}, errNotLinux }

// SyncAdded needs Linux.
func (Dataplane) SyncAdded(context.Context) error { return errNotLinux }

// Notes needs Linux.
func (Dataplane) Notes() Notes { return Notes{} }

// Read needs Linux.
func (Notes) Read(string) ([]byte, error) { return nil, errNotLinux }

// Write needs Linux.
func (Notes) Write(string, []byte) error { return errNotLinux }

// Keep needs Linux.
func (Notes) Keep(...string) {}

// ChangeRules needs Linux.
func (Dataplane) ChangeRules(context.Context, RuleChange) (warning.List, error) {
	return nil, errNotLinux
}

// RenewRules needs Linux.
func (Dataplane) RenewRules(context.Context, added.Rules) error { return errNotLinux }

// AddedRules needs Linux.
func (Dataplane) AddedRules(context.Context) ([]CountedRule, error) { return nil, errNotLinux }

// RuleLists needs Linux.
func (Dataplane) RuleLists(context.Context) (added.Lists, error) { return added.Lists{}, errNotLinux }

// Sites needs Linux.
func (Dataplane) Sites(context.Context) ([]Site, error) { return nil, errNotLinux }

// Watch needs Linux.
func (Dataplane) Watch(context.Context) (Watcher, error) { return nil, errNotLinux }
