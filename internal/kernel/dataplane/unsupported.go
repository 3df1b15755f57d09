//go:build !linux

package dataplane

import (
	"errors"
	"net/netip"

	"github.com/baleen-xdp/baleen/internal/service/cookie"
)

var errNotLinux = errors.New("eBPF filters run only on Linux")

// Apply needs Linux.
func (Dataplane) Apply(Filter, []string, Hook) ([]Outcome, error) { return nil, errNotLinux }

// Detach needs Linux.
func (Dataplane) Detach([]string) ([]bool, error) { return nil, errNotLinux }

// Status needs Linux.
func (Dataplane) Status() (Status, error) { return Status{}, errNotLinux }

// Usage needs Linux.
func (Dataplane) Usage() (Usage, error) { return Usage{}, errNotLinux }

// Attachments needs Linux.
func (Dataplane) Attachments() ([]Attachment, error) { return nil, errNotLinux }

// PrimaryName needs Linux.
func PrimaryName(string) (string, error) { return "", errNotLinux }

// Survey needs Linux.
func Survey(string) (LinkFacts, bool) { return LinkFacts{}, false }

// CookieFacts needs Linux.
func CookieFacts() string { return "" }

// LinkChanges needs Linux.
func LinkChanges(<-chan struct{}) <-chan struct{} { return nil }

// MayCarry needs Linux.
func MayCarry([]string, netip.Addr) bool { return false }

// Bans needs Linux.
func (Dataplane) Bans() ([]Ban, error) { return nil, errNotLinux }

// LiftBans needs Linux.
func (Dataplane) LiftBans(func(Ban) bool) (int, error) { return 0, errNotLinux }

// SetNames needs Linux.
func (Dataplane) SetNames() ([]string, error) { return nil, errNotLinux }

// SyncAdded needs Linux.
func (Dataplane) SyncAdded() error { return errNotLinux }

// CookieHost needs Linux.
func (Dataplane) CookieHost([]string, Hook) (cookie.Host, error) { return cookie.Host{}, errNotLinux }

// Forwarding needs Linux.
func Forwarding([]string) (string, error) { return "", errNotLinux }

// OwnSubnets needs Linux.
func OwnSubnets() ([]netip.Prefix, error) { return nil, errNotLinux }
