package cli

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"runtime/debug"
)

// mappedFrom is the size from which a file is mapped rather than read, so that it need not fit in memory.
const mappedFrom = 1 << 20

// withContent shows use all the bytes of a file, which it must not keep.
func (a *app) withContent(path string, use func(data []byte)) error {
	if path == stdio {
		data, err := io.ReadAll(a.Stdin)
		if err != nil {
			return fmt.Errorf("reading standard input: %w", err)
		}
		use(data)
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	if info := regularFile(file); info != nil && info.Size() >= mappedFrom {
		if data, unmap, err := mapFile(file, info.Size()); err == nil {
			defer unmap()
			return useMapped(path, data, use)
		}
	}
	var content bytes.Buffer
	if _, err := content.ReadFrom(file); err != nil {
		return err
	}
	use(content.Bytes())
	return nil
}

// useMapped turns the signal that a lost page raises into an error.
func useMapped(path string, data []byte, use func([]byte)) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch cause := recover(); cause.(type) {
		case nil:
		case interface{ Addr() uintptr }:
			err = fmt.Errorf("read %s: the file shrank, or its device failed", path)
		default:
			panic(cause)
		}
	}()
	use(data)
	return nil
}
