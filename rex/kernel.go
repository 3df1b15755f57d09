package rex

import (
	"os"
	"time"

	"github.com/baleen-xdp/baleen/internal/kernel/pindir"
	"github.com/baleen-xdp/baleen/internal/kernel/rexdb"
)

// ErrNotLoaded is the cause of an error from [Kernel.Remove] if no database has the id.
var ErrNotLoaded = rexdb.ErrNotLoaded

// Header returns the C header with which an XDP program scans the databases of a [Kernel].
func Header() string { return rexdb.Header() }

// A Kernel is the databases that XDP programs scan, in the pinned map rex_databases. They outlive the process,
// and are those of the `baleen db` commands. Its methods need Linux and root, and take turns with all other users.
type Kernel struct {
	// PinDir holds the map. If empty, it is $BALEEN_PIN_DIR, or else /sys/fs/bpf/baleen.
	PinDir string
}

// Loaded describes a database in the kernel.
type Loaded struct {
	ID       uint32
	Epoch    uint64 // 1 for a new id, and one more with each load
	Patterns int
	Time     time.Time
	Note     string
}

// Load puts db under an id, in place of any database that is there. Every scan sees the one or the other, whole.
// The note may have 256 bytes. If the pin folder is not on a BPF file system, Load mounts one.
func (k Kernel) Load(id uint32, db *Database, note string) (Loaded, error) {
	info, err := k.store().Load(id, db.plan, note)
	return loaded(info), err
}

// List describes the databases, in the order of their ids.
func (k Kernel) List() ([]Loaded, error) {
	infos, err := k.store().List()
	var all []Loaded
	for _, info := range infos {
		all = append(all, loaded(info))
	}
	return all, err
}

// Remove takes a database away. Scans that name it then fail.
func (k Kernel) Remove(id uint32) error { return k.store().Remove(id) }

func (k Kernel) store() rexdb.Store {
	if k.PinDir == "" {
		k.PinDir = pindir.Named(os.Getenv)
	}
	return rexdb.Store{Path: k.PinDir}
}

func loaded(info rexdb.Info) Loaded {
	return Loaded{info.ID, info.Epoch, info.Patterns, info.Loaded, info.Note}
}
