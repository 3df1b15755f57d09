// Package pindir finds, mounts and locks the folder in which filters and databases are pinned.
package pindir

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
)

// Default is the folder unless the operator says otherwise.
const Default = "/sys/fs/bpf/baleen"

// Named returns the folder that an environment asks for.
func Named(getenv func(string) string) string {
	return filepath.Clean(cmp.Or(getenv("BALEEN_PIN_DIR"), Default))
}

// A Dir is a pin folder, which may not exist yet.
type Dir struct{ Path string }

// An Access is what a command does with the pins.
type Access uint8

// Readers share the lock. Only Creating makes a missing folder.
const (
	Reading Access = iota
	Changing
	Creating
)

// ErrMissing says that there is no pin folder.
var ErrMissing = errors.New("nothing is pinned")

// NeedRoot words the kernel's refusal of something for lack of privileges.
func NeedRoot(what string) error {
	return fmt.Errorf("%s is not permitted: run as root (sudo), and not in an unprivileged container", what)
}
