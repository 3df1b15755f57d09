//go:build !linux

package notify

import "os/exec"

// killAsGroup has nothing to do where the daemon does not run.
func killAsGroup(*exec.Cmd) {}
