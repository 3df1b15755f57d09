package addrlist

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"strings"

	"github.com/baleen-xdp/baleen/internal/memory"
	"github.com/baleen-xdp/baleen/internal/source"
)

// Real lists shrink some tenfold. A file may unpack to unpackFloor plus unpackFactor times its size.
const (
	unpackFloor  = 32 << 20
	unpackFactor = 100
)

// Decode is source.Decode for a list, which may be gzipped. The text of a MaxMind database is its bytes.
func Decode(name string, content []byte) (*source.File, error) {
	if !bytes.HasPrefix(content, []byte("\x1f\x8b")) {
		return decodeUnpacked(name, string(content))
	}
	// The first pass only measures, so that a file past the limit takes no memory, and another no more than its size.
	limit := min(unpackFloor+unpackFactor*int64(len(content)), source.MaxSize)
	size, err := unpack(io.Discard, content, limit+1)
	var text strings.Builder
	if err == nil && size <= limit {
		const memoryPerByte = 2 // with a copy that has other line breaks
		if err := memory.Room(memoryPerByte * size); err != nil {
			return nil, err
		}
		text.Grow(int(size))
		_, err = unpack(&text, content, size)
	}
	const tarMagic, tarMagicOffset = "ustar", 257
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return nil, fileFault(name, refetchHint, "this gzip file is cut short")
	case err != nil:
		return nil, fileFault(name, refetchHint, "this gzip file is damaged: %v", err)
	case size > limit:
		return nil, fileFault(name, "if it is a real list, unpack it with gunzip", "this gzip file unpacks to more than its limit of %d MiB", limit>>20)
	case size > tarMagicOffset && strings.HasPrefix(text.String()[tarMagicOffset:], tarMagic) && strings.Contains(text.String()[:tarMagicOffset], "\x00"):
		if database := mmdbIn(text.String()); database != "" {
			return decodeUnpacked(name, database)
		}
		return nil, fileFault(name, "take the list out of it with tar", "this file is a tar archive, not a list")
	}
	return decodeUnpacked(name, text.String())
}

func decodeUnpacked(name, content string) (*source.File, error) {
	if isMMDB(content) {
		return &source.File{Name: name, Text: content}, nil
	}
	return source.Decode(name, content)
}

func unpack(to io.Writer, packed []byte, limit int64) (int64, error) {
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return 0, err
	}
	return io.Copy(to, io.LimitReader(reader, limit))
}
