package rexdb

import (
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/cilium/ebpf"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/kernel/pindir"
	"github.com/baleen-xdp/baleen/internal/regex"
	"github.com/baleen-xdp/baleen/internal/regex/regextest"
)

// TestSwapsUnderTraffic has two databases of several chunks, and a text that takes long to scan and matches
// each in one way. Tables of the one, read at the offsets of the other, would give another answer.
func TestSwapsUnderTraffic(t *testing.T) {
	c := newCaller(t, currentCaller(t), "asked")
	var dbs [2]*regex.Database
	for i := range dbs {
		var lines []string
		for n := range 1500 + 300*i {
			lines = append(lines, fmt.Sprintf(`%d:/absent%d[a-f]{9}/`, n+10, n))
		}
		dbs[i] = regextest.Compile(t, append(lines, fmt.Sprintf(`%d:/first.*las%s/s`, 5000+i, "tx"[:i+1]))...)
	}
	info, err := c.Load(1, dbs[0], "")
	if ok(t, err); info.Bytes <= chunkStep {
		t.Fatalf("%d bytes are too few for this test", info.Bytes)
	}
	const swaps = 12
	done := make(chan struct{})
	go func() {
		defer close(done)
		for i := range swaps {
			if _, err := c.Load(1, dbs[(i+1)%2], ""); err != nil {
				t.Error(err)
			}
		}
	}()
	text, seen := []byte("first"+strings.Repeat("~", 30000)+"lastx"), map[[4]int]int{}
	for swapping := true; swapping; {
		got := c.call(call{Database: 1, Length: uint32(len(text))}, text)
		seen[[...]int{int(got.Err), int(got.Events), int(got.Expression), int(got.To)}]++
		select {
		case <-done:
			swapping = false
		default:
		}
	}
	if len(seen) != 2 || seen[[...]int{0, 1, 5000, len(text) - 1}] == 0 || seen[[...]int{0, 1, 5001, len(text)}] == 0 {
		t.Errorf("error, events, id and end were %v", seen)
	}
}

func TestLoadsTakeTurns(t *testing.T) {
	store, db := newStore(t), regextest.Compile(t, `/foo/`)
	epochs := make([]uint64, 6)
	var loads sync.WaitGroup
	for i := range epochs {
		loads.Go(func() {
			info, err := store.Load(1, db, "")
			if epochs[i] = info.Epoch; err != nil {
				t.Error(err)
			}
		})
	}
	loads.Wait()
	if slices.Sort(epochs); !slices.Equal(epochs, []uint64{1, 2, 3, 4, 5, 6}) {
		t.Errorf("the epochs are %d", epochs)
	}
}

func TestIDsThatShareASlot(t *testing.T) {
	const id = 1<<32 - 1
	c := newCaller(t, currentCaller(t), "asked")
	load := func(id uint32) error {
		_, err := c.Load(id, regextest.Compile(t, fmt.Sprintf(`%d:/a/`, id)), "")
		return err
	}
	scan := func(id uint32) call { return c.call(call{Database: id, Length: 1}, []byte("a text of some length")) }
	for try := range uint32(tries) {
		ok(t, load(slotOf(id, try)))
	}
	if err := load(id); !errors.Is(err, errCrowded) || !errors.Is(c.Remove(id), ErrNotLoaded) || scan(id).Err == 0 {
		t.Errorf("with every slot taken: %v, and %+v", err, scan(id))
	}
	ok(t, c.Remove(slotOf(id, tries-1)))
	ok(t, load(id))
	ok(t, c.Remove(slotOf(id, 0)))
	ok(t, load(id))
	infos, err := c.List()
	if ok(t, err); len(infos) != tries-1 || infos[tries-2].Epoch != 2 || scan(id).Expression != id || scan(slotOf(id, tries-1)).Err == 0 {
		t.Errorf("got %+v from %+v", scan(id), infos)
	}
}

func TestUnusableMaps(t *testing.T) {
	db, other := regextest.Compile(t, `/foo/`), chunksSpec(1)
	other.ValueSize = 8
	for want, spec := range map[string]*ebpf.MapSpec{
		"is not the map":   {Type: ebpf.Array},
		"for other tables": {Type: ebpf.ArrayOfMaps, InnerMap: other},
	} {
		store := Store{Path: testbed.MountBPF(t)}
		spec.KeySize, spec.ValueSize, spec.MaxEntries = 4, 4, slots
		m, err := ebpf.NewMap(spec)
		ok(t, err)
		ok(t, m.Pin(filepath.Join(store.Path, MapName)))
		release(m)
		if _, err = store.Load(1, db, ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q: %v", want, err)
		}
	}
}

func frozen(t *testing.T, name string) []byte {
	file, err := os.Open(filepath.Join("testdata", name+".gz"))
	ok(t, err)
	defer release(file)
	reader, err := gzip.NewReader(file)
	ok(t, err)
	content, err := io.ReadAll(reader)
	ok(t, err)
	return content
}

// TestFormat1 pairs this release with the header and with tables of the first. Those files must never change.
func TestFormat1(t *testing.T) {
	t.Run("old header", func(t *testing.T) {
		spec, err := ebpf.LoadCollectionSpec(compileCaller(t, t.TempDir(), string(frozen(t, "format1.h"))))
		ok(t, err)
		c := newCaller(t, spec, "asked")
		everyEngine(c, testbed.Rand(t))
		alignments(c, nil)
	})
	t.Run("old tables", func(t *testing.T) {
		c, lines := newCaller(t, currentCaller(t), "asked"), strings.Split(string(frozen(t, "format1.txt")), "\n")
		ok(t, c.withMap(pindir.Changing, func(databases *ebpf.Map) error {
			return install(databases, 1, label{Format: 1, ID: 1}, frozen(t, "format1.image"))
		}))
		if c.agreeOnSamples(testbed.Rand(t), regextest.Compile(t, lines...), lines, 200) == 0 {
			t.Error("nothing matched")
		}
	})
}

func TestLoadersFindTheMap(t *testing.T) {
	store := newStore(t)
	_, err := store.Load(1, regextest.Compile(t, `77:/foo/`), "")
	ok(t, err)
	pinned, err := ebpf.LoadPinnedMap(filepath.Join(store.Path, MapName), nil)
	ok(t, err)
	defer release(pinned)
	byName, err := ebpf.LoadCollectionSpec(compileCaller(t, t.TempDir(), Header(), "-DREX_PIN_BY_NAME"))
	ok(t, err)
	for spec, options := range map[*ebpf.CollectionSpec]ebpf.CollectionOptions{
		currentCaller(t): {MapReplacements: map[string]*ebpf.Map{MapName: pinned}},
		byName:           {Maps: ebpf.MapOptions{PinPath: store.Path}},
	} {
		var loaded struct {
			Program *ebpf.Program `ebpf:"single_shot"`
		}
		ok(t, spec.LoadAndAssign(&loaded, &options))
		id, err := loaded.Program.Run(&ebpf.RunOptions{Data: append(make([]byte, udpHeaders), "foo"...)})
		if release(loaded.Program); err != nil || id != 77 {
			t.Errorf("result %d, error %v", id, err)
		}
	}
}
