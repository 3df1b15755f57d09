package pindir

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/baleen-xdp/baleen/internal/warning"
)

// usualMount is the empty folder that the kernel provides for the BPF file system.
const usualMount = "/sys/fs/bpf"

// Mount makes sure that the folder is, or can be made, on a BPF file system.
func (d Dir) Mount(ctx context.Context) (warnings warning.List, err error) {
	dir, err := filepath.Abs(d.Path)
	if err != nil || OnBPFFS(dir) {
		return nil, err
	}
	// What the pins hold would end with a mount that only this process sees.
	if !sharesMountsWith(os.Getppid()) {
		return nil, fmt.Errorf("%s is not on a BPF file system, and one mounted here would vanish with this command: "+
			"use `nsenter --net=/run/netns/NAME` in place of `ip netns exec`, or set BALEEN_PIN_DIR to a folder on a lasting one", dir)
	}
	if strings.HasPrefix(dir, usualMount+"/") {
		dir = usualMount
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	// Two first commands must not both mount, since the second would hide the pins of the first.
	held, err := lock(ctx, dir, unix.LOCK_EX)
	if err != nil {
		return nil, err
	}
	defer release(held)
	if OnBPFFS(dir) {
		return nil, nil
	}
	if names, _ := held.Readdirnames(1); len(names) > 0 {
		return nil, fmt.Errorf("%s is not on a BPF file system, and mounting one would hide its files: set BALEEN_PIN_DIR to an empty folder", dir)
	}
	if err := unix.Mount("bpf", dir, "bpf", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, "mode=0700"); err != nil {
		return nil, fmt.Errorf("mounting a BPF file system on %s: %w", dir, err)
	}
	if !sharesMountsWith(1) {
		warnings.Addf(warning.Host, "mounted a BPF file system on %s in a private mount namespace: its pins end when that namespace does", dir)
	}
	return warnings, nil
}

// OnBPFFS judges a path that does not exist by its nearest parent that does.
func OnBPFFS(path string) bool {
	var stat unix.Statfs_t
	err := unix.Statfs(path, &stat)
	if parent := filepath.Dir(path); errors.Is(err, fs.ErrNotExist) && parent != path {
		return OnBPFFS(parent)
	}
	return err == nil && uint32(stat.Type) == unix.BPF_FS_MAGIC
}

// sharesMountsWith answers true where it cannot tell.
func sharesMountsWith(pid int) bool {
	ours, ourErr := os.Readlink("/proc/thread-self/ns/mnt")
	theirs, theirErr := os.Readlink(fmt.Sprintf("/proc/%d/ns/mnt", pid))
	return ourErr != nil || theirErr != nil || ours == theirs
}
