package memory

import (
	"math"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"golang.org/x/sys/unix"
)

// reservedAddresses is about what the binary and Go's runtime map besides the heap.
const reservedAddresses = 1400 << 20

// ceiling is the least of the machine's memory, the cgroup's limit and the process's own limits.
func ceiling() int64 {
	most := uint64(math.MaxInt64)
	for _, ask := range []memlimit.Provider{memlimit.FromSystem, memlimit.FromCgroup} {
		if bytes, err := ask(); err == nil {
			most = min(most, bytes)
		}
	}
	for resource, reserved := range map[int]uint64{unix.RLIMIT_AS: reservedAddresses, unix.RLIMIT_DATA: 0} {
		var set unix.Rlimit
		if unix.Getrlimit(resource, &set) == nil {
			most = min(most, set.Cur-min(reserved, set.Cur))
		}
	}
	return int64(most)
}
