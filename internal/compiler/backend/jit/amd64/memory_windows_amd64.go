package amd64

import (
	"unsafe"

	"golang.org/x/sys/windows"
)

// Supported reports whether this system can run native code.
const Supported = true

func allocate(size int) ([]byte, error) {
	address, err := windows.VirtualAlloc(0, uintptr(size), windows.MEM_COMMIT|windows.MEM_RESERVE, windows.PAGE_READWRITE)
	if err != nil {
		return nil, err
	}
	return unsafe.Slice(*(**byte)(unsafe.Pointer(&address)), size), nil
}

func addressOfMemory(memory []byte) uintptr { return uintptr(unsafe.Pointer(&memory[0])) }

// seal makes all the memory read-only, and then the pages of its code executable.
func seal(memory []byte, codeSize int) error {
	var old uint32
	if err := windows.VirtualProtect(addressOfMemory(memory), uintptr(len(memory)), windows.PAGE_READONLY, &old); err != nil {
		return err
	}
	return windows.VirtualProtect(addressOfMemory(memory), uintptr(codeSize), windows.PAGE_EXECUTE_READ, &old)
}

func release(memory []byte) { _ = windows.VirtualFree(addressOfMemory(memory), 0, windows.MEM_RELEASE) }
