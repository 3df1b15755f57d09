package rex_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/rex"
)

func TestKernelLoadsListsAndRemoves(t *testing.T) {
	dir := testbed.MountBPF(t)
	t.Setenv("BALEEN_PIN_DIR", dir)
	db, err := rex.Compile("1:/foo/", "2:/bar/")
	if err != nil {
		t.Fatal(err)
	}
	loaded, err := rex.Kernel{}.Load(7, db, "a note")
	if want := (rex.Loaded{ID: 7, Epoch: 1, Patterns: 2, Time: loaded.Time, Note: "a note"}); err != nil || loaded != want {
		t.Fatalf("loaded %+v: %v", loaded, err)
	}
	kernel := rex.Kernel{PinDir: dir}
	if all, err := kernel.List(); err != nil || !slices.Equal(all, []rex.Loaded{loaded}) {
		t.Errorf("listed %+v: %v", all, err)
	}
	if first, second := kernel.Remove(7), kernel.Remove(7); first != nil || !errors.Is(second, rex.ErrNotLoaded) {
		t.Errorf("removing twice: %v, then %v", first, second)
	}
}
