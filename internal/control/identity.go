package control

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/baleen-xdp/baleen/internal/control/state"
	"github.com/baleen-xdp/baleen/internal/kernel/host"
)

// maxOtherNames bounds the names that the record keeps for an interface.
const maxOtherNames = 8

// A view is the record with each entry filed under the name that its interface has now.
// So within a view, a name identifies an interface, whatever it was called before or on the command line.
type view struct {
	record     state.Record
	interfaces host.Interfaces
	within     string // the scope of the indexes
}

// viewOf matches the entries of a record to the interfaces. An entry that loses its name to another is dropped.
func (c *Controller) viewOf(stored state.Record) (view, error) {
	interfaces, err := c.kernel.Interfaces()
	if err != nil {
		return view{}, err
	}
	v := view{stored, interfaces, c.scope}
	if c.awaitsSetUp.Load() {
		interfaces = slices.DeleteFunc(slices.Clone(interfaces), v.notSetUp)
		v.interfaces = interfaces
	}
	v.record.Interfaces = map[string]state.Interface{}
	unmatched := stored.Names()
	for _, matches := range []func(string, state.Device, host.Interface) bool{v.sameIndex, sameCardAndName, sameName, sameAltName} {
		unmatched = slices.DeleteFunc(unmatched, func(name string) bool {
			entry := stored.Interfaces[name]
			for _, iface := range interfaces {
				if _, taken := v.record.Interfaces[iface.Name]; !taken && matches(name, entry.Device, iface) {
					v.record.Interfaces[iface.Name] = v.stamp(iface.Name, entry, name)
					return true
				}
			}
			return false
		})
	}
	for _, name := range unmatched {
		if _, taken := interfaces.Named(name); !taken {
			v.record.Interfaces[name] = stored.Interfaces[name]
		}
	}
	return v, nil
}

// AwaitSetUp says whether an interface counts as missing while the boot may not be done with it.
func (c *Controller) AwaitSetUp(await bool) { c.awaitsSetUp.Store(await) }

// notSetUp reports whether a new interface is down, and differs from the one that was recorded under its name.
// Another card may have the name only until udev renames it, and some drivers refuse a higher MTU once they have a filter.
func (v view) notSetUp(iface host.Interface) (differs bool) {
	for name, entry := range v.record.Interfaces {
		was := entry.Device
		if v.sameIndex(name, was, iface) {
			return false
		}
		if was.Scope != "" && (iface.Has(name) || sameCardAndName(name, was, iface)) {
			differs = differs || was.MAC != iface.MAC || was.MTU > iface.MTU
		}
	}
	return differs && iface.Down
}

// The ways to recognize an entry's interface, surest first.

func (v view) sameIndex(_ string, was state.Device, iface host.Interface) bool {
	return was.Scope == v.within && was.Index == iface.Index
}

// sameCardAndName finds an interface whose rename a reboot has undone. A MAC address alone would not do: bonds and VLANs share theirs.
func sameCardAndName(_ string, was state.Device, iface host.Interface) bool {
	return was.MAC == iface.MAC && slices.ContainsFunc(was.OtherNames, iface.Has)
}

func sameName(name string, _ state.Device, iface host.Interface) bool { return iface.Name == name }

func sameAltName(name string, _ state.Device, iface host.Interface) bool { return iface.Has(name) }

// stamp notes in an entry how its interface is seen now.
func (v view) stamp(name string, entry state.Interface, formerNames ...string) state.Interface {
	iface, present := v.interfaces.Named(name)
	if !present {
		return entry
	}
	var others []string
	for _, other := range slices.Concat(entry.Device.OtherNames, formerNames, iface.AltNames) {
		if other != name && !slices.Contains(others, other) {
			others = append(others, other)
		}
	}
	entry.Device = state.Device{Index: iface.Index, Scope: v.within, MAC: iface.MAC, MTU: iface.MTU, OtherNames: others[:min(len(others), maxOtherNames)]}
	return entry
}

// canonical returns the name in the view for one that was typed. That of a missing interface stays as it is.
func (v view) canonical(typed string) string {
	if iface, present := v.interfaces.Named(typed); present {
		return iface.Name
	}
	return typed
}

// indexOf is 0 for an interface that is missing.
func (v view) indexOf(name string) int {
	iface, _ := v.interfaces.Named(name)
	return iface.Index
}

// nameOf returns the name in the view of an index, or the one given if the interface is newer than the view.
func (v view) nameOf(index int, otherwise string) string {
	iface, _ := v.interfaces.ByIndex(index)
	return cmp.Or(iface.Name, otherwise)
}

// indexesOf gives each interface once, and fails on a name that none has.
func indexesOf(interfaces host.Interfaces, names []string) ([]int, error) {
	var indexes []int
	for _, name := range names {
		iface, present := interfaces.Named(name)
		if !present {
			return nil, fmt.Errorf("there is no interface %q: `ip link` lists them", name)
		}
		if !slices.Contains(indexes, iface.Index) {
			indexes = append(indexes, iface.Index)
		}
	}
	return indexes, nil
}
