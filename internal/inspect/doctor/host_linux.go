package doctor

import (
	"os"
	"strings"

	"github.com/baleen-xdp/baleen/internal/kernel/bpfsys"
	"github.com/baleen-xdp/baleen/internal/kernel/host"
	"github.com/baleen-xdp/baleen/internal/kernel/netdev"
	"github.com/baleen-xdp/baleen/internal/kernel/pindir"
)

// setting is empty for a file that is not there, as those of net.core are not inside a namespace.
func setting(path string) string {
	text, _ := os.ReadFile(path)
	return strings.TrimSpace(string(text))
}

func kernel(pinDir string) (found Findings) {
	if release := host.Release(); bpfsys.TooOld(release) {
		found.add(Fault, "kernel", "", "Linux %s is too old: filters need %d.%d or later", release, bpfsys.OldestMajor, bpfsys.OldestMinor)
	} else {
		found.add(OK, "kernel", "", "Linux %s is new enough", release)
	}
	if err := bpfsys.LackOfCapabilities(); err != nil {
		found.add(Note, "privileges", "", "for this user, %v", err)
	}
	if setting("/proc/sys/net/core/bpf_jit_enable") == "0" {
		found.add(Fault, "jit", "sysctl -w net.core.bpf_jit_enable=1", "the kernel's JIT is off, so it would interpret the filter, many times slower")
	}
	if setting("/proc/sys/net/core/bpf_jit_harden") == "2" {
		found.add(Note, "jit", "sysctl -w net.core.bpf_jit_harden=1", "the kernel's JIT disguises the constants of root's programs too, which makes filters larger and slower")
	}
	if host.HidesKernelMemory() {
		found.add(Note, "lockdown", "", "the kernel is locked down for confidentiality: policies work, but your own programs need the C header compiled with -DREX_NO_PROBE_READ")
	}
	if !pindir.OnBPFFS(pinDir) {
		found.add(Note, "pins", "", "%s is not on a BPF file system, so `apply` will mount one. Under `ip netns exec` that cannot last: use nsenter", pinDir)
	}
	return found
}

// sysctls finds what the host takes from SYN cookies and `unsolicited`.
func (e examination) sysctls(interfaces []netdev.Device) (found Findings, err error) {
	cookies := e.needs.Replies && (e.Policy == nil || e.Policy.AnswersSYNs())
	query := host.Query{UsesSockets: cookies || e.needs.Sockets, AnswersSYNs: cookies, AsksSockets: e.needs.Sockets}
	if !query.UsesSockets {
		return nil, nil
	}
	for _, iface := range interfaces {
		query.Interfaces = append(query.Interfaces, iface.Index)
	}
	facts, err := new(host.Surveyor).Survey(query)
	for _, wanted := range facts.Sysctls.Wanted() {
		found.add(e.ifNeeded, "sysctl", "sysctl -w "+wanted.String(), "%s", facts.Sysctls.Loss(wanted))
	}
	for _, w := range facts.Warnings {
		found.add(e.ifNeeded, "cookies", "", "%s", w)
	}
	if cookies && found == nil {
		found.add(OK, "sysctl", "", "the sysctls let SYN cookies keep every TCP option")
	}
	if facts.Forwarding != "" && e.needs.Sockets {
		found.add(e.ifNeeded, "forwarding", "", "this host forwards packets (%s), and `unsolicited` would match those: `apply` needs --allow-forwarding for it", facts.Forwarding)
	}
	if facts.Forwarding != "" && cookies {
		found.add(Note, "forwarding", "", "this host forwards packets (%s): keep `syncookie` off ports that are translated to a container", facts.Forwarding)
	}
	return found, err
}
