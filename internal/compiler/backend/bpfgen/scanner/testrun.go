package scanner

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/cilium/ebpf"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/regex"
)

// ErrTooLong is what a TestRun returns for more than MaxTestRun bytes.
var ErrTooLong = errors.New("too long for a test run in the kernel")

// A TestRun lists matches with a program in the kernel that is attached to nothing. It is not safe for concurrent use.
type TestRun struct {
	db      *regex.Database
	nfas    []offset // by pattern, and rising
	program *ebpf.Program
	hits    *ebpf.Map // nil if there are no patterns
}

// NewTestRun loads the program for db.
func NewTestRun(db *regex.Database) (*TestRun, error) {
	spec, nfas, err := newListing(db)
	if err != nil {
		return nil, err
	}
	loaded, err := ebpf.NewCollection(spec)
	if err != nil {
		return nil, fmt.Errorf("loading the scanner: %w", err)
	}
	defer loaded.Close()
	return &TestRun{db, nfas, loaded.DetachProgram(bpfasm.ProgramName), loaded.DetachMap(hitsMap)}, nil
}

// Close unloads the program.
func (t *TestRun) Close() error { return errors.Join(t.program.Close(), t.hits.Close()) }

// Scan returns every match in data. The kernel finds the ends; for flag L, their starts are traced here.
func (t *TestRun) Scan(data []byte) ([]regex.Event, error) {
	if len(data) > MaxTestRun {
		return nil, ErrTooLong
	}
	frame := append(make([]byte, testRunHeader, testRunHeader+len(data)), data...)
	binary.LittleEndian.PutUint32(frame, uint32(len(frame)))
	var hits []regex.Hit
	for first := 0; first < len(t.nfas); {
		records, full, err := t.run(frame, t.nfas[first])
		if err != nil {
			return nil, fmt.Errorf("running the scanner: %w", err)
		}
		for first = len(t.nfas); len(records) > 0; {
			pattern, _ := slices.BinarySearch(t.nfas, records[0].NFA)
			count := slices.IndexFunc(records, func(r hitRecord) bool { return r.NFA != records[0].NFA })
			if count < 0 && full { // its hits may be cut short
				first = pattern
				break
			} else if count < 0 {
				count = len(records)
			}
			hits, records = t.appendHits(hits, pattern, records[:count], data), records[count:]
		}
	}
	return t.db.Events(hits), nil
}

func (t *TestRun) run(frame []byte, first offset) (records []hitRecord, full bool, err error) {
	head := hitRecord{NFA: first}
	if err := t.hits.Put(uint32(0), head); err != nil {
		return nil, false, err
	}
	result, err := t.program.Run(&ebpf.RunOptions{Data: frame})
	if err != nil {
		return nil, false, err
	}
	if err := t.hits.Lookup(uint32(0), &head); err != nil {
		return nil, false, err
	}
	records = make([]hitRecord, 1+head.End)
	if _, err := t.hits.BatchLookup(new(ebpf.MapBatchCursor), make([]uint32, len(records)), records, nil); err != nil {
		return nil, false, err
	}
	return records[1:], result != 0, nil
}

func (t *TestRun) appendHits(hits []regex.Hit, pattern int, records []hitRecord, data []byte) []regex.Hit {
	starts := map[int]int{}
	if t.db.Reports[pattern].Backward != nil {
		for _, hit := range t.db.AppendHits(nil, pattern, data) {
			starts[hit.End] = hit.Start
		}
	}
	for _, record := range records {
		hits = append(hits, regex.Hit{Pattern: pattern, Start: starts[int(record.End)], End: int(record.End)})
	}
	return hits
}
