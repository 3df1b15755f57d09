package testbed

import (
	"bytes"
	"debug/elf"
	_ "embed"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/escape"
)

// kernelModules are those that scripts/test unpacks, each after the ones that it needs.
//
//go:embed modules.txt
var kernelModules string

// initScript takes the modules, the environment, the working directory and the test binary's arguments.
const initScript = `#!/bin/busybox sh
/bin/busybox mkdir -p /proc /sys /dev /tmp
/bin/busybox --install -s /bin
export PATH=/sbin:/bin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t securityfs securityfs /sys/kernel/security
mount -t devtmpfs dev /dev
for module in %s; do insmod /modules/$module.ko; done
export %s
mkdir -p %[3]s && cd %[3]s && /test %s
echo "tests exited with $?"
reboot -f
`

func rootFileSystem(t *testing.T, kernelDir, pattern string, files []string) []byte {
	t.Helper()
	busybox := NeedTool(t, "busybox")
	if !isStatic(busybox) {
		Missing(t, "busybox-static, which scripts/test installs")
	}
	workDir, err := os.Getwd()
	must(t, err)
	modules := strings.Fields(kernelModules)
	script := fmt.Sprintf(initScript, strings.Join(modules, " "),
		StrictVariable+"=1 "+vmVariable+"="+escape.Shell(t.Name())+" BALEEN_SEED="+escape.Shell(os.Getenv("BALEEN_SEED")),
		escape.Shell(workDir), "-test.v -test.run "+escape.Shell(pattern))

	root := archive{paths: map[string]bool{"/": true}}
	root.add("/init", []byte(script))
	root.copy(t, busybox, "/bin/busybox")
	root.install(t, "ip")
	root.install(t, "ethtool")
	root.copy(t, staticTestBinary(t), "/test")
	for _, module := range modules {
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

// An archive is an initramfs: cpio in the "newc" format.
type archive struct {
	bytes.Buffer
	paths map[string]bool
}

// install puts a program in /sbin, and its libraries where they are here.
func (a *archive) install(t *testing.T, name string) {
	t.Helper()
	program := NeedTool(t, name)
	a.copy(t, program, "/sbin/"+name)
	libraries, err := exec.Command(NeedTool(t, "ldd"), program).Output()
	must(t, err)
	for _, word := range strings.Fields(string(libraries)) {
		if filepath.IsAbs(word) && !a.paths[word] {
			a.copy(t, word, word)
		}
	}
}

func (a *archive) copy(t *testing.T, from, to string) {
	t.Helper()
	data, err := os.ReadFile(from)
	must(t, err)
	a.add(to, data)
}

func (a *archive) add(path string, data []byte) {
	a.paths[path] = true
	a.mkdir(filepath.Dir(path))
	a.entry(path, 0o100755, data)
}

func (a *archive) mkdir(path string) {
	if !a.paths[path] {
		a.paths[path] = true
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
