package dataplane

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/cilium/ebpf"

	"github.com/baleen-xdp/baleen/internal/kernel/pindir"
	"github.com/baleen-xdp/baleen/internal/service"
	"github.com/baleen-xdp/baleen/internal/service/sample"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// Sample gives a sink packets from all the filters, until the context ends or the last filter is detached.
// It holds no lock meanwhile.
func (d Dataplane) Sample(ctx context.Context, request sample.Request, sink sample.Sink) (sample.Totals, error) {
	source := sample.Source{Labels: func() ([]verdict.Label, error) {
		status, err := d.Status(context.WithoutCancel(ctx))
		return status.Labels, err
	}}
	arrays := map[*service.Map]**ebpf.Map{
		service.FlagsMap: &source.Flags, sample.SlotsMap: &source.Slots, sample.RingsMap: &source.Rings, sample.SeenMap: &source.Seen,
		sample.TestsMap: &source.Tests, sample.ScratchMap: &source.Scratch,
	}
	defer func() {
		for _, array := range arrays {
			release(*array)
		}
	}()
	err := d.withPins(ctx, pindir.Reading, func(p *pins) (err error) {
		for m, array := range arrays {
			*array, err = p.openMap(m)
			if optional := m == sample.TestsMap || m == sample.ScratchMap; err != nil || *array == nil && !optional {
				return cmp.Or(err, ErrNothingToSample)
			}
		}
		source.Check, err = stillPinned(filepath.Join(p.home, pinName(sample.SlotsMap)))
		return err
	})
	if err != nil {
		return sample.Totals{}, err
	}
	return sample.Read(ctx, source, request, sink)
}

// TestsSamples reports whether the namespace has had a filter that heeds a request's Test.
func (d Dataplane) TestsSamples(ctx context.Context) (tests bool, err error) {
	err = d.withPins(ctx, pindir.Reading, func(p *pins) error {
		array, err := p.openMap(sample.TestsMap)
		if tests = array != nil; tests {
			release(array)
		}
		return err
	})
	return tests, err
}

// stillPinned returns a test that a pin is the one that is there now.
func stillPinned(path string) (func() error, error) {
	first, err := os.Stat(path)
	return func() error {
		if now, err := os.Stat(path); err != nil || !os.SameFile(first, now) {
			return errors.New("the filter was detached")
		}
		return nil
	}, err
}
