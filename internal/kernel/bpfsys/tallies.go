package bpfsys

import (
	"errors"
	"fmt"

	"github.com/cilium/ebpf"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// ReadTallies sums the copies of a bpfasm.Tallies.
func ReadTallies(counters *ebpf.Map) ([]verdict.Tally, error) {
	if counters.Type() == ebpf.Array {
		return readFlat(counters)
	}
	const batch = 256
	cpus, err := ebpf.PossibleCPU()
	if err != nil {
		return nil, err
	}
	tallies := make([]verdict.Tally, counters.MaxEntries())
	keys, values := make([]uint32, batch), make([]verdict.Tally, batch*cpus)
	var cursor ebpf.MapBatchCursor
	for {
		count, err := counters.BatchLookup(&cursor, keys, values, nil)
		for i, value := range values[:count*cpus] {
			tallies[keys[i/cpus]].Add(value)
		}
		if errors.Is(err, ebpf.ErrKeyNotExist) {
			return tallies, nil
		} else if err != nil {
			return nil, fmt.Errorf("reading counters: %w", err)
		}
	}
}

func readFlat(counters *ebpf.Map) ([]verdict.Tally, error) {
	count := counters.ValueSize() / bpfasm.TallySize
	tallies, words := make([]verdict.Tally, count), make([]uint64, 2*count)
	for key := range counters.MaxEntries() {
		if err := counters.Lookup(key, words); err != nil {
			return nil, fmt.Errorf("reading counters: %w", err)
		}
		for i := range tallies {
			packets, bytes := bpfasm.FlatTally(words, i)
			tallies[i].Add(verdict.Tally{Packets: packets, Bytes: bytes})
		}
	}
	return tallies, nil
}
