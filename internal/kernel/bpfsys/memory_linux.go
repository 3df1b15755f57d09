package bpfsys

import (
	"fmt"
	"unsafe"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"
)

// Memory is the one value of an array, shared with the kernel. Unlike ebpf.Memory, it allows atomic access to words.
type Memory []byte

// Mmap maps an array that was made with BPF_F_MMAPABLE. The memory outlasts the array's descriptor.
func Mmap(array *ebpf.Map) (Memory, error) {
	bytes, err := unix.Mmap(array.FD(), 0, int(array.ValueSize()), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, fmt.Errorf("mapping %s: %w", array, err)
	}
	return bytes, nil
}

// Words returns the memory as 64-bit words, or nil if the memory is nil.
func (m Memory) Words() []uint64 {
	return unsafe.Slice((*uint64)(unsafe.Pointer(unsafe.SliceData(m))), len(m)/8)
}

// Uint32s returns the memory as 32-bit words.
func (m Memory) Uint32s() []uint32 {
	return unsafe.Slice((*uint32)(unsafe.Pointer(unsafe.SliceData(m))), len(m)/4)
}

// Unmap ends the mapping.
func (m Memory) Unmap() { _ = unix.Munmap(m) } // fails only for what is not mapped
