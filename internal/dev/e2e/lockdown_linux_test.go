package e2e

import (
	"testing"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/kernel/host"
)

// Cookies read the kernel's sockets, which is the nearest that a filter comes to what lockdown forbids.
func TestLockdownOnOldKernel(t *testing.T) {
	if !testbed.UnderLockdown(t) {
		return
	}
	if !host.HidesKernelMemory() {
		t.Error("the lockdown is not noticed")
	}
	t.Run("cookies", TestLiveCookiesServeEveryKindOfListener)
}
