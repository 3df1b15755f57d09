package host

import (
	"bytes"
	"os"
)

// HidesKernelMemory reports whether the kernel runs with lockdown=confidentiality, which takes bpf_probe_read_kernel from eBPF.
func HidesKernelMemory() bool {
	modes, _ := os.ReadFile("/sys/kernel/security/lockdown") // a kernel without lockdown lacks it
	return bytes.Contains(modes, []byte("[confidentiality]"))
}
