// Package bpfsys has the uses of bpf(2) that attached filters and test runs share: loading a program, with
// errors that an operator can act on, and reading or mapping its maps.
package bpfsys

// The oldest version of Linux that Baleen is tested on.
const (
	OldestMajor = 6
	OldestMinor = 1
)
