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

func TestSSHPortsAreReadFromTheConfiguration(t *testing.T) {
	folder := t.TempDir()
	main := "#Port 1\nPort 2200\nGatewayPorts 2\n  port=2201 # old\nListenAddress 192.0.2.1\nListenAddress ::3\nListenAddress 192.0.2.1:2202\nListenAddress [::1]:2203\n"
	err := errors.Join(
		os.WriteFile(filepath.Join(folder, "sshd_config"), []byte(main), 0o600),
		os.Mkdir(filepath.Join(folder, "sshd_config.d"), 0o700),
		os.WriteFile(filepath.Join(folder, "sshd_config.d", "port.conf"), []byte("Port 2199"), 0o600),
	)
	if got := configuredSSHPorts(folder); err != nil || !slices.Equal(got, []uint16{2199, 2200, 2201, 2202, 2203}) {
		t.Errorf("the ports are %v (%v)", got, err)
	}
}
