package state

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/baleen-xdp/baleen/internal/kernel/host"
)

func sameFile(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}

// namespaceName is the same after a reboot, unless the namespace has nothing to be known by.
// In a container, former is the name that release bdde798 used in a process that may not trace process 1.
func namespaceName() (name, former string) {
	// Only the initial namespace has this sysctl.
	if _, err := os.Stat("/proc/sys/net/core/netdev_max_backlog"); err == nil {
		return "host", ""
	}
	// Each namespace has its own inode for this file. Unlike /proc/1/ns/net, it takes no privilege to see.
	if sameFile("/proc/1/net/dev", "/proc/thread-self/net/dev") {
		return "container", nameOutside()
	}
	return nameOutside(), ""
}

// nameOutside is the namespace's name for a process whose process 1 is in another.
func nameOutside() string {
	named, _ := filepath.Glob("/run/netns/*") // fails only for a bad pattern
	for _, path := range named {
		if sameFile(path, "/proc/thread-self/ns/net") {
			return "netns-" + filepath.Base(path)
		}
	}
	return "unnamed-" + Scope()
}

// Scope identifies the calling thread's network namespace in this boot.
func Scope() string {
	cookie, _ := host.NamespaceCookie() // such a kernel runs no filter
	return fmt.Sprintf("%.8s-%d", bootID(), cookie)
}

var bootID = sync.OnceValue(func() string {
	text, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // every Linux has it
	return strings.TrimSpace(string(text))
})

// Uptime is the clock of every wait. Tests replace it.
var Uptime = uptime

// PendingFor returns a wait that starts now.
func PendingFor(wait time.Duration, unfiltered bool) *Pending {
	return &Pending{Boot: bootID(), Uptime: Uptime() + wait, Unfiltered: unfiltered}
}

// Left is the time until the policy is taken back. After a reboot there is none.
func (p *Pending) Left() time.Duration {
	if p.Boot != bootID() {
		return 0
	}
	return max(0, p.Uptime-Uptime())
}
