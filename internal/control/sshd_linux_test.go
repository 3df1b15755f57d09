package control

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// The procfs is the real one, but for the name of the process.
func TestSSHPortsAreThoseOfSSHServers(t *testing.T) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	port := listener.Addr().(*net.TCPAddr).AddrPort().Port()
	for name, want := range map[string][]uint16{"sshd": {port}, "dropbear": {port}, "nginx": nil} {
		proc := t.TempDir()
		err := errors.Join(
			os.Mkdir(filepath.Join(proc, "7"), 0o700),
			os.WriteFile(filepath.Join(proc, "7", "comm"), []byte(name+"\n"), 0o600),
			os.Symlink("/proc/self/fd", filepath.Join(proc, "7", "fd")),
			os.Symlink("/proc/self", filepath.Join(proc, "thread-self")),
		)
		if got := listeningSSHPorts(proc); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s has the ports %v, want %v (%v)", name, got, want, err)
		}
	}
}
