package fleet

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	etcd "go.etcd.io/etcd/client/v3"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/lang/bundle"
)

func randomList(t testing.TB, count int) string {
	random := testbed.Rand(t)
	var list strings.Builder
	for range count {
		fmt.Fprintf(&list, "%d.%d.%d.%d/32\n", 1+random.IntN(223), random.IntN(256), random.IntN(256), random.IntN(256))
	}
	return list.String()
}

// withList replaces the list of a draft, and does not read it.
func withList(draft Draft, list []byte) Draft {
	b := bundle.Bundle{Manifest: draft.Bundle.Manifest}
	b.Files = map[string]bundle.Digest{"list": bundle.DigestOf(list)}
	b.Contents = map[bundle.Digest][]byte{b.Policy: draft.Bundle.Contents[b.Policy], b.Files["list"]: list}
	draft.Bundle = &b
	return draft
}

func TestAnEditOfAMillionPrefixesMovesLittle(t *testing.T) {
	r := newRig(t)
	list := []byte(randomList(t, 1_000_000))
	before := withList(r.draft("a", ""), list)
	first := r.pushDraft(before)
	if first.SentChunks != first.Chunks || first.SentBytes < 3<<20 {
		t.Fatalf("the first push: %+v", first)
	}
	edited := slices.Concat([]byte("192.0.2.0/24\n"), list)
	if second := r.pushDraft(withList(before, edited)); second.SentChunks > 2 || second.SentBytes > first.SentBytes/20 {
		t.Errorf("one line more: %+v", second)
	}
	r.wantWhole()

	// A node that has the first list needs none of its chunks from etcd.
	for digest := range split(list) {
		_, err := r.client.Delete(t.Context(), r.chunkKey(digest))
		r.ok(err)
	}
	revisions, _, err := r.History(t.Context())
	r.ok(err)
	b, err := r.fetch(t.Context(), &revisions[0], before.Bundle.Contents)
	r.ok(err)
	if !bytes.Equal(b.Contents[b.Files["list"]], edited) || b.Name != "fleet:default@2" {
		t.Errorf("%s has another list", b.Name)
	}
}

func TestChunksThatDoNotCompressFitARequest(t *testing.T) {
	r, random := newRig(t), testbed.Rand(t)
	var noise []byte
	for len(noise) < 2*chunksPerRequest*maxChunk {
		chunk := make([]byte, maxChunk)
		for i := range chunk {
			chunk[i] = byte(random.Uint32())
		}
		for cut := firstCut(chunk); cut < maxChunk; cut = firstCut(chunk) {
			chunk[cut-1]++
		}
		noise = append(noise, chunk...)
	}
	r.pushDraft(withList(r.draft("a", ""), noise))
	r.wantWhole()
}

func TestPushesAtOnceNeitherMixNorLoseChunks(t *testing.T) {
	r := newRig(t)
	const pushers, rounds = 4, 3
	list := randomList(t, 20_000)
	var all sync.WaitGroup
	numbers := make(chan int64, pushers*rounds)
	for i := range pushers {
		own := r.in(DefaultGroup)
		for round := range rounds {
			// Each round's list is pruned and needed again, in turn.
			draft := r.draft(fmt.Sprint("r", i, "-", round), strings.Repeat("#\n", round)+list)
			draft.Keep = MinKeep
			all.Go(func() {
				receipt, err := own.Push(t.Context(), draft)
				if numbers <- receipt.Number; err != nil {
					t.Error(err)
				}
			})
		}
	}
	all.Wait()
	distinct := map[int64]bool{}
	for range pushers * rounds {
		distinct[<-numbers] = true
	}
	if len(distinct) != pushers*rounds {
		t.Errorf("the pushes got the numbers %v", distinct)
	}
	r.wantHistory("12:released 11:released")
	r.wantWhole()
}

func TestAPushThatOutlivesItsLockWritesNothing(t *testing.T) {
	r := newRig(t)
	err := r.change(t.Context(), func(c *change) error {
		_, err := r.client.Delete(t.Context(), r.key(lockKey), etcd.WithPrefix()) // as the end of its lease would
		r.ok(err)
		r.push("second")
		_, err = c.push(t.Context(), r.draft("first", ""), func(number int64) ([]etcd.Op, error) {
			return []etcd.Op{r.putMark(number, Released, "")}, nil
		})
		return err
	})
	r.fails(err, "lost the group's lock")
	r.wantWhole()
	r.runs("second", r.join("n"))
}

func TestPruningSparesTheWayBack(t *testing.T) {
	r := newRig(t)
	r.push("a", "b", "c", "d", "e")
	_, _, err := r.Rollback(t.Context(), 2, "me")
	r.ok(err)
	for i := range 2 * maxOperations {
		r.put(r.chunkKey(bundle.Digest(fmt.Sprint(i))), "from a push that was killed")
	}
	draft := r.draft("f", "")
	draft.Keep = MinKeep
	r.pushDraft(draft)
	r.wantHistory("6:released 5:rolled-back 2:released")
	r.wantWhole()
}

func TestPruningLeavesALaterFormatAlone(t *testing.T) {
	r := newRig(t)
	r.put(r.numberKey(revisionsPrefix, 1), `{"format":2}`)
	r.put(r.chunkKey("its"), "chunk")
	var warning string
	r.Warn = func(format string, args ...any) { warning = fmt.Sprintf(format, args...) }
	if r.push("a"); !strings.Contains(warning, "a later release") || len(r.etcd.Keys(r.chunkKey("its"))) != 1 {
		t.Errorf("the chunk is gone, or the warning is %q", warning)
	}
}

func TestRollback(t *testing.T) {
	r := newRig(t)
	back := func(to, wantReached int64, rule string, node *paperHost) {
		t.Helper()
		if _, reached, err := r.Rollback(t.Context(), to, "me"); err != nil || reached != wantReached {
			t.Fatalf("reached %d (%v), want %d", reached, err, wantReached)
		}
		r.runs(rule, node)
	}
	refused := func(to int64, want string) {
		t.Helper()
		_, _, err := r.Rollback(t.Context(), to, "me")
		r.fails(err, want)
	}
	refused(0, "no revision yet")
	node := r.join("n")
	r.push("a", "b", "c", "d")
	r.runs("d", node)
	back(0, 3, "c", node)
	r.put(r.policyChunk("b"), "rot")
	refused(2, "missing or damaged")
	refused(9, "no revision 9")
	back(0, 1, "a", node)
	refused(0, "nothing to go back to")
	back(4, 4, "d", node)
	r.wantHistory("4:released 3:rolled-back 2:rolled-back 1:released")
	back(0, 1, "a", node)
}

func TestAFullEtcdSaysWhatToDo(t *testing.T) {
	r := newRig(t, "--quota-backend-bytes", "500000")
	r.push("a")
	_, err := r.Push(t.Context(), withList(r.draft("b", ""), []byte(randomList(t, 200_000))))
	r.fails(err, "alarm disarm")
	node := r.join("n")
	r.runs("a", node) // which cannot even report
	r.wantWhole()

	r.etcd.Compact()
	r.etcd.Ctl("defrag", "--cluster")
	r.etcd.Ctl("alarm", "disarm")
	r.push("c")
	r.runs("c", node)
}
