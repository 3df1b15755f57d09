package dataplane

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"github.com/vishvananda/netlink"
)

// A pinnedLink describes one of our links. It holds no descriptor.
type pinnedLink struct {
	path    string
	hook    Hook
	program ebpf.ProgramID
	// ifindex is in the interface's own namespace, and 0 once the link is detached or the interface is gone.
	ifindex int
}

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
	}
	return links, nil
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
	if info.XDP() == nil {
		return fmt.Errorf("%s is not an XDP link", l.path)
	}
	l.program, l.ifindex = info.Program, int(info.XDP().Ifindex)
	return nil
}

// update swaps the program in one step.
func (l *pinnedLink) update(program *ebpf.Program) error {
	return l.use(func(open link.Link) error { return open.Update(program) })
}

// remove detaches before it unpins, which alone would free the interface only some time later.
func (l *pinnedLink) remove() error {
	if err := l.use(link.Link.Detach); err != nil {
		return err
	}
	return os.Remove(l.path)
}

// attach makes a link. The kernel refuses one for an interface that has a program, so nobody's is ever replaced.
func (p *pins) attach(program *ebpf.Program, iface netlink.Link, hook Hook) (*pinnedLink, error) {
	flags := link.XDPDriverMode
	if hook == Generic {
		flags = link.XDPGenericMode
	}
	dir := filepath.Join(p.root, linksName)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	open, err := link.AttachXDP(link.XDPOptions{Program: program, Interface: iface.Attrs().Index, Flags: flags})
	if err != nil {
		return nil, explainRefusal(iface, hook, err)
	}
	defer release(open)
	info, err := open.Info()
	if err != nil {
		return nil, err
	}
	l := &pinnedLink{filepath.Join(dir, fmt.Sprintf("%s_%d", hook, info.ID)), hook, info.Program, iface.Attrs().Index}
	if err := open.Pin(l.path); err != nil {
		return nil, errors.Join(err, open.Detach())
	}
	return l, nil
}

// linkOn returns our link on an interface, or nil. Indexes repeat between namespaces, but program IDs do not.
func (p *pins) linkOn(iface netlink.Link, links []pinnedLink) *pinnedLink {
	xdp := iface.Attrs().Xdp
	if xdp == nil || !xdp.Attached {
		return nil
	}
	for i, l := range links {
		if l.ifindex != iface.Attrs().Index {
			continue
		}
		if xdp.ProgId == uint32(l.program) {
			return &links[i]
		}
		// Beside a program that is offloaded to the card, the kernel reports no single ID.
		if _, err := os.Stat(filepath.Join(p.home, generationName(l.program))); xdp.ProgId == 0 && err == nil {
			return &links[i]
		}
	}
	return nil
}
