//go:build !linux

package rexdb

import (
	"errors"

	"github.com/baleen-xdp/baleen/internal/regex"
)

var errNotLinux = errors.New("databases for XDP programs need Linux")

// Load needs Linux.
func (Store) Load(uint32, *regex.Database, string) (Info, error) { return Info{}, errNotLinux }

// List needs Linux.
func (Store) List() ([]Info, error) { return nil, errNotLinux }

// Remove needs Linux.
func (Store) Remove(uint32) error { return errNotLinux }
