//go:build !linux

package host

import (
	"context"
	"errors"
)

var errNotLinux = errors.New("eBPF filters run only on Linux")

// List needs Linux.
func List() (Interfaces, error) { return nil, errNotLinux }

// A Surveyor needs Linux.
type Surveyor struct{}

// Survey needs Linux.
func (*Surveyor) Survey(Query) (Facts, error) { return Facts{}, errNotLinux }

// Digest needs Linux.
func (*Surveyor) Digest() string { return "" }

// InterfaceChanges needs Linux.
func InterfaceChanges(context.Context) <-chan struct{} { return nil }

// NamespaceCookie needs Linux.
func NamespaceCookie() (uint64, error) { return 0, errNotLinux }

// Release needs Linux.
func Release() string { return "" }
