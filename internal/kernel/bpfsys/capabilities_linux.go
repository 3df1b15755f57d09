package bpfsys

import (
	"fmt"
	"strings"

	"golang.org/x/sys/unix"
)

// LackOfCapabilities names those that loading a filter takes and the process does not have. Without CAP_PERFMON
// the verifier applies stricter rules, and its refusal does not say why.
func LackOfCapabilities() error {
	var sets [2]unix.CapUserData
	_ = unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]) // fails only for a bad version
	has := func(capability int) bool { return sets[capability/32].Effective>>(capability%32)&1 != 0 }
	var lacking []string
	for _, c := range []struct {
		number int
		name   string
	}{{unix.CAP_BPF, "CAP_BPF"}, {unix.CAP_PERFMON, "CAP_PERFMON"}, {unix.CAP_NET_ADMIN, "CAP_NET_ADMIN"}} {
		if !has(c.number) && !has(unix.CAP_SYS_ADMIN) {
			lacking = append(lacking, c.name)
		}
	}
	if len(lacking) == 0 {
		return nil
	}
	return fmt.Errorf("loading eBPF is not permitted: run as root (sudo), or with %s", strings.Join(lacking, " and "))
}
