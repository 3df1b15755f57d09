// Package fakehost is a machine for package control that needs no root: a model of the kernel, a real state folder,
// and a way to make any step of either fail.
package fakehost

import (
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/baleen-xdp/baleen/internal/control"
	"github.com/baleen-xdp/baleen/internal/control/state"
	"github.com/baleen-xdp/baleen/internal/kernel/dataplane"
	"github.com/baleen-xdp/baleen/internal/kernel/host"
	"github.com/baleen-xdp/baleen/internal/lang/bundle"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
)

// ErrInjected is the failure of a step that was told to fail.
var ErrInjected = errors.New("injected failure")

// A Machine outlasts the controllers that are made on it, as a server outlasts its processes.
type Machine struct {
	t      testing.TB
	places control.Places
	notes  notes
	// openLoads counts the filters that were loaded and not closed.
	openLoads atomic.Int32

	lock       sync.Mutex
	interfaces host.Interfaces
	lastIndex  int
	filters    []dataplane.Attachment
	subnets    []netip.Prefix
	hostDigest string
	firstRules map[string]string // by ID
	steps      []string
	before     func(step string) error
	listeners  []chan struct{}
}

// New returns a machine with these interfaces, on the subnet 192.0.2.0/24.
func New(t testing.TB, names ...string) *Machine {
	dir := t.TempDir()
	m := &Machine{t: t, places: control.Places{PinDir: filepath.Join(dir, "pins"), StateDir: filepath.Join(dir, "state")}}
	m.subnets, m.hostDigest = []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}, "first"
	m.firstRules = map[string]string{}
	t.Cleanup(func() {
		if open := m.openLoads.Load(); open != 0 {
			t.Errorf("%d loads were not closed once", open)
		}
	})
	for _, name := range names {
		m.AddInterface(name)
	}
	return m
}

// Controller returns that of a new process.
func (m *Machine) Controller() *control.Controller {
	folder := state.Open(m.places.StateDir, &m.notes)
	write := folder.Write
	folder.Write = func(path string, content []byte) error {
		if err := m.step("write"); err != nil {
			return err
		}
		return write(path, content)
	}
	return control.New(m.places, folder, kernel{m})
}

// Before has a function called ahead of each step, which fails with its error. A step is a method of
// control.Kernel, "Attach", or a "write" to the disk. Nil ends that.
func (m *Machine) Before(f func(step string) error) {
	m.lock.Lock()
	defer m.lock.Unlock()
	m.before = f
}

// FailSteps makes every step of these names fail, and no other.
func (m *Machine) FailSteps(steps ...string) {
	m.Before(func(step string) error {
		if slices.Contains(steps, step) {
			return ErrInjected
		}
		return nil
	})
}

// DelayRead makes the next reading of the record take so long.
func (m *Machine) DelayRead(delay time.Duration) { m.notes.delay.Store(int64(delay)) }

func (m *Machine) step(name string) error {
	m.lock.Lock()
	m.steps = append(m.steps, name)
	before := m.before
	m.lock.Unlock()
	if before == nil {
		return nil
	}
	return before(name)
}

// Count says how often a step has been taken.
func (m *Machine) Count(step string) int {
	m.lock.Lock()
	defer m.lock.Unlock()
	return len(slices.DeleteFunc(slices.Clone(m.steps), func(taken string) bool { return taken != step }))
}

func (m *Machine) change(f func()) {
	m.lock.Lock()
	defer m.lock.Unlock()
	f()
	for _, listener := range m.listeners {
		select {
		case listener <- struct{}{}:
		default:
		}
	}
}

// AddInterface plugs in a new card.
func (m *Machine) AddInterface(name string, altNames ...string) {
	m.change(func() {
		m.lastIndex++
		m.interfaces = append(m.interfaces, host.Interface{Index: m.lastIndex, Name: name, AltNames: altNames, MAC: fmt.Sprint("card", m.lastIndex), MTU: 1500})
	})
}

// RemoveInterface takes its filter with it.
func (m *Machine) RemoveInterface(name string) {
	m.change(func() {
		gone := m.named(name).Index
		m.interfaces = slices.DeleteFunc(m.interfaces, func(i host.Interface) bool { return i.Index == gone })
		m.filters = slices.DeleteFunc(m.filters, func(at dataplane.Attachment) bool { return at.Index == gone })
	})
}

// Rename keeps the interface's index and filter.
func (m *Machine) Rename(name, to string) { m.change(func() { m.named(name).Name = to }) }

// Configure changes an interface.
func (m *Machine) Configure(name string, change func(*host.Interface)) {
	m.change(func() { change(m.named(name)) })
}

// ChangeHost stands for a change of an address or a sysctl.
func (m *Machine) ChangeHost() { m.change(func() { m.hostDigest += "+" }) }

// LeaveOldFilter stands for a move from TC that was killed before it removed the filter there.
func (m *Machine) LeaveOldFilter(name string) {
	m.change(func() {
		m.filters = append(m.filters, dataplane.Attachment{Index: m.named(name).Index, Hook: dataplane.TC, Policy: "old", Leftover: true})
	})
}

// Reboot loses the filters and the notes, and numbers the interfaces anew.
func (m *Machine) Reboot() {
	m.notes.Keep()
	m.change(func() {
		m.filters = nil
		for i := range m.interfaces {
			m.lastIndex++
			m.interfaces[i].Index = m.lastIndex
		}
	})
}

func (m *Machine) named(name string) *host.Interface {
	i := slices.IndexFunc(m.interfaces, func(i host.Interface) bool { return i.Has(name) })
	if i < 0 {
		panic("fakehost: no interface " + name)
	}
	return &m.interfaces[i]
}

// Runs names the policies on an interface by their files, without the folder, and is empty if it has no filter.
func (m *Machine) Runs(name string) string {
	m.lock.Lock()
	defer m.lock.Unlock()
	var policies []string
	for _, at := range m.filters {
		if at.Index == m.named(name).Index {
			policies = append(policies, filepath.Base(at.Policy))
		}
	}
	return strings.Join(policies, " and ")
}

// FirstRule is the name of the first rule of the policy on an interface.
func (m *Machine) FirstRule(name string) string {
	m.lock.Lock()
	defer m.lock.Unlock()
	for _, at := range m.filters {
		if at.Index == m.named(name).Index {
			return m.firstRules[at.ID]
		}
	}
	return ""
}

// HasNotes reports whether anything is kept in the kernel for lack of a disk.
func (m *Machine) HasNotes() bool { return m.notes.size() > 0 }

// Eventually fails the test unless something comes to hold.
func (m *Machine) Eventually(what string, holds func() bool) {
	m.t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			m.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// Policy is the text of one whose only rule has this name, and drops the set blocked. It is quick to compile.
func Policy(rule string) string {
	return fmt.Sprintf("version: 1\nsets: {blocked: []}\nrules: [{name: %s, match: src net @blocked, action: drop}]\n", rule)
}

// Bundle freezes a policy's text under a name.
func Bundle(t testing.TB, name, text string) *bundle.Bundle {
	t.Helper()
	_, b, err := bundle.Freeze(t.Context(), name, []byte(text), policy.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return b
}
