package state

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/lang/bundle"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
)

type noFallback struct{}

func (noFallback) Read(string) ([]byte, error) { return nil, fs.ErrNotExist }
func (noFallback) Write(string, []byte) error  { return fs.ErrPermission }
func (noFallback) Keep(...string)              {}

func save(t *testing.T, f *Folder, text string) bundle.Manifest {
	t.Helper()
	_, b, err := bundle.Freeze(t.Context(), "policy.yaml", []byte(text), policy.Options{})
	if err != nil {
		t.Fatal(err)
	}
	record := Record{Interfaces: map[string]Interface{"eth0": {InForce: &Applied{Manifest: b.Manifest}}}}
	if err := f.Save(record, b.Contents); err != nil {
		t.Fatal(err)
	}
	f.Sweep(record)
	return b.Manifest
}

func TestContentsAreCheckedMendedAndSwept(t *testing.T) {
	const text = "version: 1\n"
	f := Open(t.TempDir(), noFallback{})
	first := save(t, f, text)
	if err := os.WriteFile(f.contentPath(first.Policy), []byte("version: 2\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := f.Bundle(first); err == nil || !strings.Contains(err.Error(), "checksum") {
		t.Errorf("a changed file gave %v", err)
	}
	if _, err := f.Bundle(save(t, f, text)); err != nil {
		t.Errorf("saving did not mend it: %v", err)
	}
	second := save(t, f, text+"default: drop\n")
	if kept, _ := filepath.Glob(f.contentPath("*")); len(kept) != 1 || kept[0] != f.contentPath(second.Policy) {
		t.Errorf("the folder keeps %v", kept)
	}
}

func TestNamespacesShareAFolder(t *testing.T) {
	root, one, other := t.TempDir(), testbed.NewHost(t), testbed.NewHost(t)
	one.Do(func() { save(t, Open(root, noFallback{}), "version: 1\n") })
	for host, want := range map[*testbed.Host]int{one: 1, other: 0} {
		host.Do(func() {
			if record, err := Open(root, noFallback{}).Read(); err != nil || len(record.Interfaces) != want {
				t.Errorf("read %v (%v), want %d interfaces", record, err, want)
			}
		})
	}
}
