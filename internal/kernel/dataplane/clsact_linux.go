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
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/baleen-xdp/baleen/internal/kernel/host"
)

// Before Linux 6.6, TC has no links. A filter then hangs on the interface's clsact qdisc, which alone holds its program.
const (
	clsactHandle = 0xba1e
	// loweredHandle lets a port have its bridge's filter beside its own.
	loweredHandle = clsactHandle + 1
	clsactName    = "baleen"
	// clsactOwnerName says that the qdisc is ours too.
	clsactOwnerName = "baleen+qdisc"
	// lastPriority ends the search for one that no filter of another kind has taken.
	lastPriority = 16
)

// elsewhere is the ifindex of a clsact filter in another namespace.
const elsewhere = -1

func ingressFilters(iface netlink.Link) ([]netlink.Filter, error) {
	return host.Dump(func() ([]netlink.Filter, error) { return netlink.FilterList(iface, netlink.HANDLE_MIN_INGRESS) })
}

// clsactFilters returns ours. Those of other namespaces cannot be listed, but are there for as long as their programs are.
func (p *pins) clsactFilters() ([]pinnedLink, error) {
	paths, err := filepath.Glob(filepath.Join(p.root, namespacePrefix+"*", generationPrefix+"*"))
	if err != nil {
		return nil, err
	}
	var found []pinnedLink
	atHome := map[ebpf.ProgramID]bool{}
	for _, path := range paths {
		if _, err := os.Stat(generation(path).pin(programName)); err == nil {
			continue
		}
		number, _ := strconv.ParseUint(strings.TrimPrefix(filepath.Base(path), generationPrefix), 10, 32)
		if id := ebpf.ProgramID(number); filepath.Dir(path) == p.home {
			atHome[id] = true
		} else if mayExist(id) {
			found = append(found, pinnedLink{hook: TC, program: id, ifindex: elsewhere})
		}
	}
	if len(atHome) == 0 {
		return found, nil
	}
	interfaces, err := host.Dump(netlink.LinkList)
	for _, iface := range interfaces {
		filters, listErr := ingressFilters(iface)
		err = errors.Join(err, listErr)
		for _, filter := range filters {
			if bpf, is := filter.(*netlink.BpfFilter); is && atHome[ebpf.ProgramID(bpf.Id)] {
				found = append(found, pinnedLink{hook: TC, program: ebpf.ProgramID(bpf.Id), ifindex: iface.Attrs().Index, clsact: bpf})
			}
		}
	}
	return found, err
}

// mayExist is also true for a caller who is not allowed to look, so that it never sweeps the pins of a running filter.
func mayExist(id ebpf.ProgramID) bool {
	program, err := ebpf.NewProgramFromID(id)
	if err == nil {
		release(program)
	}
	return !errors.Is(err, os.ErrNotExist)
}

func clsactQdisc(ifindex int) netlink.Qdisc {
	return &netlink.Clsact{QdiscAttrs: netlink.QdiscAttrs{LinkIndex: ifindex, Handle: netlink.MakeHandle(0xffff, 0), Parent: netlink.HANDLE_CLSACT}}
}

func attachClsact(program *ebpf.Program, ifindex int, lowered bool) (*pinnedLink, error) {
	if lowered {
		return addClsact(program, ifindex, netlink.HANDLE_MIN_INGRESS, loweredHandle)
	}
	return addClsact(program, ifindex, netlink.HANDLE_MIN_INGRESS, clsactHandle)
}

// ownsQdisc reports whether a filter of ours has made the qdisc. The outbound rules go last, so they must know that too.
func ownsQdisc(ifindex int) bool {
	filters, _ := ingressFilters(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: ifindex}})
	return slices.ContainsFunc(filters, func(filter netlink.Filter) bool {
		bpf, is := filter.(*netlink.BpfFilter)
		return is && bpf.Name == clsactOwnerName
	})
}

func addClsact(program *ebpf.Program, ifindex int, parent, handle uint32) (*pinnedLink, error) {
	filter := &netlink.BpfFilter{
		FilterAttrs: netlink.FilterAttrs{LinkIndex: ifindex, Parent: parent, Handle: handle, Protocol: unix.ETH_P_ALL},
		Fd:          program.FD(), Name: clsactOwnerName, DirectAction: true,
	}
	if err := netlink.QdiscAdd(clsactQdisc(ifindex)); errors.Is(err, unix.EEXIST) {
		if parent == netlink.HANDLE_MIN_INGRESS || !ownsQdisc(ifindex) {
			filter.Name = clsactName
		}
	} else if err != nil {
		return nil, fmt.Errorf("this kernel has neither tcx nor the clsact qdisc (%w): load the module sch_ingress", err)
	}
	err := error(unix.EINVAL)
	for errors.Is(err, unix.EINVAL) && filter.Priority < lastPriority {
		filter.Priority++
		err = netlink.FilterAdd(filter)
	}
	switch {
	case errors.Is(err, unix.EEXIST):
		return nil, errors.New("it has a Baleen filter at TC whose pins are under another BALEEN_PIN_DIR")
	case err != nil:
		return nil, errors.Join(fmt.Errorf("adding a TC filter (%w): it needs the module cls_bpf", err), removeEmptyQdisc(filter))
	}
	return &pinnedLink{hook: TC, ifindex: ifindex, clsact: filter}, nil
}

func updateClsact(filter *netlink.BpfFilter, program *ebpf.Program) error {
	return netlink.FilterReplace(&netlink.BpfFilter{FilterAttrs: filter.FilterAttrs, Fd: program.FD(), Name: filter.Name, DirectAction: true})
}

func removeClsact(filter *netlink.BpfFilter) error {
	if err := netlink.FilterDel(&netlink.BpfFilter{FilterAttrs: filter.FilterAttrs, Fd: -1}); err != nil {
		return err
	}
	return removeEmptyQdisc(filter)
}

// removeEmptyQdisc removes the qdisc that was made for a filter, unless someone has added filters since.
func removeEmptyQdisc(filter *netlink.BpfFilter) error {
	iface := &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: filter.LinkIndex}}
	ingress, ingressErr := ingressFilters(iface)
	egress, egressErr := netlink.FilterList(iface, netlink.HANDLE_MIN_EGRESS)
	if err := errors.Join(ingressErr, egressErr); err != nil || filter.Name != clsactOwnerName || len(ingress)+len(egress) > 0 {
		return err
	}
	return netlink.QdiscDel(clsactQdisc(filter.LinkIndex))
}
