package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"

	etcd "go.etcd.io/etcd/client/v3"
)

// prune keeps the newest revisions. It also keeps the current release and the one before, however many were rejected since.
// Then it removes the chunks that no kept revision uses, such as those of a push that was killed.
func (c *change) prune(ctx context.Context, keep int) error {
	p, err := c.readRevisions(ctx)
	if err != nil {
		return err
	}
	var revisions, chunks []etcd.Op
	needed, releases := map[string]bool{}, 0
	for age, r := range p.history() {
		if errors.Is(r.Damage(), errLaterFormat) {
			return fmt.Errorf("revision %d: %w", r.Number, r.Damage())
		}
		usable := r.Phase == Released && r.Damage() == nil
		if usable {
			releases++
		}
		if age >= keep && (!usable || releases > MinKeep) {
			// One operation, so that no batch ends between the two keys.
			revisions = append(revisions, etcd.OpTxn(nil, []etcd.Op{
				etcd.OpDelete(c.numberKey(revisionsPrefix, r.Number)), etcd.OpDelete(c.numberKey(marksPrefix, r.Number)),
			}, nil))
			continue
		}
		for _, parts := range r.Chunks {
			for _, digest := range parts {
				needed[chunksPrefix+string(digest)] = true
			}
		}
	}
	stored, _, err := c.read(ctx, transferTime, c.all(chunksPrefix, etcd.WithKeysOnly()))
	if err != nil {
		return err
	}
	for _, it := range stored {
		if !needed[it.path] {
			chunks = append(chunks, etcd.OpDelete(c.key(it.path)))
		}
	}
	// Nested operations count against the limit too.
	for batch := range slices.Chunk(append(revisions, chunks...), maxOperations-2) {
		if err := c.write(ctx, requestTime, batch...); err != nil {
			return err
		}
	}
	return nil
}
