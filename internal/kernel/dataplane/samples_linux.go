package dataplane

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cilium/ebpf"

	"github.com/baleen-xdp/baleen/internal/kernel/pindir"
	"github.com/baleen-xdp/baleen/internal/service/sample"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// The pins of package sample.
const (
	slotsName = "sample-slots"
	ringsName = "sample-rings"
	seenName  = "sample-seen"
)

// Sample gives a sink packets from all the filters, until the context ends or the last filter is detached.
// It holds no lock meanwhile.
func (d Dataplane) Sample(ctx context.Context, request sample.Request, sink sample.Sink) (sample.Totals, error) {
	source := sample.Source{Labels: func() ([]verdict.Label, error) {
		status, err := d.Status(context.WithoutCancel(ctx))
		return status.Labels, err
	}}
	arrays := map[string]**ebpf.Map{flagsName: &source.Flags, slotsName: &source.Slots, ringsName: &source.Rings, seenName: &source.Seen}
	defer func() {
		for _, array := range arrays {
			release(*array)
		}
	}()
	err := d.withPins(ctx, pindir.Reading, func(p *pins) (err error) {
		if p == nil {
			return ErrNothingToSample
		}
		for name, array := range arrays {
			if *array, err = ebpf.LoadPinnedMap(filepath.Join(p.home, name), nil); errors.Is(err, fs.ErrNotExist) {
				return ErrNothingToSample
			} else if err != nil {
				return fmt.Errorf("opening the sampler: %w", err)
			}
		}
		source.Check, err = stillPinned(filepath.Join(p.home, slotsName))
		return err
	})
	if err != nil {
		return sample.Totals{}, err
	}
	return sample.Read(ctx, source, request, sink)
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
