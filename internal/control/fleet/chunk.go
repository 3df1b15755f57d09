package fleet

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"math/rand/v2"
	"slices"

	etcd "go.etcd.io/etcd/client/v3"

	"github.com/baleen-xdp/baleen/internal/lang/bundle"
	"github.com/baleen-xdp/baleen/internal/memory"
)

// A chunk is 64 KiB on average. Only maxChunk is part of the stored form; the rest decides how much is shared.
const (
	minChunk = 32 << 10
	maxChunk = 256 << 10
	cutBits  = 15
	// chunksPerRequest keeps chunks that do not compress under etcd's default limit of 1.5 MiB.
	chunksPerRequest = 5
)

// gear is the table of the rolling hash.
var gear = func() (table [256]uint64) {
	random := rand.NewPCG(1, 1)
	for i := range table {
		table[i] = random.Uint64()
	}
	return table
}()

// split cuts where a rolling hash of the last 64 bytes says, so that an edit changes only the chunks around it.
func split(content []byte) iter.Seq2[bundle.Digest, []byte] {
	return func(yield func(bundle.Digest, []byte) bool) {
		for rest := content; len(rest) > 0; {
			chunk := rest[:firstCut(rest)]
			rest = rest[len(chunk):]
			if !yield(bundle.DigestOf(chunk), chunk) {
				return
			}
		}
	}
}

func firstCut(content []byte) int {
	var hash uint64
	end := min(len(content), maxChunk)
	for i := minChunk; i < end; i++ {
		hash = hash<<1 + gear[content[i]]
		if hash>>(64-cutBits) == 0 {
			return i + 1
		}
	}
	return end
}

func pack(chunk []byte) string {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, _ = writer.Write(chunk) // a buffer takes everything
	_ = writer.Close()
	return packed.String()
}

// An unpacker keeps its decompressor from chunk to chunk, since a new one is as large as a chunk.
type unpacker struct{ gzip gzip.Reader }

func (u *unpacker) unpack(digest bundle.Digest, packed []byte) (chunk []byte, whole bool) {
	if u.gzip.Reset(bytes.NewReader(packed)) != nil {
		return nil, false
	}
	// Behind a whole header, gzip ends with the plain length.
	length := binary.LittleEndian.Uint32(packed[len(packed)-4:])
	if length > maxChunk {
		return nil, false
	}
	chunk = make([]byte, length)
	_, err := io.ReadFull(&u.gzip, chunk)
	return chunk, err == nil && bundle.DigestOf(chunk) == digest
}

type chunkSet map[bundle.Digest][]byte

func (g *Group) chunkKey(digest bundle.Digest) string { return g.key(chunksPrefix + string(digest)) }

// download adds to a set those of the wanted chunks that etcd has whole.
func (g *Group) download(ctx context.Context, wanted []bundle.Digest, into chunkSet) error {
	var u unpacker
	done, size := 0, 0
	for batch := range slices.Chunk(wanted, 4*chunksPerRequest) {
		var gets []etcd.Op
		for _, digest := range batch {
			gets = append(gets, etcd.OpGet(g.chunkKey(digest)))
		}
		items, _, err := g.read(ctx, transferTime, gets...)
		if err != nil {
			return err
		}
		for _, it := range items {
			digest := bundle.Digest(it.path[len(chunksPrefix):])
			if chunk, whole := u.unpack(digest, it.value); whole {
				into[digest], size = chunk, size+len(chunk)
			}
		}
		if size > maxRevisionSize {
			return errTooLarge
		}
		if err := memory.Room(int64(size)); err != nil { // joining the chunks takes as much again
			return err
		}
		done += len(batch)
		g.Progress("reading from etcd", int64(done), int64(len(wanted)))
	}
	return nil
}

// maxRevisionSize holds 10 million IPv6 prefixes, in a record that fits one request.
const maxRevisionSize = 512 << 20

var errTooLarge = fmt.Errorf("the policy and its files exceed the limit of %d MiB", maxRevisionSize>>20)

// fetch returns a revision's bundle, and takes from etcd only the chunks that are not in the cached files.
func (g *Group) fetch(ctx context.Context, r *Revision, cached map[bundle.Digest][]byte) (*bundle.Bundle, error) {
	chunks := chunkSet{}
	for digest, content := range cached {
		if _, unchanged := r.Chunks[digest]; !unchanged {
			maps.Insert(chunks, split(content))
		}
	}
	var wanted []bundle.Digest
	for digest, parts := range r.Chunks {
		if cached[digest] == nil {
			wanted = append(wanted, parts...)
		}
	}
	slices.Sort(wanted)
	wanted = slices.DeleteFunc(slices.Compact(wanted), func(digest bundle.Digest) bool { return chunks[digest] != nil })
	if err := g.download(ctx, wanted, chunks); err != nil {
		return nil, err
	}
	// The name that was pushed is a path, which a node must never take for one of its own.
	manifest := r.Manifest
	manifest.Name, manifest.Revision = fmt.Sprintf("fleet:%s@%d", g.name, r.Number), r.id()
	joined, size := maps.Clone(cached), 0
	if joined == nil {
		joined = map[bundle.Digest][]byte{}
	}
	return bundle.Assemble(manifest, func(digest bundle.Digest) ([]byte, error) {
		if content, found := joined[digest]; found {
			return content, nil
		}
		var parts [][]byte
		before := size
		for _, part := range r.Chunks[digest] {
			if chunks[part] == nil {
				return nil, errors.New("a chunk is missing or damaged in etcd")
			}
			parts, size = append(parts, chunks[part]), size+len(chunks[part])
			if size > maxRevisionSize {
				return nil, errTooLarge
			}
		}
		if err := memory.Room(int64(size - before)); err != nil { // a few chunks, repeated, can make a large file
			return nil, err
		}
		joined[digest] = slices.Concat(parts...)
		return joined[digest], nil
	})
}
