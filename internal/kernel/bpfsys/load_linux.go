package bpfsys

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"unicode"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/features"
	"golang.org/x/sys/unix"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/kernel/pindir"
)

// ErrNoTailCalls is the refusal of a program that has both functions and tail calls.
var ErrNoTailCalls = errors.New("this kernel lets one filter jump to another only with its eBPF JIT: set net.core.bpf_jit_enable=1")

// Load hands a program to the kernel, and puts a refusal in the operator's terms.
// The program uses the existing maps in place of new ones of the same names.
func Load(spec *ebpf.CollectionSpec, existing map[string]*ebpf.Map) (*ebpf.Collection, error) {
	collection, err := ebpf.NewCollectionWithOptions(spec, ebpf.CollectionOptions{MapReplacements: existing})
	if err == nil {
		return collection, nil
	}
	if err := LackOfCapabilities(); err != nil {
		return nil, err
	}
	var refusal *ebpf.VerifierError
	// The verifier answers EACCES to an unsafe program, which has nothing to do with privileges.
	refused := errors.As(err, &refusal) && len(refusal.Log) > 0
	if errors.Is(err, unix.EPERM) || !refused && errors.Is(err, os.ErrPermission) {
		return nil, pindir.NeedRoot("loading eBPF")
	}
	if helper, missing := missingHelper(spec.Programs[bpfasm.ProgramName]); missing {
		return nil, fmt.Errorf("this kernel does not offer the helper %s: use Linux %d.%d or later",
			helperName(helper), OldestMajor, OldestMinor)
	}
	if release := kernelRelease(); TooOld(release) {
		return nil, fmt.Errorf("this kernel (%s) cannot load the filter: use Linux %d.%d or later", release, OldestMajor, OldestMinor)
	}
	switch {
	case errors.Is(err, unix.ENOSYS):
		return nil, errors.New("this kernel has no eBPF: use one built with CONFIG_BPF_SYSCALL")
	case errors.Is(err, unix.ENOMEM):
		return nil, errors.New("the kernel has too little memory for the filter: free some, or use smaller sets and patterns")
	case refused && strings.Contains(complaint(refusal.Log), "tail_calls are not allowed in non-JITed programs"):
		return nil, ErrNoTailCalls
	case refused:
		return nil, fmt.Errorf("the kernel's verifier refused the filter (%s): try fewer rules or patterns, and report this with the policy",
			complaint(refusal.Log))
	}
	return nil, fmt.Errorf("loading the filter: %w", err)
}

// complaint finds the verifier's reason, which is its last line before the statistics.
func complaint(log []string) string {
	last := len(log) - 1
	for last > 0 && (log[last] == "" || strings.HasPrefix(log[last], "processed ")) {
		last--
	}
	return log[last]
}

func missingHelper(program *ebpf.ProgramSpec) (asm.BuiltinFunc, bool) {
	for _, ins := range program.Instructions {
		helper := asm.BuiltinFunc(ins.Constant)
		if ins.IsBuiltinCall() && errors.Is(features.HaveProgramHelper(program.Type, helper), ebpf.ErrNotSupported) {
			return helper, true
		}
	}
	return 0, false
}

// helperName turns FnXdpLoadBytes into the kernel's bpf_xdp_load_bytes.
func helperName(helper asm.BuiltinFunc) string {
	name := []rune("bpf")
	for _, r := range strings.TrimPrefix(helper.String(), "Fn") {
		if unicode.IsUpper(r) {
			name = append(name, '_')
		}
		name = append(name, unicode.ToLower(r))
	}
	return string(name)
}

func kernelRelease() string {
	var name unix.Utsname
	_ = unix.Uname(&name) // fails only for a bad pointer
	return unix.ByteSliceToString(name.Release[:])
}

// TooOld reports whether a kernel's release is before the oldest that runs a filter.
func TooOld(release string) bool {
	var major, minor int
	_, err := fmt.Sscanf(release, "%d.%d", &major, &minor)
	return err == nil && (major < OldestMajor || major == OldestMajor && minor < OldestMinor)
}
