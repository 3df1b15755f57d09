package dataplane

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/baleen-xdp/baleen/internal/escape"
	"github.com/baleen-xdp/baleen/internal/kernel/attachpoint"
	"github.com/baleen-xdp/baleen/internal/kernel/netdev"
)

const devicesName = "devices"

// deviceRecord is pinned in a namespace's folder. Its keys are the indexes of devices. No filter depends on it.
type deviceRecord struct {
	Fallbacks map[int]fallback `json:"fallbacks"`
	// Offloads has, for a device with generic XDP, what the kernel turned off for that on it and below it.
	Offloads map[int][]offload `json:"offloads"`
}

// A fallback is why Auto did not give an interface native XDP.
type fallback struct {
	Cause  netdev.Cause `json:"cause"`
	Reason string       `json:"reason"`
	// Device, unless 0, is the one whose driver refused, and Setting what the cause was then.
	Device  int    `json:"device,omitempty"`
	Setting string `json:"setting,omitempty"`
}

type offload struct {
	Device  int            `json:"device"`
	Feature netdev.Feature `json:"feature"`
}

func (p *pins) devices() deviceRecord {
	record := deviceRecord{map[int]fallback{}, map[int][]offload{}}
	if p != nil {
		_ = readJSON(filepath.Join(p.home, devicesName), &record) // it is usually not there
	}
	return record
}

func (p *pins) saveDevices(record deviceRecord) error {
	path := filepath.Join(p.home, devicesName)
	if len(record.Fallbacks)+len(record.Offloads) > 0 {
		return p.publish(path, func(scratch string) error { return pinJSON(scratch, record) })
	}
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// noteOffloads pins what generic XDP is about to turn off, which the kernel never turns on again.
func (p *pins) noteOffloads(record deviceRecord, stack netdev.Stack, d netdev.Device) error {
	before := len(record.Offloads[d.Index])
	for _, affected := range append(stack.Below(d), d) {
		for _, feature := range []netdev.Feature{netdev.LRO, netdev.HardwareGRO} {
			state, noted := stack.Offloads(affected)[feature], offload{affected.Index, feature}
			if state.On && !state.Fixed && (feature == netdev.LRO || affected == d) && !slices.Contains(record.Offloads[d.Index], noted) {
				record.Offloads[d.Index] = append(record.Offloads[d.Index], noted)
			}
		}
	}
	if len(record.Offloads[d.Index]) == before {
		return nil
	}
	return p.saveDevices(record)
}

// sweepDevices forgets the interfaces that have no filter, and gives back the offloads of those that have no XDP left.
func (p *pins) sweepDevices(links []pinnedLink) error {
	record := p.devices()
	size := len(record.Fallbacks) + len(record.Offloads)
	if size == 0 {
		return nil
	}
	s, err := p.lookAt(links)
	if err != nil {
		return err
	}
	maps.DeleteFunc(record.Fallbacks, func(index int, _ fallback) bool {
		return !slices.ContainsFunc(s.posts, func(at post) bool { return at.owner() == index })
	})
	maps.DeleteFunc(record.Offloads, func(index int, offloads []offload) bool {
		if d, found := s.ByIndex(index); found && slices.ContainsFunc(append(s.Below(d), d), func(d netdev.Device) bool { return d.HasXDP }) {
			return false
		}
		for _, o := range offloads {
			if d, found := s.ByIndex(o.Device); found {
				err = errors.Join(err, netdev.TurnOn(d, o.Feature))
			}
		}
		return true
	})
	if len(record.Fallbacks)+len(record.Offloads) == size {
		return err
	}
	return errors.Join(err, p.saveDevices(record))
}

// advice is empty unless the interface could now have native XDP. Auto does not try that by itself, since the
// driver may reset the card, and a filter cannot go from generic to native XDP without a gap.
func (f fallback) advice(s scene, iface netdev.Device, needs attachpoint.Needs, handsOn bool) string {
	if f.Cause == "" || f.Cause == attachpoint.NoMembers {
		return ""
	}
	if d, found := s.ByIndex(f.Device); found && s.Diagnose(d).Setting(f.Cause) == f.Setting {
		return ""
	}
	plans, err := attachpoint.Choose(s.Stack, attachpoint.Request{Interface: iface, Hook: Auto, Needs: needs, HandsOn: handsOn, Taken: s.takenFrom(iface)})
	if err != nil || plans[0].Obstacle != nil {
		return ""
	}
	return fmt.Sprintf("%s keeps a slower hook, which it got because %s. That has changed: `baleen apply POLICY -i %s --hook %s` moves it to the driver",
		iface.Name, f.Reason, escape.Shell(iface.Name), Native)
}
