//go:build !amd64 || !(linux || darwin || windows)

package amd64

import "errors"

// Supported reports whether this system can run native code.
const Supported = false

func allocate(int) ([]byte, error) { return nil, errors.ErrUnsupported }
func seal([]byte, int) error       { return errors.ErrUnsupported }
func release([]byte)               {}
