package dataplane

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"github.com/vishvananda/netlink"
)

// A pinnedLink describes one of our links, or the clsact filter that stands in for one. It holds no descriptor.
type pinnedLink struct {
	path    string
	clsact  *netlink.BpfFilter
	hook    Hook
	program ebpf.ProgramID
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
	}
	filters, err := p.clsactFilters()
	return append(links, filters...), err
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
	switch l.program = info.Program; {
	case info.XDP() != nil:
		l.ifindex = int(info.XDP().Ifindex)
	case info.TCX() != nil:
		l.ifindex = int(info.TCX().Ifindex)
	default:
		return fmt.Errorf("%s is neither an XDP nor a TC link", l.path)
	}
	return nil
}

// update swaps the program in one step.
func (l *pinnedLink) update(program *ebpf.Program) error {
	if l.clsact != nil {
		return updateClsact(l.clsact, program)
	}
	return l.use(func(open link.Link) error { return open.Update(program) })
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
func (p *pins) attach(program *ebpf.Program, iface netlink.Link, hook Hook) (*pinnedLink, error) {
	if hook == TC && !haveTCX() {
		return attachClsact(program, iface)
	}
	dir := filepath.Join(p.root, linksName)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	open, err := newLink(program, iface.Attrs().Index, hook)
	if err != nil {
		return nil, explainRefusal(iface, hook, err)
	}
	defer release(open)
	info, err := open.Info()
	if err != nil {
		return nil, err
	}
	l := &pinnedLink{path: filepath.Join(dir, fmt.Sprintf("%s_%d", hook, info.ID)), hook: hook, program: info.Program, ifindex: iface.Attrs().Index}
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

// linksOn returns our links on an interface, newest first. It has two if a move between XDP and TC was cut short.
func (p *pins) linksOn(iface netlink.Link, links []pinnedLink) (ours []*pinnedLink) {
	for i, l := range links {
		if l.ifindex == iface.Attrs().Index && p.runs(iface, l) {
			ours = append(ours, &links[i])
		}
	}
	slices.SortFunc(ours, func(a, b *pinnedLink) int { return p.appliedAt(b).Compare(p.appliedAt(a)) })
	return ours
}

// appliedAt is zero for a link whose pins are lost.
func (p *pins) appliedAt(l *pinnedLink) time.Time {
	s, _ := p.summaryOf(*l)
	return s.Applied
}

// runs tells a link on this interface from one on its namesake: indexes repeat between namespaces, but program IDs do not.
func (p *pins) runs(iface netlink.Link, l pinnedLink) bool {
	switch xdp := iface.Attrs().Xdp; {
	case l.clsact != nil:
		return true
	case l.hook == TC:
		programs, _ := tcxPrograms(l.ifindex)
		return slices.ContainsFunc(programs, func(attached link.AttachedProgram) bool { return attached.ID == l.program })
	case xdp == nil || !xdp.Attached:
		return false
	case xdp.ProgId != 0:
		return xdp.ProgId == uint32(l.program)
	}
	// Beside a program that is offloaded to the card, the kernel reports no single ID.
	_, err := os.Stat(filepath.Join(p.home, generationName(l.program)))
	return err == nil
}
