//go:build !linux

package host

import (
	"context"
	"errors"
)

var errNotLinux = errors.New("eBPF filters run only on Linux")

// List needs Linux.
func List() (Interfaces, error) { return nil, errNotLinux }

// Survey needs Linux.
func Survey(Query) (Facts, error) { return Facts{}, errNotLinux }

// Digest needs Linux.
func Digest(bool) string { return "" }

// InterfaceChanges needs Linux.
func InterfaceChanges(context.Context) <-chan struct{} { return nil }

// NamespaceCookie needs Linux.
func NamespaceCookie() (uint64, error) { return 0, errNotLinux }

// Release needs Linux.
func Release() string { return "" }
