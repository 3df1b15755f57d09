package dataplane

import (
	"fmt"
	"unsafe"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"
)

// memory is the one value of an array, shared with the kernel. Unlike ebpf.Memory, it allows atomic access to words.
type memory []byte

func mapMemory(array *ebpf.Map) (memory, error) {
	bytes, err := unix.Mmap(array.FD(), 0, int(array.ValueSize()), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, fmt.Errorf("mapping %s: %w", array, err)
	}
	return bytes, nil
}

// words is nil if the memory is.
func (m memory) words() []uint64 {
	return unsafe.Slice((*uint64)(unsafe.Pointer(unsafe.SliceData(m))), len(m)/8)
}

func (m memory) unmap() { _ = unix.Munmap(m) } // fails only for what is not mapped
