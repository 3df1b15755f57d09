package dataplane

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/features"
	"golang.org/x/sys/unix"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/kernel/pindir"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// The oldest kernel that Baleen is tested on.
const oldestMajor, oldestMinor = 6, 1

// load hands a program to the kernel, and puts a refusal in the operator's terms.
func load(spec *ebpf.CollectionSpec, existing map[string]*ebpf.Map) (*ebpf.Collection, error) {
	collection, err := ebpf.NewCollectionWithOptions(spec, ebpf.CollectionOptions{MapReplacements: existing})
	if err == nil {
		return collection, nil
	}
	if err := lackOfCapabilities(); err != nil {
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
			helperName(helper), oldestMajor, oldestMinor)
	}
	if release := kernelRelease(); tooOld(release) {
		return nil, fmt.Errorf("this kernel (%s) cannot load the filter: use Linux %d.%d or later", release, oldestMajor, oldestMinor)
	}
	switch {
	case errors.Is(err, unix.ENOSYS):
		return nil, errors.New("this kernel has no eBPF: use one built with CONFIG_BPF_SYSCALL")
	case errors.Is(err, unix.ENOMEM):
		return nil, errors.New("the kernel has too little memory for the filter: free some, or use smaller sets and patterns")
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

func tooOld(release string) bool {
	var major, minor int
	_, err := fmt.Sscanf(release, "%d.%d", &major, &minor)
	return err == nil && (major < oldestMajor || major == oldestMajor && minor < oldestMinor)
}

// readTallies sums a per-CPU array of counters over the CPUs.
func readTallies(counters *ebpf.Map) ([]verdict.Tally, error) {
	const batch = 256
	cpus, err := ebpf.PossibleCPU()
	if err != nil {
		return nil, err
	}
	tallies := make([]verdict.Tally, counters.MaxEntries())
	keys, values := make([]uint32, batch), make([]verdict.Tally, batch*cpus)
	var cursor ebpf.MapBatchCursor
	for {
		count, err := counters.BatchLookup(&cursor, keys, values, nil)
		for i, value := range values[:count*cpus] {
			tallies[keys[i/cpus]].Add(value)
		}
		if errors.Is(err, ebpf.ErrKeyNotExist) {
			return tallies, nil
		} else if err != nil {
			return nil, fmt.Errorf("reading counters: %w", err)
		}
	}
}

// awaitRunningPrograms returns when every run of a program that began before the call has ended. The kernel
// promises that of an update to a map of maps. membarrier(2) does too, but not on hosts with nohz_full.
func awaitRunningPrograms() error {
	spec := &ebpf.MapSpec{Type: ebpf.Array, KeySize: 4, ValueSize: 4, MaxEntries: 1}
	inner, err := ebpf.NewMap(spec)
	if err != nil {
		return err
	}
	defer release(inner)
	outer, err := ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.ArrayOfMaps, KeySize: 4, ValueSize: 4, MaxEntries: 1, InnerMap: spec})
	if err != nil {
		return err
	}
	defer release(outer)
	return outer.Put(uint32(0), inner)
}

// release closes a descriptor through which nothing is buffered, so that an error could not matter.
func release(descriptor io.Closer) { _ = descriptor.Close() }
