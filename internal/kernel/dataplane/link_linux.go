package dataplane

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"github.com/vishvananda/netlink"

	"github.com/baleen-xdp/baleen/internal/kernel/netdev"
)

// A pinnedLink describes one of our links, or the clsact filter that stands in for one. It holds no descriptor.
type pinnedLink struct {
	path   string
	clsact *netlink.BpfFilter
	hook   Hook
	// attached is the program that the link holds, and program that of the generation. They differ if the link has
	// an entry, as every XDP link but those of bdde798 does. Then program is 0 while the slot is empty.
	attached, program ebpf.ProgramID
	entry             entry
	// ifindex is in the interface's own namespace, and 0 once the link is detached or the interface is gone.
	ifindex int
}

func (l *pinnedLink) isXDP() bool { return l.hook != TC }

// links returns the links of every namespace. Nil pins have none.
func (p *pins) links() ([]pinnedLink, error) {
	if p == nil {
		return nil, nil
	}
	paths, err := list(filepath.Join(p.root, linksName), "")
	if err != nil {
		return nil, err
	}
	links := make([]pinnedLink, len(paths))
	for i, path := range paths {
		hook, _, _ := strings.Cut(filepath.Base(path), "_")
		l := &links[i]
		l.path, l.hook = path, Hook(hook)
		if err := l.use(l.describe); err != nil {
			return nil, err
		}
		if err := p.lookBehindEntry(l); err != nil {
			return nil, err
		}
	}
	filters, err := p.clsactFilters()
	return append(links, filters...), err
}

func (p *pins) lookBehindEntry(l *pinnedLink) error {
	l.program = l.attached
	if !l.isXDP() {
		return nil
	}
	e := p.entryOf(l.attached)
	program, err := e.program()
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	l.entry, l.program = e, program
	return err
}

func (l *pinnedLink) use(f func(link.Link) error) error {
	open, err := link.LoadPinnedLink(l.path, nil)
	if err != nil {
		return fmt.Errorf("opening %s: %w", l.path, err)
	}
	defer release(open)
	return f(open)
}

func (l *pinnedLink) describe(open link.Link) error {
	info, err := open.Info()
	if err != nil {
		return err
	}
	switch l.attached = info.Program; {
	case info.XDP() != nil:
		l.ifindex = int(info.XDP().Ifindex)
	case info.TCX() != nil:
		l.ifindex = int(info.TCX().Ifindex)
	default:
		return fmt.Errorf("%s is neither an XDP nor a TC link", l.path)
	}
	return nil
}

// A payload is what a link is to run. A nil program leaves an entry's slot empty.
type payload struct {
	program *ebpf.Program
	shape   shape
}

// update swaps the program in one step. The driver takes part only if the link needs another entry.
func (p *pins) update(l *pinnedLink, d netdev.Device, with payload) error {
	switch {
	case l.clsact != nil:
		return updateClsact(l.clsact, with.program)
	case !l.isXDP():
		return l.use(func(open link.Link) error { return open.Update(with.program) })
	case l.entry != "":
		if about, err := l.entry.about(); err != nil {
			return err
		} else if about.shape == with.shape {
			return l.entry.put(with.program)
		}
	}
	return p.replaceEntry(l, d, with)
}

func (p *pins) replaceEntry(l *pinnedLink, d netdev.Device, with payload) error {
	caller, e, err := p.addEntry(with.program, entryAbout{with.shape, d.MTU})
	if err != nil {
		return err
	}
	defer release(caller)
	return l.use(func(open link.Link) error {
		if err := open.Update(caller); err != nil {
			return &refusal{err, with.shape}
		}
		l.entry = e
		return nil
	})
}

// remove detaches before it unpins, which alone would free the interface only some time later.
func (l *pinnedLink) remove() error {
	if l.clsact != nil {
		return removeClsact(l.clsact)
	}
	if err := l.use(link.Link.Detach); err != nil {
		return err
	}
	return os.Remove(l.path)
}

// attach makes a link. The kernel refuses one for an interface that has a program, so nobody's is ever replaced.
func (p *pins) attach(d netdev.Device, hook Hook, with payload, lowered bool) (*pinnedLink, error) {
	if hook == TC && !haveTCX() {
		return attachClsact(with.program, d.Index, lowered)
	}
	dir := filepath.Join(p.root, linksName)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	l, attached := &pinnedLink{hook: hook, ifindex: d.Index}, with.program
	if l.isXDP() {
		var err error
		if attached, l.entry, err = p.addEntry(with.program, entryAbout{with.shape, d.MTU}); err != nil {
			return nil, err
		}
		defer release(attached)
	}
	open, err := newLink(attached, d.Index, hook)
	if err != nil {
		return nil, &refusal{err, with.shape}
	}
	defer release(open)
	info, err := open.Info()
	if err != nil {
		return nil, err
	}
	l.path = filepath.Join(dir, fmt.Sprintf("%s_%d", hook, info.ID))
	if err := open.Pin(l.path); err != nil {
		return nil, errors.Join(err, open.Detach())
	}
	return l, nil
}

func newLink(program *ebpf.Program, ifindex int, hook Hook) (link.Link, error) {
	switch hook {
	case TC:
		return link.AttachTCX(link.TCXOptions{Program: program, Interface: ifindex, Attach: ebpf.AttachTCXIngress, Anchor: link.Head()})
	case Generic:
		return link.AttachXDP(link.XDPOptions{Program: program, Interface: ifindex, Flags: link.XDPGenericMode})
	default:
		return link.AttachXDP(link.XDPOptions{Program: program, Interface: ifindex, Flags: link.XDPDriverMode})
	}
}

func tcxPrograms(ifindex int) ([]link.AttachedProgram, error) {
	result, err := link.QueryPrograms(link.QueryOptions{Target: ifindex, Attach: ebpf.AttachTCXIngress})
	if err != nil {
		return nil, err
	}
	return result.Programs, nil
}

func haveTCX() bool {
	const loopback = 1
	_, err := tcxPrograms(loopback)
	return err == nil
}

// runs tells a link on this interface from one on its namesake: indexes repeat between namespaces, but program IDs do not.
func (p *pins) runs(d netdev.Device, l pinnedLink) bool {
	switch {
	case l.clsact != nil:
		return true
	case l.hook == TC:
		programs, _ := tcxPrograms(l.ifindex)
		return slices.ContainsFunc(programs, func(attached link.AttachedProgram) bool { return attached.ID == l.attached })
	case !d.HasXDP:
		return false
	case d.XDPProgram != 0:
		return d.XDPProgram == uint32(l.attached)
	}
	// Beside a program that is offloaded to the card, the kernel reports no single ID.
	_, err := os.Stat(filepath.Join(p.home, generationName(l.program)))
	return err == nil
}
