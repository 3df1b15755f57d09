package dataplane

import (
	"io"

	"github.com/cilium/ebpf"
)

// awaitRunningPrograms returns when every run of a program that began before the call has ended. The kernel
// promises that of an update to a map of maps. membarrier(2) does too, but not on hosts with nohz_full.
func awaitRunningPrograms() error {
	spec := &ebpf.MapSpec{Type: ebpf.Array, KeySize: 4, ValueSize: 4, MaxEntries: 1}
	inner, err := ebpf.NewMap(spec)
	if err != nil {
		return err
	}
	defer release(inner)
	outer, err := ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.ArrayOfMaps, KeySize: 4, ValueSize: 4, MaxEntries: 1, InnerMap: spec})
	if err != nil {
		return err
	}
	defer release(outer)
	return outer.Put(uint32(0), inner)
}

// release closes a descriptor through which nothing is buffered, so that an error could not matter.
func release(descriptor io.Closer) { _ = descriptor.Close() }
