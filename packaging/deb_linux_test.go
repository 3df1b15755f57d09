//go:build deb

// Package packaging checks what scripts/package has built. It needs the tag deb, and the path of a package in BALEEN_DEB.
package packaging

import (
	"debug/elf"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	out, err := exec.Command(testbed.NeedTool(t, program), args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", program, args, err, out)
	}
	return string(out)
}

// unpack installs nothing. It leaves the test in the package's root, outside the checkout.
func unpack(t *testing.T) string {
	t.Helper()
	deb, root := os.Getenv("BALEEN_DEB"), t.TempDir()
	if !filepath.IsAbs(deb) {
		t.Fatal("set BALEEN_DEB to the absolute path of a package")
	}
	run(t, "dpkg-deb", "--raw-extract", deb, root)
	t.Chdir(root)
	return root
}

func TestContents(t *testing.T) {
	unpack(t)
	binary, err := elf.Open("usr/bin/baleen")
	must(t, err)
	if binary.Section(".interp") != nil {
		t.Error("the binary is not static")
	}
	must(t, binary.Close())
	for _, path := range []string{
		"usr/share/man/man1/baleen.1.gz", "usr/share/bash-completion/completions/baleen", "usr/share/zsh/vendor-completions/_baleen",
		"usr/share/fish/vendor_completions.d/baleen.fish", "usr/share/baleen/policy.schema.json", "usr/share/baleen/alerts.yaml",
		"usr/share/baleen/dashboard.json", "usr/share/doc/baleen/docs/operations.md", "etc/default/baleen",
	} {
		if info, err := os.Stat(path); err != nil || info.Size() == 0 || info.Mode().Perm() != 0o644 {
			t.Errorf("%s: %v, %v", path, info, err)
		}
	}
	run(t, "test", "-x", "usr/share/doc/baleen/examples/hooks/chat", "-a", "-x", "usr/share/doc/baleen/examples/hooks/flowspec-bird")
	run(t, "usr/bin/baleen", "check", "usr/share/doc/baleen/examples/game-server.yaml")
	if words := run(t, "usr/bin/baleen", "__complete", "ap"); !strings.Contains(words, "apply\t") {
		t.Errorf("ap is completed to %q", words)
	}
}

func TestUnit(t *testing.T) {
	root := unpack(t)
	unit, err := os.ReadFile("lib/systemd/system/baleen.service")
	must(t, err)
	must(t, os.WriteFile("baleen.service", []byte(strings.ReplaceAll(string(unit), "=/usr/bin/", "="+root+"/usr/bin/")), 0o644))
	// Like cloud-init, this uses the network before the basic system is up. A cycle with it would be a complaint.
	const early = "[Unit]\nDefaultDependencies=no\nWants=baleen.service sysinit.target\nAfter=network-pre.target\nBefore=sysinit.target\n[Service]\nExecStart=/bin/true\n"
	must(t, os.WriteFile("early.service", []byte(early), 0o644))
	if complaints := run(t, "systemd-analyze", "verify", "--man=no", "./baleen.service", "./early.service"); complaints != "" {
		t.Error(complaints)
	}
	// The package depends on nothing, so the unit may run only Baleen, and only in ways that it knows.
	for line := range strings.Lines(string(unit)) {
		if key, command, _ := strings.Cut(line, "="); strings.HasPrefix(key, "Exec") {
			words := strings.Fields(strings.ReplaceAll(command, "$BALEEN_OPTIONS", ""))
			run(t, root+words[0], append(words[1:], "--help")...)
		}
	}
	run(t, "systemd-analyze", "security", "--offline=yes", "--threshold=35", "./baleen.service")
}

func TestFiltersLiveTraffic(t *testing.T) {
	const port = 27015
	network, root := testbed.NewNetwork(t), unpack(t)
	t.Setenv("BALEEN_PIN_DIR", network.PinDir)
	t.Setenv("BALEEN_STATE_DIR", filepath.Join(root, "var/lib/baleen"))
	must(t, os.WriteFile("etc/baleen/policy.yaml", []byte("version: 1\nrules: [{name: flood, match: payload ~ /flood/, action: drop}]\n"), 0o644))
	var socket *net.UDPConn
	network.Server.Do(func() {
		var err error
		socket, err = net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(testbed.Server4, port)))
		must(t, err)
	})
	defer func() { must(t, socket.Close()) }()
	firstToArrive := func(args ...string) string {
		network.Server.Do(func() { run(t, "usr/bin/baleen", args...) })
		network.Client.Send(testbed.Interface, testbed.Layers{}.UDP(port, []byte("flood")), testbed.Layers{}.UDP(port, []byte("clean")))
		must(t, socket.SetReadDeadline(time.Now().Add(time.Minute)))
		payload := make([]byte, 100)
		size, err := socket.Read(payload)
		must(t, err)
		return string(payload[:size])
	}
	got := fmt.Sprint(firstToArrive("apply", "etc/baleen/policy.yaml", "-i", testbed.Interface), " ", firstToArrive("detach", "-i", testbed.Interface))
	if got != "clean flood" {
		t.Errorf("with the filter and then without, the first to arrive were: %s", got)
	}
}
