// Package control makes every change to the running filters of a network namespace.
//
// A change has two steps. Preparing is slow and holds no lock: it compiles the policy, checks it against the host,
// and has the kernel verify it. Committing is quick: in one transaction it switches the kernel and writes the record.
// A command, the daemon and the watchdog each have a Controller, and the filters depend on none of them.
//
// docs/control-plane.md follows one change from the command to the kernel.
package control

import (
	"sync/atomic"
	"time"

	"github.com/baleen-xdp/baleen/internal/control/state"
	"github.com/baleen-xdp/baleen/internal/kernel/dataplane"
	"github.com/baleen-xdp/baleen/internal/kernel/host"
	"github.com/baleen-xdp/baleen/internal/kernel/pindir"
	"github.com/baleen-xdp/baleen/internal/warning"
)

// Places are the folders in which Baleen keeps its state.
type Places struct{ PinDir, StateDir string }

// PlacesIn returns the folders that an environment asks for.
func PlacesIn(getenv func(string) string) Places {
	return Places{pindir.Named(getenv), state.Named(getenv)}
}

// A Controller changes the filters of the network namespace in which it was made. Any goroutine may use it.
type Controller struct {
	Places
	// Watchdog is the arguments with which this program runs RunWatchdog.
	Watchdog []string

	folder *state.Folder
	kernel Kernel
	scope  string
	// turn orders this process's transactions, even where the state folder has no lock to give.
	turn chan struct{}
	// patience, unless 0, is how long a transaction waits for a lock or the disk before it goes on without.
	patience time.Duration
	// awaitsSetUp is shared with the copies of the controller.
	awaitsSetUp *atomic.Bool
}

// Open returns a controller of the real kernel. It creates nothing.
func Open(places Places) *Controller {
	filters := dataplane.Dataplane{PinDir: places.PinDir}
	folder := state.Open(places.StateDir, filters.Notes())
	surveyor := new(host.Surveyor)
	filters.Added, filters.Rules, filters.CompileRules = folder.Added(), folder.Rules(), ruleCompiler(surveyor)
	return New(places, folder, linux{filters, surveyor})
}

// New returns a controller of any kernel.
func New(places Places, folder *state.Folder, kernel Kernel) *Controller {
	return &Controller{Places: places, folder: folder, kernel: kernel, scope: state.Scope(), turn: make(chan struct{}, 1), awaitsSetUp: new(atomic.Bool)}
}

// Folder is the namespace's part of the state folder. Only this package writes the record in it.
func (c *Controller) Folder() *state.Folder { return c.folder }

// Kernel is for reading. Only this package changes filters through it.
func (c *Controller) Kernel() Kernel { return c.kernel }

// The types of the kernel that appear in changes and results.
type (
	// A Hook is a place to attach a filter.
	Hook = dataplane.Hook
	// An Outcome is what a change did on one interface.
	Outcome = dataplane.Outcome
	// A Device is one that runs the filter of a bond, a bridge or a VLAN.
	Device = dataplane.Device
	// A Ban is a source that a rule drops for a time.
	Ban = dataplane.Ban
)

// Hooks lists the choices, of which the first is the default.
var Hooks = []Hook{dataplane.Auto, dataplane.Native, dataplane.Generic, dataplane.TC}

// NoNext is the next program of a filter that leaves the packets that pass to the kernel.
const NoNext = dataplane.NoNext

// A Result says what a command's change did. It holds beside an error too.
type Result struct {
	// Outcomes are those of an apply, and Changed the interfaces that were detached or confirmed.
	Outcomes []Outcome    `json:"outcomes,omitempty"`
	Changed  []string     `json:"changed,omitempty"`
	Warnings warning.List `json:"warnings,omitempty"`
}
