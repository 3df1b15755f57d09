package dataplane

import (
	"cmp"
	"context"
	"path/filepath"
	"time"

	"github.com/baleen-xdp/baleen/internal/kernel/pindir"
	"github.com/baleen-xdp/baleen/internal/service/watch"
)

// Watch starts the sampling for the guard.
func (d Dataplane) Watch(ctx context.Context) (watcher Watcher, err error) {
	err = d.withPins(ctx, pindir.Reading, func(p *pins) error {
		pace, paceErr := p.openMap(watch.PaceMap)
		ring, ringErr := p.openMap(watch.RingMap)
		defer release(pace)
		defer release(ring)
		if pace == nil || ring == nil {
			return cmp.Or(paceErr, ringErr, ErrNoFilter)
		}
		check, err := stillPinned(filepath.Join(p.home, pinName(watch.RingMap)))
		if err != nil {
			return err
		}
		reader, err := watch.NewReader(pace, ring)
		if err == nil {
			watcher = pinnedWatcher{reader, check}
		}
		return err
	})
	return watcher, err
}

type pinnedWatcher struct {
	*watch.Reader
	check func() error
}

func (w pinnedWatcher) Read() ([]watch.Sample, error) {
	if err := w.check(); err != nil {
		return nil, err
	}
	return w.Reader.Read()
}

func (pinnedWatcher) Now() time.Duration { return monotonicNow() }
