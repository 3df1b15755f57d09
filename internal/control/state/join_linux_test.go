package state

import (
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gofrs/flock"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/lang/bundle"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/service/overlay"
)

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAContainerHasOneNameForAnyPrivileges(t *testing.T) {
	const inside = "BALEEN_TEST_PRINT_NAMESPACE"
	if os.Getenv(inside) != "" {
		name, _ := namespaceName()
		fmt.Print(name, " ")
		return
	}
	testbed.NeedRoot(t)
	unshare, setpriv := testbed.NeedTool(t, "unshare"), testbed.NeedTool(t, "setpriv")
	// The shell is process 1. The second run has what the packaged unit has.
	const script = `"$@"; mount -o remount,hidepid=invisible /proc
		$0 --bounding-set -all,+bpf,+perfmon,+net_admin,+sys_admin,+dac_read_search "$@"
		unshare --net "$@"; true`
	command := exec.Command(unshare, "--net", "--pid", "--fork", "--mount-proc", "sh", "-ec", script, setpriv, os.Args[0], "-test.run", "^"+t.Name()+"$")
	command.Env = append(os.Environ(), inside+"=1")
	output, err := command.CombinedOutput()
	if err != nil || !strings.HasPrefix(string(output), "container PASS\ncontainer PASS\nunnamed-") {
		t.Errorf("%v:\n%s", err, output)
	}
}

// twoNames returns a namespace's folders under both names. Neither exists yet.
func twoNames(t *testing.T) (own, former *Folder) {
	root := t.TempDir()
	return &Folder{writeFile, root, filepath.Join(root, format, "container"), noFallback{}},
		&Folder{writeFile, root, filepath.Join(root, format, "unnamed-1"), noFallback{}}
}

// fill records a policy that is known by its comment, and one added entry.
func fill(t *testing.T, f *Folder, comment string, age time.Duration, added string, interfaces ...string) {
	t.Helper()
	_, b, err := bundle.Freeze(t.Context(), "policy.yaml", []byte("version: 1 # "+comment), policy.Options{})
	ok(t, err)
	record := Record{Interfaces: map[string]Interface{}}
	for _, name := range interfaces {
		record.Interfaces[name] = Interface{InForce: &Applied{Manifest: b.Manifest}}
	}
	if comment == "fleet" {
		record.Fleet.Good = &b.Manifest
	}
	ok(t, f.Save(record, b.Contents))
	ok(t, os.Chtimes(f.Path(recordName), time.Time{}, time.Now().Add(-age)))
	ok(t, f.SaveAdded(overlay.Entries{{Set: "blocked", Prefix: netip.MustParsePrefix(added)}}))
}

func summary(t *testing.T, f *Folder) string {
	t.Helper()
	record, err := f.Read()
	ok(t, err)
	var parts []string
	describe := func(name string, m bundle.Manifest) {
		b, err := f.Bundle(m)
		ok(t, err)
		parts = append(parts, name+"="+strings.TrimPrefix(string(b.Contents[m.Policy]), "version: 1 # "))
	}
	for _, name := range record.Names() {
		describe(name, record.Interfaces[name].InForce.Manifest)
	}
	if record.Fleet.Good != nil {
		describe("good", *record.Fleet.Good)
	}
	entries, err := f.Added().Read()
	ok(t, err)
	return fmt.Sprint(parts, len(entries))
}

func TestStateUnderTheFormerNameIsMoved(t *testing.T) {
	own, former := twoNames(t)
	fill(t, former, "fleet", 0, "192.0.2.1/32", "eth0")
	for _, f := range []*Folder{own.join(former), own.join(former), own, former} {
		if got := summary(t, f); got != "[eth0=fleet good=fleet] 1" {
			t.Errorf("%s has %s", f.home, got)
		}
	}
}

func TestStateUnderBothNamesIsMerged(t *testing.T) {
	for age, want := range map[time.Duration]string{
		time.Minute: "[eth0=local eth1=fleet eth2=local good=fleet] 2",
		time.Hour:   "[eth0=fleet eth1=fleet eth2=local good=fleet] 2",
	} {
		own, former := twoNames(t)
		fill(t, former, "fleet", 10*time.Minute, "192.0.2.1/32", "eth0", "eth1")
		fill(t, own, "local", age, "192.0.2.2/32", "eth0", "eth2")

		daemon := flock.New(former.Path(DaemonLockName))
		ok(t, daemon.Lock())
		if own.join(former); summary(t, former) != "[eth0=fleet eth1=fleet good=fleet] 1" {
			t.Errorf("a running daemon was left with %s", summary(t, former))
		}
		ok(t, daemon.Close())

		own.Write = func(string, []byte) error { return os.ErrPermission }
		own.join(former)
		own.Write = writeFile
		if got := summary(t, own.join(former)); got != want || !sameFile(own.home, former.home) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
