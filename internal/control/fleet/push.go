package fleet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	etcd "go.etcd.io/etcd/client/v3"

	"github.com/baleen-xdp/baleen/internal/lang/bundle"
)

// The bounds of Draft.Keep. A rollback marks all the revisions that it skips in one transaction.
const (
	MinKeep = 2
	MaxKeep = 100
)

// A Draft is a policy that has been checked, and is to be published.
type Draft struct {
	Bundle          *bundle.Bundle
	Sets            []string
	Author, Message string
	// Keep is how many revisions are left after pruning.
	Keep int
}

// A Receipt says what a push did.
type Receipt struct {
	Number int64
	// Unchanged is set if the current revision had the same content, so that there is no new one.
	Unchanged          bool
	Chunks, SentChunks int
	// SentBytes is after compression.
	SentBytes int64
}

// Push publishes a revision for all nodes.
func (g *Group) Push(ctx context.Context, draft Draft) (receipt Receipt, err error) {
	err = g.change(ctx, func(c *change) error {
		receipt, err = c.push(ctx, draft, func(number int64) ([]etcd.Op, error) {
			return []etcd.Op{g.putMark(number, Released, "")}, nil
		})
		return err
	})
	return receipt, err
}

// push stores the chunks, and then the record in one step with the operations that announce it.
func (c *change) push(ctx context.Context, draft Draft, announce func(number int64) ([]etcd.Op, error)) (Receipt, error) {
	if canary := c.plan.canary; canary != nil {
		return Receipt{}, fmt.Errorf("revision %d is on its canaries: wait for the outcome, or end it with `baleen fleet rollback`", canary.Revision)
	}
	record, chunks := c.record(draft)
	sealed := encode(record.seal())
	const maxRecordSize = 1 << 20 // of etcd's 1.5 MiB, which must hold the names of the canaries too
	if record.Size > maxRevisionSize {
		return Receipt{}, errTooLarge
	} else if len(sealed) > maxRecordSize {
		return Receipt{}, fmt.Errorf("the names of the policy's sets, files, hosts and chunks exceed the limit of %d MiB", maxRecordSize>>20)
	}
	receipt := Receipt{Number: record.Number, Chunks: len(chunks)}
	var ops []etcd.Op
	if current := c.plan.revisions[c.plan.current()]; current.Damage() == nil && sameContent(current.Record, record) {
		receipt.Number, receipt.Unchanged = current.Number, true
		ops = append(ops, c.putMark(current.Number, Released, ""))
	} else {
		announcement, err := announce(record.Number)
		if err != nil {
			return Receipt{}, err
		}
		ops = append(ops, announcement...)
		ops = append(ops, etcd.OpPut(c.numberKey(revisionsPrefix, record.Number), sealed))
	}
	if err := c.upload(ctx, chunks, &receipt); err != nil {
		if errors.Is(err, rpctypes.ErrNoSpace) {
			_ = c.prune(ctx, math.MaxInt) // or else the chunks that did fit would outlast a compaction
		}
		return Receipt{}, fmt.Errorf("nothing was published: %w", err)
	}
	if err := c.publish(ctx, ops...); err != nil {
		return Receipt{}, fmt.Errorf("publishing revision %d, which may or may not have happened: %w", receipt.Number, err)
	}
	if err := c.prune(ctx, draft.Keep); err != nil {
		c.Warn("old revisions stay until the next push: %v", err)
	}
	return receipt, nil
}

func (c *change) record(draft Draft) (Record, chunkSet) {
	record := Record{
		Group: c.name, Number: 1, Pushed: time.Now().UTC().Truncate(time.Second), Author: draft.Author, Message: draft.Message,
		Sets: draft.Sets, Manifest: draft.Bundle.Manifest, Chunks: map[bundle.Digest][]bundle.Digest{},
	}
	for number := range c.plan.revisions {
		record.Number = max(record.Number, number+1)
	}
	chunks := chunkSet{}
	for whole, content := range draft.Bundle.Contents {
		record.Size += int64(len(content))
		record.Chunks[whole] = []bundle.Digest{}
		for digest, chunk := range split(content) {
			chunks[digest], record.Chunks[whole] = chunk, append(record.Chunks[whole], digest)
		}
	}
	return record, chunks
}

func sameContent(a, b Record) bool {
	a.Manifest.Name, b.Manifest.Name = "", ""
	return encode([]any{a.Manifest, a.Chunks}) == encode([]any{b.Manifest, b.Chunks})
}

// upload first reads back the chunks that etcd already has, so that a damaged one is replaced and not shared.
func (c *change) upload(ctx context.Context, chunks chunkSet, receipt *Receipt) error {
	digests, stored := slices.Sorted(maps.Keys(chunks)), chunkSet{}
	if err := c.download(ctx, digests, stored); err != nil {
		return err
	}
	digests = slices.DeleteFunc(digests, func(digest bundle.Digest) bool { return stored[digest] != nil })
	for batch := range slices.Chunk(digests, chunksPerRequest) {
		var puts []etcd.Op
		for _, digest := range batch {
			packed := pack(chunks[digest])
			puts = append(puts, etcd.OpPut(c.chunkKey(digest), packed))
			receipt.SentChunks, receipt.SentBytes = receipt.SentChunks+1, receipt.SentBytes+int64(len(packed))
		}
		if err := c.write(ctx, transferTime, puts...); err != nil {
			return err
		}
		c.Progress("sending to etcd", int64(receipt.SentChunks), int64(len(digests)))
	}
	return nil
}
