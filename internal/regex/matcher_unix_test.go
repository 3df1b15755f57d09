//go:build unix

package regex_test

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

func TestMatchersReadNothingOutsideThePayload(t *testing.T) {
	rng, page := testbed.Rand(t), os.Getpagesize()
	memory, err := unix.Mmap(-1, 0, 3*page, unix.PROT_NONE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = unix.Munmap(memory) }()
	open := memory[page : 2*page]
	if err := unix.Mprotect(open, unix.PROT_READ|unix.PROT_WRITE); err != nil {
		t.Fatal(err)
	}
	for _, words := range literalLists(rng) {
		engines := newLiteralEngines(t, words)
		for size := range 140 {
			for _, payload := range [][]byte{open[:size], open[page-size:]} {
				clear(open)
				copy(payload[rng.IntN(size+1):], words[0])
				engines.expect(payload, literalMatches(words, payload))
			}
		}
	}
}
