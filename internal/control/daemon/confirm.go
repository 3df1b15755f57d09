package daemon

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/baleen-xdp/baleen/internal/control/state"
	"github.com/baleen-xdp/baleen/internal/kernel/dataplane"
	"github.com/baleen-xdp/baleen/internal/lang/bundle"
)

// recordWayBack comes before the change, so that a command killed halfway is taken back too.
// A second change that waits keeps the way back of the first.
func (c *Controller) recordWayBack(record state.Record, change Change, applied *state.Applied) error {
	running, err := c.running()
	if err != nil {
		return err
	}
	before := record.Clone()
	for _, name := range change.Interfaces {
		if name, err = dataplane.PrimaryName(name); err != nil {
			return err
		}
		iface := record.Interfaces[name]
		at, filtered := running[name]
		unfiltered := !filtered
		if iface.Pending != nil {
			unfiltered = iface.Pending.Unfiltered
		} else if filtered && (iface.Confirmed == nil || iface.Confirmed.ID != at.ID) {
			return fmt.Errorf("--confirm has no way back, since the policy on %s is not recorded: apply %s again first", name, at.Policy)
		}
		if !unfiltered && iface.Confirmed != nil {
			if _, err := c.Folder.Bundle(iface.Confirmed.Manifest); err != nil {
				return fmt.Errorf("--confirm has no way back on %s: %w", name, err)
			}
		}
		iface.InForce, iface.Pending = applied, state.PendingFor(change.ConfirmWithin, unfiltered)
		record.Interfaces[name] = iface
	}
	// Saving the new record removes the files of a policy that is itself still waiting, and a failed load needs them back.
	var waiting []*bundle.Bundle
	for _, iface := range before.Interfaces {
		if iface.Pending != nil && iface.InForce != nil {
			if b, err := c.Folder.Bundle(iface.InForce.Manifest); err == nil {
				waiting = append(waiting, b)
			}
		}
	}
	c.Folder.Add(change.Bundle)
	err = c.Folder.Save(record)
	for _, b := range waiting {
		c.Folder.Add(b)
	}
	if err != nil {
		_ = c.Folder.Save(before) // for the folder's memory: the disk still has this record
		return fmt.Errorf("--confirm cannot record the way back, so nothing was changed: %w", err)
	}
	return nil
}

// Confirm keeps the policies that wait on these interfaces, or on all if there are none.
func (c *Controller) Confirm(interfaces []string) (confirmed []string, err error) {
	unlock, err := c.Folder.Lock()
	if err != nil {
		return nil, err
	}
	defer unlock()
	record, err := c.Folder.Read()
	if err != nil {
		return nil, err
	}
	running, err := c.running()
	if err != nil {
		return nil, err
	}
	before := record.Clone()
	for _, name := range record.Names() {
		iface := record.Interfaces[name]
		if iface.Pending == nil || len(interfaces) > 0 && !slices.Contains(interfaces, name) {
			continue
		}
		if iface.InForce == nil || running[name].ID != iface.InForce.ID {
			return nil, fmt.Errorf("%s does not run the policy that waits: apply it again", name)
		}
		iface.Confirmed, iface.Pending = iface.InForce, nil
		record.Interfaces[name], confirmed = iface, append(confirmed, name)
	}
	if confirmed == nil {
		return nil, errors.New("no policy waits to be confirmed: if its time ran out, it has been taken back")
	}
	if err := c.Folder.Save(record); err != nil {
		_ = c.Folder.Save(before) // for the folder's memory: the disk still has this record
		return nil, fmt.Errorf("the confirmation cannot be recorded, so the policy will be taken back: %w", err)
	}
	return confirmed, nil
}

// Waiting reports whether any policy waits to be confirmed, and whether the time of one has run out.
func (c *Controller) Waiting() (waiting, overdue bool) {
	record, _ := c.Folder.Read() // a record that cannot be read holds no way back
	for _, iface := range record.Interfaces {
		if iface.Pending != nil {
			waiting, overdue = true, overdue || iface.Pending.Left() == 0
		}
	}
	return waiting, overdue
}

// Expire takes back each policy whose time has run out. One that fails stays overdue.
func (c *Controller) Expire() (takenBack []string, err error) {
	err = c.withRecord(func(record state.Record) (_ bool, errs error) {
		for _, name := range record.Names() {
			iface := record.Interfaces[name]
			if iface.Pending == nil || iface.Pending.Left() > 0 {
				continue
			}
			back := iface.Confirmed
			if iface.Pending.Unfiltered {
				back = nil
			}
			if err := c.goBack(name, back); err != nil {
				errs = errors.Join(errs, fmt.Errorf("taking back the policy on %s: %w", name, err))
				continue
			}
			if iface.InForce != nil {
				iface.Rejected = fingerprint(iface.InForce.Manifest, state.Options{})
			}
			iface.InForce, iface.Pending = back, nil
			record.Interfaces[name], takenBack = iface, append(takenBack, name)
		}
		return takenBack != nil, errs
	})
	return takenBack, err
}

// goBack removes the filter if the old one cannot be loaded, since an unconfirmed policy may be what locks the operator out.
func (c *Controller) goBack(name string, back *state.Applied) error {
	if !exists(name) {
		return nil
	}
	if back != nil {
		_, err := c.restore(name, back)
		if err == nil {
			return nil
		}
		c.Warn("%s gets no filter, since its confirmed policy cannot be loaded: %v", name, err)
	}
	_, err := c.dataplane().Detach([]string{name})
	return err
}

// fingerprint identifies what the operator wrote, wherever it is and whatever its names resolve to.
func fingerprint(m bundle.Manifest, options state.Options) bundle.Digest {
	m.Name, m.Hosts = "", nil
	text, _ := json.Marshal([]any{m, options}) // has nothing that can fail
	return bundle.DigestOf(text)
}
