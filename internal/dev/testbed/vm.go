package testbed

import (
	"bytes"
	"context"
	"debug/elf"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

const (
	vmVariable = "BALEEN_TEST_VM"
	vmTimeout  = 8 * time.Minute
	vmSuccess  = "tests exited with 0"
)

// kernelModules are those that scripts/test unpacks, each after the ones that it needs.
var kernelModules = []string{"veth", "tun", "ip_tunnel", "gre", "ip_gre", "sch_ingress", "cls_bpf"}

// initScript takes the modules, the environment, the working directory and the test binary's arguments.
const initScript = `#!/bin/busybox sh
/bin/busybox mkdir -p /proc /sys /dev /tmp
/bin/busybox --install -s /bin
export PATH=/bin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs dev /dev
for module in %s; do insmod /modules/$module.ko; done
export %s
mkdir -p %[3]s && cd %[3]s && /test %s
echo "tests exited with $?"
reboot -f
`

// InVM reports whether the tests were started by OnOldKernel. Emulation is slow, so they should do less there.
func InVM() bool { return os.Getenv(vmVariable) != "" }

// OnOldKernel runs the calling package's tests that match pattern on Linux 6.1, the oldest kernel that Baleen
// supports, under QEMU. It fails if one fails or skips, or if none runs. The machine has no network. It holds the
// package's testdata, and the other files and folders given, under the paths that they have here.
func OnOldKernel(t *testing.T, pattern string, files ...string) {
	t.Helper()
	if InVM() {
		return
	}
	qemu := NeedTool(t, "qemu-system-x86_64")
	cache, err := os.UserCacheDir()
	must(t, err)
	kernelDir := filepath.Join(cache, "baleen", "linux-6.1")
	if _, err := os.Stat(kernelDir); err != nil {
		Missing(t, "Linux 6.1 in %s, which scripts/test downloads", kernelDir)
	}
	initrd := filepath.Join(t.TempDir(), "initrd")
	must(t, os.WriteFile(initrd, rootFileSystem(t, kernelDir, pattern, files), 0o600))

	ctx, cancel := context.WithTimeout(t.Context(), vmTimeout)
	defer cancel()
	// The plainest processor is emulated fastest.
	output, err := exec.CommandContext(ctx, qemu, "-accel", "tcg", "-cpu", "qemu64", "-smp", "2", "-m", "2G",
		"-nic", "none", "-display", "none", "-serial", "stdio", "-no-reboot",
		"-kernel", filepath.Join(kernelDir, "vmlinuz"), "-initrd", initrd,
		"-append", "console=ttyS0 quiet panic=-1 mitigations=off no_timer_check cryptomgr.notests init_on_alloc=0").CombinedOutput()
	console := strings.NewReplacer("\r", "", "\x1b", "").Replace(string(output))
	// Indented, the inner results cannot be mistaken for this process's own.
	t.Log("on Linux 6.1:\n| " + strings.ReplaceAll(console, "\n", "\n| "))
	switch {
	case err != nil:
		t.Fatalf("QEMU: %v", err)
	case !strings.Contains(console, vmSuccess):
		t.Fatal("tests failed on Linux 6.1")
	case strings.Contains(console, "--- SKIP"):
		t.Fatal("a test was skipped on Linux 6.1")
	case strings.Count(console, "--- PASS") == strings.Count(console, "--- PASS: "+t.Name()+" "):
		t.Fatalf("no test matches %q", pattern)
	}
}

func rootFileSystem(t *testing.T, kernelDir, pattern string, files []string) []byte {
	t.Helper()
	busybox := NeedTool(t, "busybox")
	if !isStatic(busybox) {
		Missing(t, "busybox-static, which scripts/test installs")
	}
	workDir, err := os.Getwd()
	must(t, err)
	script := fmt.Sprintf(initScript, strings.Join(kernelModules, " "),
		StrictVariable+"=1 "+vmVariable+"=1 BALEEN_SEED="+shellQuote(os.Getenv("BALEEN_SEED")),
		shellQuote(workDir), "-test.v -test.run "+shellQuote(pattern))

	root := archive{dirs: map[string]bool{"/": true}}
	root.add("/init", []byte(script))
	root.copy(t, busybox, "/bin/busybox")
	root.copy(t, staticTestBinary(t), "/test")
	for _, module := range kernelModules {
		root.copy(t, filepath.Join(kernelDir, module+".ko"), "/modules/"+module+".ko")
	}
	files = append(slices.Clone(files), Root(t, "go.mod"))
	if _, err := os.Stat("testdata"); err == nil {
		files = append(files, "testdata")
	}
	for _, file := range files {
		top, err := filepath.Abs(file)
		must(t, err)
		must(t, filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				root.copy(t, path, path)
			}
			return err
		}))
	}
	root.entry("TRAILER!!!", 0, nil)
	return root.Bytes()
}

func staticTestBinary(t *testing.T) string {
	t.Helper()
	if self, err := os.Executable(); err == nil && isStatic(self) {
		return self
	}
	binary := filepath.Join(t.TempDir(), "test")
	build := exec.Command(NeedTool(t, "go"), "test", "-c", "-vet=off", "-o", binary)
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH=amd64")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("building the tests: %v\n%s", err, output)
	}
	return binary
}

// isStatic reports whether the machine can run a program with no libraries.
func isStatic(path string) bool {
	file, err := elf.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	return file.Machine == elf.EM_X86_64 && file.Section(".interp") == nil
}

func shellQuote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

// An archive is an initramfs: cpio in the "newc" format.
type archive struct {
	bytes.Buffer
	dirs map[string]bool
}

func (a *archive) copy(t *testing.T, from, to string) {
	t.Helper()
	data, err := os.ReadFile(from)
	must(t, err)
	a.add(to, data)
}

func (a *archive) add(path string, data []byte) {
	a.mkdir(filepath.Dir(path))
	a.entry(path, 0o100755, data)
}

func (a *archive) mkdir(path string) {
	if !a.dirs[path] {
		a.dirs[path] = true
		a.mkdir(filepath.Dir(path))
		a.entry(path, 0o040755, nil)
	}
}

func (a *archive) entry(path string, mode int, data []byte) {
	name := []byte(strings.TrimPrefix(path, "/") + "\x00")
	a.WriteString("070701")
	// Inode, mode, user, group, links, time, size, four device numbers, size of the name, checksum.
	for _, field := range []int{0, mode, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name), 0} {
		fmt.Fprintf(&a.Buffer, "%08x", field)
	}
	for _, part := range [][]byte{name, data} {
		a.Write(part)
		a.Write(make([]byte, -a.Len()&3))
	}
}
