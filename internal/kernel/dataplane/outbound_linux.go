package dataplane

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"github.com/vishvananda/netlink"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/kernel/bpfsys"
	"github.com/baleen-xdp/baleen/internal/kernel/host"
	"github.com/baleen-xdp/baleen/internal/service"
)

// The outbound rules run at TC egress, on the filtered interface itself. Their hooks are not changed step by step with the
// filters. They are made to follow the filters afterwards, so that the next change mends whatever a killed one has left.
const (
	outboundName = "outbound"
	// egressPrefix and an interface's index name a tcx link or, where there are none, a note of a clsact filter.
	egressPrefix = "egress-"
)

// pinOutbound loads the outbound rules with the maps of a filter's program, and pins them in its generation.
func (g generation) pinOutbound(filter Filter, inbound *ebpf.Collection) error {
	if filter.Outbound == nil {
		return nil
	}
	shared := map[string]*ebpf.Map{bpfasm.CountersMap: inbound.Maps[bpfasm.CountersMap]}
	for _, m := range filter.Maps {
		if m.Lifetime == service.PerNamespace && filter.Outbound.Maps[m.Name()] != nil {
			shared[m.Name()] = inbound.Maps[m.Name()]
		}
	}
	loaded, err := bpfsys.Load(filter.Outbound, shared)
	if err != nil {
		return fmt.Errorf("the outbound rules: %w", err)
	}
	defer loaded.Close()
	return loaded.Programs[bpfasm.ProgramName].Pin(g.pin(outboundName))
}

func (p *pins) egressPin(ifindex int) string {
	return filepath.Join(p.home, fmt.Sprint(egressPrefix, ifindex))
}

// wantedOutbound returns the pin of the outbound program of each interface whose newest filter has one.
func (p *pins) wantedOutbound(s scene) map[int]string {
	wanted := map[int]string{}
	for _, at := range slices.Backward(s.posts) {
		if at.vacant() || at.owner() == elsewhere || s.whyLeftover(at) != "" {
			continue
		}
		delete(wanted, at.owner())
		if g, err := p.generationOf(*at.pinnedLink); err == nil && exists(g.pin(outboundName)) {
			wanted[at.owner()] = g.pin(outboundName)
		}
	}
	return wanted
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// followWithOutbound takes the outbound rules off the interfaces that should have none. If attaching, it gives the others theirs.
func (p *pins) followWithOutbound(attaching bool) error {
	hooked, err := list(p.home, egressPrefix)
	programs, _ := filepath.Glob(filepath.Join(p.home, generationPrefix+"*", outboundName))
	if err != nil || len(hooked)+len(programs) == 0 {
		return err
	}
	s, err := p.look()
	if err != nil {
		return err
	}
	wanted := p.wantedOutbound(s)
	for _, path := range hooked {
		if ifindex, _ := strconv.Atoi(strings.TrimPrefix(filepath.Base(path), egressPrefix)); wanted[ifindex] == "" {
			_, present := s.ByIndex(ifindex)
			err = errors.Join(err, unhookOutbound(path, ifindex, present))
		}
	}
	for ifindex, path := range wanted {
		if attaching {
			err = errors.Join(err, p.hookOutbound(ifindex, path))
		}
	}
	return err
}

// outboundIsHooked asks the kernel, since `tc` or `bpftool` may have removed the hook.
func (p *pins) outboundIsHooked(ifindex int) bool {
	if !haveTCX() {
		filter, err := outboundFilter(ifindex)
		return filter != nil || err != nil
	}
	present := pinnedLink{path: p.egressPin(ifindex)}
	return present.use(present.describe) == nil && present.ifindex == ifindex
}

func (p *pins) hookOutbound(ifindex int, programPin string) error {
	program, err := ebpf.LoadPinnedProgram(programPin, nil)
	if err != nil {
		return err
	}
	defer release(program)
	if !haveTCX() {
		return p.hookOutboundOnClsact(ifindex, program)
	}
	present := pinnedLink{path: p.egressPin(ifindex)}
	if p.outboundIsHooked(ifindex) {
		return present.use(func(open link.Link) error { return open.Update(program) })
	}
	open, err := link.AttachTCX(link.TCXOptions{Program: program, Interface: ifindex, Attach: ebpf.AttachTCXEgress, Anchor: link.Head()})
	if err != nil {
		return err
	}
	defer release(open)
	return p.publish(present.path, open.Pin)
}

// hookOutboundOnClsact pins the note first, so that no filter is ever without one.
func (p *pins) hookOutboundOnClsact(ifindex int, program *ebpf.Program) error {
	if err := p.publish(p.egressPin(ifindex), func(scratch string) error { return pinJSON(scratch, struct{}{}) }); err != nil {
		return err
	}
	filter, err := outboundFilter(ifindex)
	if filter != nil {
		return updateClsact(filter, program)
	} else if err != nil {
		return err
	}
	_, err = addClsact(program, ifindex, netlink.HANDLE_MIN_EGRESS, clsactHandle)
	return err
}

func outboundFilter(ifindex int) (*netlink.BpfFilter, error) {
	iface := &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: ifindex}}
	filters, err := host.Dump(func() ([]netlink.Filter, error) { return netlink.FilterList(iface, netlink.HANDLE_MIN_EGRESS) })
	for _, filter := range filters {
		if bpf, is := filter.(*netlink.BpfFilter); is && bpf.Handle == clsactHandle {
			return bpf, nil
		}
	}
	return nil, err
}

func unhookOutbound(path string, ifindex int, interfaceExists bool) error {
	if haveTCX() {
		return (&pinnedLink{path: path}).remove()
	}
	if interfaceExists {
		filter, err := outboundFilter(ifindex)
		if filter != nil {
			err = removeClsact(filter)
		}
		if err != nil {
			return err
		}
	}
	return os.Remove(path)
}
