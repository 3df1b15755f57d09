package daemon

import (
	"encoding/json"
	"time"

	"github.com/baleen-xdp/baleen/internal/guard"
	"github.com/baleen-xdp/baleen/internal/guard/attack"
)

// A scribe writes for the guard, which must never wait for the disk.
type scribe struct {
	*Daemon
	events    chan attack.Event
	baselines chan *guard.Snapshot
	done      chan struct{}
}

// mostUnwritten is room for every attack to start, change and end while the disk hangs.
const mostUnwritten = 512

func newScribe(d *Daemon) *scribe {
	s := &scribe{d, make(chan attack.Event, mostUnwritten), make(chan *guard.Snapshot, 1), make(chan struct{})}
	go s.run()
	return s
}

func (s *scribe) record(e attack.Event) {
	switch {
	case e.Kind == attack.Progress && len(s.events) > mostUnwritten/4: // a later one tells the same
	case len(s.events) == mostUnwritten:
		s.Log.Error("the disk is too slow to record an attack", "attack", e.Attack.ID)
	default:
		s.events <- e
	}
}

// saveBaseline takes nil too, and does nothing while an earlier one waits.
func (s *scribe) saveBaseline(snapshot *guard.Snapshot) {
	if snapshot != nil && len(s.baselines) == 0 {
		s.baselines <- snapshot
	}
}

func (s *scribe) run() {
	defer close(s.done)
	folder, failing := s.controller.Folder(), false
	for events, baselines := s.events, s.baselines; events != nil || baselines != nil; {
		var err error
		select {
		case e, open := <-events:
			if !open {
				events = nil
				continue
			}
			err = folder.Attacks().Save(e)
		case snapshot, open := <-baselines:
			if !open {
				baselines = nil
				continue
			}
			var data []byte
			if data, err = json.Marshal(snapshot); err == nil {
				err = folder.Write(folder.Baseline(), data)
			}
		}
		if err != nil && !failing {
			s.Log.Error("cannot write the guard's record or baseline; its rules are in force all the same", "error", err)
		}
		failing = err != nil
	}
}

// close gives what waits some time to be written.
func (s *scribe) close() {
	close(s.events)
	close(s.baselines)
	select {
	case <-s.done:
	case <-time.After(stopTime):
	}
}
