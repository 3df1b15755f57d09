package dataplane

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/cilium/ebpf"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/kernel/netdev"
)

// An occupant is the XDP program on an interface. Its name is empty if it cannot be read.
type occupant struct {
	id   ebpf.ProgramID
	name string
}

func occupantOf(d netdev.Device) occupant {
	o := occupant{id: ebpf.ProgramID(d.XDPProgram)}
	if program, err := ebpf.NewProgramFromID(o.id); err == nil {
		defer release(program)
		if info, err := program.Info(); err == nil {
			o.name = info.Name
		}
	}
	return o
}

func (o occupant) isBaleen() bool { return o.name == bpfasm.ProgramName }

func (o occupant) inTheWay(iface string) error {
	return fmt.Errorf("%s runs %s: remove it the way it was attached", iface, o)
}

// String describes a program that no link of ours holds.
func (o occupant) String() string {
	switch {
	case o.isBaleen():
		return fmt.Sprintf("a Baleen filter (id %d) whose pins are under another BALEEN_PIN_DIR, or hidden by `ip netns exec`", o.id)
	case o.name != "":
		return fmt.Sprintf("someone else's XDP program, %q (id %d)", o.name, o.id)
	}
	return "an XDP program that Baleen did not attach"
}

// stranger returns the program on an interface that has no link of ours. With nil pins no lock is held, and the
// program may be that of an apply which has overtaken this command: then it is no stranger.
func (d Dataplane) stranger(p *pins, iface netdev.Device) (occupant, bool) {
	if !iface.HasXDP {
		return occupant{}, false
	}
	o := occupantOf(iface)
	if p != nil {
		return o, true
	}
	if _, err := os.Stat(filepath.Join(d.PinDir, format)); err == nil {
		return o, false
	}
	again, err := netdev.ReadOne(iface.Index)
	return o, err == nil && again.XDPProgram == iface.XDPProgram
}
