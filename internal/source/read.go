package source

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/baleen-xdp/baleen/internal/memory"
)

// MaxSize is the most bytes that are read of one input, which may be a device or a pipe with no end.
const MaxSize = 512 << 20

// ErrTooLong is the error for more than MaxSize.
var ErrTooLong = fmt.Errorf("it is longer than the limit of %d MiB", MaxSize>>20)

// ReadFile is os.ReadFile up to MaxSize.
func ReadFile(path string) ([]byte, error) {
	in, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = in.Close() }()

	var size int64
	if info, err := in.Stat(); err == nil && info.Mode().IsRegular() {
		size = info.Size()
	}
	content, err := readAll(in, size)
	if errors.Is(err, ErrTooLong) {
		err = &fs.PathError{Op: "read", Path: path, Err: err}
	}
	return content, err
}

// ReadAll is io.ReadAll up to MaxSize.
func ReadAll(in io.Reader) ([]byte, error) { return readAll(in, 0) }

// readAll joins its pieces only at the end, so that input which is refused has taken no more than its length.
func readAll(in io.Reader, expected int64) ([]byte, error) {
	if expected > MaxSize {
		return nil, ErrTooLong
	}
	var pieces [][]byte
	for total, size := 0, int(expected)+bytes.MinRead; total <= MaxSize; size = min(total, MaxSize+1-total) {
		if err := memory.Room(2 * int64(size)); err != nil { // it will be copied
			return nil, err
		}
		piece := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
		n, err := piece.ReadFrom(io.LimitReader(in, int64(size)))
		pieces, total = append(pieces, piece.Bytes()), total+int(n)
		switch ended := int(n) < size; {
		case err != nil:
			return nil, err
		case total > MaxSize:
		case ended && len(pieces) == 1:
			return pieces[0], nil
		case ended:
			return bytes.Join(pieces, nil), nil
		}
	}
	return nil, ErrTooLong
}
