//go:build !linux

package netdev

import "errors"

// Read needs Linux.
func Read() (Stack, error) { return Stack{}, errors.ErrUnsupported }
