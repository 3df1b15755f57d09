package capture

import (
	"errors"
	"io"
)

const (
	// bufferSize holds the longest packet, with room for the options of a pcapng block.
	bufferSize = 2 * MaxPacket
	// readSize is small enough that what a read brings is still in the cache when it is parsed.
	readSize = 128 << 10
)

// An input is a buffer over a stream. Unlike bufio.Reader's, its common case inlines.
type input struct {
	from       io.Reader
	buffer     []byte
	start, end int   // of the bytes not yet taken
	err        error // why there is nothing after them
}

// has reports whether the next n bytes, at most bufferSize, are in the buffer or could be read into it.
func (in *input) has(n int) bool { return in.end-in.start >= n || in.fill(n) }

// pending returns the bytes not yet taken. They stay in place until the next call of has.
func (in *input) pending() []byte { return in.buffer[in.start:in.end] }

func (in *input) fill(n int) bool {
	in.start, in.end = 0, copy(in.buffer, in.pending())
	const mostEmptyReads = 100
	for empty := 0; in.end < n && in.err == nil; {
		var count int
		count, in.err = in.from.Read(in.buffer[in.end:max(n, readSize)])
		in.end += count
		empty++
		if count > 0 {
			empty = 0
		} else if empty == mostEmptyReads && in.err == nil {
			in.err = io.ErrNoProgress
		}
	}
	return in.end >= n
}

// discard takes n bytes, however many that is, and reports whether there were so many.
func (in *input) discard(n int64) bool {
	for n > 0 {
		if !in.has(1) {
			return false
		}
		step := min(n, int64(in.end-in.start))
		in.start += int(step)
		n -= step
	}
	return true
}

// exhausted reports whether the stream ended cleanly with nothing left over.
func (in *input) exhausted() bool { return in.start == in.end && errors.Is(in.err, io.EOF) }
