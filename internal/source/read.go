package source

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
)

// MaxSize is the most bytes that are read of one input, which may be a device or a pipe with no end.
const MaxSize = 512 << 20

var errTooLong = fmt.Errorf("it is longer than the limit of %d MiB", MaxSize>>20)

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
	if errors.Is(err, errTooLong) {
		err = &fs.PathError{Op: "read", Path: path, Err: err}
	}
	return content, err
}

// ReadAll is io.ReadAll up to MaxSize.
func ReadAll(in io.Reader) ([]byte, error) { return readAll(in, 0) }

// readAll joins its pieces only at the end, so that input which is refused has taken no more than its length.
func readAll(in io.Reader, expected int64) ([]byte, error) {
	if expected > MaxSize {
		return nil, errTooLong
	}
	var pieces [][]byte
	for total, size := 0, int(expected)+bytes.MinRead; total <= MaxSize; size = min(total, MaxSize+1-total) {
		piece := make([]byte, size)
		n, err := io.ReadFull(in, piece)
		pieces, total = append(pieces, piece[:n]), total+n
		switch ended := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF); {
		case total > MaxSize:
		case ended && len(pieces) == 1:
			return pieces[0], nil
		case ended:
			return bytes.Join(pieces, nil), nil
		case err != nil:
			return nil, err
		}
	}
	return nil, errTooLong
}
