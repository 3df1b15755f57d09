package host

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/baleen-xdp/baleen/internal/kernel/bpfsys"
)

// NamespaceCookie identifies the namespace. The kernel does not reuse one until it restarts.
func NamespaceCookie() (uint64, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, fmt.Errorf("identifying the network namespace: %w", err)
	}
	defer func() { _ = unix.Close(fd) }()
	cookie, err := unix.GetsockoptUint64(fd, unix.SOL_SOCKET, unix.SO_NETNS_COOKIE)
	if err != nil {
		return 0, fmt.Errorf("this kernel cannot identify network namespaces: use Linux %d.%d or later", bpfsys.OldestMajor, bpfsys.OldestMinor)
	}
	return cookie, nil
}

// Release is the version of the running kernel.
func Release() string {
	var name unix.Utsname
	_ = unix.Uname(&name) // fails only for a bad pointer
	return unix.ByteSliceToString(name.Release[:])
}
