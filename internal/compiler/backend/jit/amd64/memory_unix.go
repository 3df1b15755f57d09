//go:build amd64 && (linux || darwin)

package amd64

import "golang.org/x/sys/unix"

// Supported reports whether this system can run native code.
const Supported = true

func allocate(size int) ([]byte, error) {
	return unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
}

// seal makes all the memory read-only, and then the pages of its code executable.
func seal(memory []byte, codeSize int) error {
	if err := unix.Mprotect(memory, unix.PROT_READ); err != nil {
		return err
	}
	return unix.Mprotect(memory[:codeSize], unix.PROT_READ|unix.PROT_EXEC)
}

func release(memory []byte) { _ = unix.Munmap(memory) }
