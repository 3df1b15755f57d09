package control

import (
	"context"

	"github.com/baleen-xdp/baleen/internal/kernel/host"
	"github.com/baleen-xdp/baleen/internal/kernel/pindir"
	"github.com/baleen-xdp/baleen/internal/kernel/rexdb"
	"github.com/baleen-xdp/baleen/internal/regex"
	"github.com/baleen-xdp/baleen/internal/warning"
)

// Databases are the pattern databases for other XDP programs. They share only the pin folder with the filters.
type Databases struct{ rexdb.Store }

// A Database describes one in the kernel.
type Database = rexdb.Info

// Databases returns those of the pin folder.
func (p Places) Databases() Databases { return Databases{rexdb.Store{Path: p.PinDir}} }

// Load puts a database under an id, in place of any that is there.
func (d Databases) Load(ctx context.Context, id uint32, db *regex.Database, note string) (Database, warning.List, error) {
	warnings, _ := pindir.Dir(d.Store).Mount(ctx) // Load meets the same error, and words it
	if host.HidesKernelMemory() {
		warnings.Addf(warning.Host, "under lockdown=confidentiality, a program that calls bpf_scan_bytes loads only if it is compiled with -DREX_NO_PROBE_READ")
	}
	info, err := d.Store.Load(id, db, note)
	return info, warnings, err
}

// CheckNote returns an error unless a note can be stored with a database.
func (Databases) CheckNote(note string) error { return rexdb.CheckNote(note) }

// Header returns the C header with which a program scans.
func (Databases) Header() string { return rexdb.Header() }
