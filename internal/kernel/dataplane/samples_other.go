//go:build !linux

package dataplane

import (
	"context"

	"github.com/baleen-xdp/baleen/internal/service/sample"
)

// Sample needs Linux.
func (Dataplane) Sample(context.Context, sample.Request, sample.Sink) (sample.Totals, error) {
	return sample.Totals{}, errNotLinux
}

// TestsSamples needs Linux.
func (Dataplane) TestsSamples(context.Context) (bool, error) { return false, errNotLinux }
