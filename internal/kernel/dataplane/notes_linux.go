package dataplane

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/baleen-xdp/baleen/internal/kernel/host"
	"github.com/baleen-xdp/baleen/internal/kernel/pindir"
)

const notesPrefix = "notes-"

// Notes are named byte strings in the kernel's memory, which last until a reboot and need no disk.
// They belong to one namespace, and are there whether or not it has a filter. Callers take turns by their own lock.
type Notes struct{ pinDir, dir string }

// Notes returns those of the calling thread's namespace, for any thread to use.
func (d Dataplane) Notes() Notes {
	cookie, _ := host.NamespaceCookie() // such a kernel runs no filter either
	return Notes{d.PinDir, filepath.Join(d.PinDir, format, fmt.Sprint(notesPrefix, cookie))}
}

// Read returns a note.
func (n Notes) Read(name string) (content []byte, err error) {
	path := filepath.Join(n.dir, name)
	if _, err := os.Stat(path); err != nil { // the usual answer, and cheaper than bpf(2)
		return nil, err
	}
	err = readJSON(path, &content)
	return content, err
}

// Write replaces a note in one step.
func (n Notes) Write(name string, content []byte) error {
	if _, err := (pindir.Dir{Path: n.pinDir}).Mount(context.Background()); err != nil {
		return err
	}
	scratch := filepath.Join(n.dir, scratchName)
	if err := errors.Join(os.MkdirAll(n.dir, 0o700), os.RemoveAll(scratch)); err != nil {
		return err
	}
	if err := pinJSON(scratch, content); err != nil {
		return err
	}
	return os.Rename(scratch, filepath.Join(n.dir, name))
}

// Keep removes all the other notes. What it cannot remove waits for the next call.
func (n Notes) Keep(names ...string) {
	paths, _ := list(n.dir, "")
	for _, path := range paths {
		if !slices.Contains(names, filepath.Base(path)) {
			_ = os.Remove(path)
		}
	}
	if len(paths) > 0 {
		removeIfEmpty(n.dir)
	}
}
