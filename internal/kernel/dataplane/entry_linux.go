package dataplane

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
)

// An entry is the folder of an entry program: the one that an XDP link holds, and that only jumps to the program in
// its slot. A reload changes the slot, so the driver never hears of it. Some drivers restart their card for each new
// program, and a bond never frees the old one.
type entry string

// entryAbout is the pinned description of an entry.
type entryAbout struct {
	shape
	// MTU is one at which the driver has accepted it.
	MTU int `json:"mtu"`
}

func (s shape) give(spec *ebpf.ProgramSpec) {
	spec.AttachType = ebpf.AttachXDP
	if s.Untyped {
		spec.AttachType = ebpf.AttachNone
	}
	if s.Frags {
		spec.Flags |= unix.BPF_F_XDP_HAS_FRAGS
	}
}

// caller loads a program that jumps to the first one of an array, or else passes the packet.
// With a constant array and index, the kernel's JIT makes that one direct jump.
func (s shape) caller(array *ebpf.Map) (*ebpf.Program, error) {
	const xdpPass = 2
	spec := &ebpf.ProgramSpec{Name: bpfasm.ProgramName, Type: ebpf.XDP, License: bpfasm.License, Instructions: asm.Instructions{
		asm.LoadMapPtr(asm.R2, array.FD()), asm.Mov.Imm(asm.R3, 0), asm.FnTailCall.Call(),
		asm.Mov.Imm(asm.R0, xdpPass), asm.Return(),
	}}
	s.give(spec)
	return ebpf.NewProgramWithOptions(spec, ebpf.ProgramOptions{LogDisabled: true})
}

func newSlot() (*ebpf.Map, error) {
	spec := bpfasm.NextMapSpec()
	spec.Name = "baleen_slot"
	return ebpf.NewMap(spec)
}

func (p *pins) entryOf(program ebpf.ProgramID) entry {
	return entry(filepath.Join(p.root, entriesName, fmt.Sprint(program)))
}

// addEntry pins an entry that no link holds yet, with a program in its slot unless that is nil. The caller closes the result.
func (p *pins) addEntry(program *ebpf.Program, about entryAbout) (_ *ebpf.Program, _ entry, err error) {
	slot, err := newSlot()
	if err != nil {
		return nil, "", err
	}
	defer release(slot)
	caller, err := about.caller(slot)
	if err != nil {
		return nil, "", fmt.Errorf("loading the entry program: %w", err)
	}
	e := p.entryOf(idOf(caller))
	if program != nil {
		err = slot.Put(uint32(0), program)
	}
	if err == nil {
		err = p.publish(string(e), func(scratch string) error {
			if err := os.Mkdir(scratch, 0o700); err != nil {
				return err
			}
			return errors.Join(slot.Pin(filepath.Join(scratch, slotName)), pinJSON(filepath.Join(scratch, aboutName), about))
		})
	}
	if err != nil {
		release(caller)
		return nil, "", fmt.Errorf("pinning the entry program: %w", err)
	}
	return caller, e, nil
}

func idOf(program *ebpf.Program) ebpf.ProgramID {
	info, err := program.Info()
	if err != nil { // only for a closed descriptor
		return 0
	}
	id, _ := info.ID()
	return id
}

func (e entry) about() (about entryAbout, err error) {
	err = readJSON(filepath.Join(string(e), aboutName), &about)
	return about, err
}

func (e entry) withSlot(f func(*ebpf.Map) error) error {
	slot, err := ebpf.LoadPinnedMap(filepath.Join(string(e), slotName), nil)
	if err != nil {
		return err
	}
	defer release(slot)
	return f(slot)
}

// program is 0 for an empty slot.
func (e entry) program() (id ebpf.ProgramID, err error) {
	err = e.withSlot(func(slot *ebpf.Map) error { return slot.Lookup(uint32(0), &id) })
	if errors.Is(err, ebpf.ErrKeyNotExist) {
		return 0, nil
	}
	return id, err
}

// put changes the slot in one step. A nil program empties it.
func (e entry) put(program *ebpf.Program) error {
	return e.withSlot(func(slot *ebpf.Map) error {
		if program != nil {
			return slot.Put(uint32(0), program)
		}
		if err := slot.Delete(uint32(0)); !errors.Is(err, ebpf.ErrKeyNotExist) {
			return err
		}
		return nil
	})
}
