package testbed

import (
	"context"
	"flag"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
)

const (
	// vmVariable holds the name of the test that started the machine.
	vmVariable = "BALEEN_TEST_VM"
	vmTimeout  = 16 * time.Minute
	vmSuccess  = "tests exited with 0"
)

// InVM reports whether the tests run in the virtual machine. Emulation is slow, so they should do less there.
func InVM() bool { return os.Getenv(vmVariable) != "" }

// OnOldKernel runs the calling package's tests that match pattern on Linux 6.1, the oldest kernel that Baleen
// supports, under QEMU. It fails if one fails or skips, or if none runs. The machine has no network. It holds ip,
// ethtool, busybox, the package's testdata, and the other files and folders given, under the paths that they have here.
func OnOldKernel(t *testing.T, pattern string, files ...string) {
	t.Helper()
	if InVM() {
		return
	}
	console := machine{files: files}.run(t, pattern)
	if strings.Count(console, "--- PASS") == strings.Count(console, "--- PASS: "+t.Name()+" ") {
		t.Fatalf("no test matches %q", pattern)
	}
}

// OnVirtioCards runs the calling top-level test again in the machine of OnOldKernel, with two virtio-net cards on a
// hub of their own, for NewCardNetwork. It returns true there. Elsewhere it returns false, and the test should return.
func OnVirtioCards(t *testing.T, files ...string) bool {
	t.Helper()
	m := machine{files: files}
	for i, mac := range [][6]byte{ServerMAC, ClientMAC} {
		m.devices = append(m.devices, "-netdev", fmt.Sprintf("hubport,id=card%d,hubid=0", i),
			"-device", fmt.Sprintf("virtio-net-pci,netdev=card%d,mac=%s,romfile=", i, net.HardwareAddr(mac[:])))
	}
	m.devices = append(m.devices, "-device", "vmxnet3,romfile=") // for TakeLROCard
	return m.enter(t)
}

// UnderLockdown is like OnVirtioCards, for a machine with no cards that boots with lockdown=confidentiality.
func UnderLockdown(t *testing.T, files ...string) bool {
	t.Helper()
	return machine{files: files, parameters: "lockdown=confidentiality"}.enter(t)
}

type machine struct {
	files      []string
	devices    []string // for QEMU
	parameters string   // for the kernel
}

func (m machine) enter(t *testing.T) (inside bool) {
	t.Helper()
	if InVM() {
		return os.Getenv(vmVariable) == t.Name()
	}
	pattern := "^" + regexp.QuoteMeta(t.Name()) + "$"
	if _, subtests, ok := strings.Cut(flag.Lookup("test.run").Value.String(), "/"); ok {
		pattern += "/" + subtests
	}
	if !strings.Contains(m.run(t, pattern), "--- PASS: "+t.Name()+" ") {
		t.Fatal("the test did not run on Linux 6.1")
	}
	return false
}

// clock makes an instruction take 2 ns, so that a busy host cannot upset a test's timing. The machine skips the time
// for which it would be idle, unless it may be waiting for QEMU's model of a device.
func (m machine) clock() string {
	if len(m.devices) > 0 {
		return "shift=1"
	}
	return "shift=1,sleep=off"
}

// passedTest matches the lines that would hide a failure among them.
var passedTest = regexp.MustCompile(`(?m)^ *(=== (RUN|PAUSE|CONT)|--- PASS:) .*\n`)

// run boots the machine, runs the tests that match pattern, and returns what the console showed.
func (m machine) run(t *testing.T, pattern string) string {
	t.Helper()
	qemu := NeedTool(t, "qemu-system-x86_64")
	kernelDir := oldKernel(t)
	initrd := filepath.Join(t.TempDir(), "initrd")
	must(t, os.WriteFile(initrd, rootFileSystem(t, kernelDir, pattern, m.files), 0o600))

	ctx, cancel := context.WithTimeout(t.Context(), vmTimeout)
	defer cancel()
	// The plainest processor is emulated fastest. Only one of two is online: QEMU 7.2 can miss that one has changed
	// the code that another runs, and the kernel then hangs.
	output, err := exec.CommandContext(ctx, qemu, append([]string{
		"-accel", "tcg", "-icount", m.clock(), "-cpu", "qemu64", "-smp", "1,maxcpus=2", "-m", "2G",
		"-nic", "none", "-display", "none", "-serial", "stdio", "-no-reboot",
		"-kernel", filepath.Join(kernelDir, "vmlinuz"), "-initrd", initrd,
		"-append", "console=ttyS0 quiet panic=-1 mitigations=off no_timer_check cryptomgr.notests init_on_alloc=0 " + m.parameters,
	}, m.devices...)...).CombinedOutput()
	console := strings.NewReplacer("\r", "", "\x1b", "").Replace(string(output))
	// Indented, the inner results cannot be mistaken for this process's own.
	shown := console
	if !strings.Contains(console, vmSuccess) {
		shown = passedTest.ReplaceAllString(console, "")
	}
	t.Log("on Linux 6.1:\n| " + strings.ReplaceAll(shown, "\n", "\n| "))
	switch {
	case err != nil:
		t.Fatalf("QEMU: %v", err)
	case !strings.Contains(console, vmSuccess):
		t.Fatal("tests failed on Linux 6.1")
	case strings.Contains(console, "--- SKIP"):
		t.Fatal("a test was skipped on Linux 6.1")
	}
	return console
}

// oldKernel returns the folder of the kernel and its modules.
func oldKernel(t *testing.T) string {
	t.Helper()
	cache, err := os.UserCacheDir()
	must(t, err)
	dir := filepath.Join(cache, "baleen", "linux-6.1")
	for _, module := range strings.Fields(kernelModules) {
		if _, err := os.Stat(filepath.Join(dir, module+".ko")); err != nil {
			Missing(t, "Linux 6.1 and its module %s in %s, which scripts/test downloads", module, dir)
		}
	}
	return dir
}
