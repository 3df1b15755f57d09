// Package daemon changes filters safely, and keeps them in force.
//
// A Controller makes each change in the kernel and in the state folder, under the folder's lock. A Daemon owns one,
// and feeds it from signals, files, the kernel and a socket, one event at a time. With no daemon, a command runs its own.
// The filters depend on neither.
package daemon

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/baleen-xdp/baleen/internal/control/state"
	"github.com/baleen-xdp/baleen/internal/kernel/dataplane"
	"github.com/baleen-xdp/baleen/internal/lang/bundle"
)

// A Job is one load into the kernel.
type Job struct {
	ID         string
	Bundle     *bundle.Bundle
	Options    state.Options
	Interfaces []string
	Warn       func(format string, args ...any)
	// Loaded is as in dataplane.Filter.
	Loaded func() error
}

// A Controller is for one goroutine at a time.
type Controller struct {
	Folder *state.Folder
	PinDir string
	// Load compiles and attaches, on all the interfaces or on none. It runs under the folder's lock.
	Load func(Job) ([]dataplane.Outcome, error)
	Warn func(format string, args ...any)
}

// A Change is a policy to put in force.
type Change struct {
	Bundle     *bundle.Bundle `json:"bundle"`
	Options    state.Options  `json:"options"`
	Interfaces []string       `json:"interfaces"`
	// Force lets a policy that only monitors replace one that enforces.
	Force bool `json:"force,omitempty"`
	// ConfirmWithin, unless 0, is the time after which the change is taken back.
	ConfirmWithin time.Duration `json:"confirm_within,omitempty"`
}

func (c *Controller) dataplane() dataplane.Dataplane {
	return dataplane.Dataplane{PinDir: c.PinDir, Warn: c.Warn}
}

// withRecord lets change edit the record, and saves it if so told. A state folder that fails stops no change.
func (c *Controller) withRecord(change func(state.Record) (save bool, err error)) error {
	unlock, lockErr := c.Folder.Lock()
	if lockErr == nil {
		defer unlock()
	}
	record, readErr := c.Folder.Read()
	save, err := change(record)
	if !save {
		return err
	}
	if saveErr := c.Folder.Save(record); saveErr != nil {
		c.Warn("the change is in force but not recorded, so `baleen serve` would not start from it: %v", saveErr)
	} else if readErr != nil {
		c.Warn("started a new record, without the other interfaces: %v", readErr)
	}
	return err
}

// running returns the kernel's filters by interface.
func (c *Controller) running() (map[string]dataplane.Attachment, error) {
	attachments, err := dataplane.Dataplane{PinDir: c.PinDir, Warn: func(string, ...any) {}}.Attachments()
	running := map[string]dataplane.Attachment{}
	for _, at := range attachments {
		running[at.Interface] = at
	}
	return running, err
}

// Apply puts a policy in force. One that needs no confirmation ends the wait for an earlier one.
func (c *Controller) Apply(change Change) (outcomes []dataplane.Outcome, err error) {
	err = c.withRecord(func(record state.Record) (bool, error) {
		outcomes, err = c.apply(record, change)
		return err == nil, err
	})
	return outcomes, err
}

func (c *Controller) apply(record state.Record, change Change) ([]dataplane.Outcome, error) {
	if change.Options.Monitor && !change.Force {
		if err := c.refuseToDisarm(change.Interfaces); err != nil {
			return nil, err
		}
	}
	applied := state.Applied{ID: rand.Text(), Manifest: change.Bundle.Manifest, Options: change.Options}
	before := record.Clone()
	if change.ConfirmWithin > 0 {
		if err := c.recordWayBack(record, change, &applied); err != nil {
			return nil, err
		}
	}
	outcomes, err := c.Load(Job{ID: applied.ID, Bundle: change.Bundle, Options: change.Options, Interfaces: change.Interfaces, Warn: c.Warn})
	if err != nil {
		if change.ConfirmWithin > 0 {
			err = errors.Join(err, c.Folder.Save(before))
		}
		return nil, err
	}
	c.Folder.Add(change.Bundle)
	for _, outcome := range outcomes {
		iface, here := record.Interfaces[outcome.Interface], applied
		here.Attached, here.Options.Next = outcome.Hook, outcome.Next
		if iface.InForce = &here; change.ConfirmWithin > 0 && iface.Pending != nil {
			iface.Pending = state.PendingFor(change.ConfirmWithin, iface.Pending.Unfiltered) // loading took some of the time
		} else {
			iface.Confirmed, iface.Pending = &here, nil
		}
		record.Interfaces[outcome.Interface] = iface
	}
	return outcomes, nil
}

func (c *Controller) refuseToDisarm(interfaces []string) error {
	running, err := c.running()
	for _, name := range interfaces {
		if at, found := running[name]; found && !at.Monitor {
			return fmt.Errorf("%s enforces %s, and with --monitor it would drop nothing: add --force to replace it", name, at.Policy)
		}
	}
	return err
}

// Detach removes filters, and the daemon leaves them off. It also makes it forget an interface that has vanished.
func (c *Controller) Detach(interfaces []string) (detached []string, err error) {
	err = c.withRecord(func(record state.Record) (save bool, _ error) {
		present := slices.DeleteFunc(slices.Clone(interfaces), func(name string) bool {
			return record.Interfaces[name].InForce != nil && !exists(name)
		})
		removed, err := c.dataplane().Detach(present)
		for _, name := range interfaces {
			i := slices.Index(present, name)
			gone := i < 0 && err == nil || i >= 0 && i < len(removed) && removed[i]
			if gone {
				detached = append(detached, name)
			}
			if iface := record.Interfaces[name]; iface.InForce != nil && (gone || err == nil) {
				iface.InForce, iface.Pending = nil, nil
				record.Interfaces[name], save = iface, true
			}
		}
		return save, err
	})
	return detached, err
}

func exists(name string) bool {
	_, found := dataplane.Survey(name)
	return found
}

// restore loads a recorded policy again, and returns the hook that it got.
func (c *Controller) restore(name string, applied *state.Applied) (dataplane.Hook, error) {
	b, err := c.Folder.Bundle(applied.Manifest)
	if err != nil {
		return "", err
	}
	options := applied.Options
	options.Next = cmp.Or(options.Next, dataplane.NoNext)
	// Auto would keep whatever hook is there now, and never chooses TC for a new interface.
	if running, _ := c.running(); applied.Attached == dataplane.TC || applied.Attached != "" && running[name].Hook != "" {
		options.Hook = applied.Attached
	}
	outcomes, err := c.Load(Job{ID: applied.ID, Bundle: b, Options: options, Interfaces: []string{name}, Warn: c.Warn})
	if err != nil {
		return "", err
	}
	return outcomes[0].Hook, nil
}
