package memory

import (
	"math"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"golang.org/x/sys/unix"
)

// About what the binary and Go's runtime take besides the heap, by each way of counting.
const (
	reservedResident  = 32 << 20
	reservedData      = 128 << 20
	reservedAddresses = 1400 << 20
)

// ceiling is the most heap that fits in the machine's memory, the cgroup's limit and the process's own limits.
func ceiling() int64 {
	most := uint64(math.MaxInt64)
	for _, ask := range []memlimit.Provider{memlimit.FromSystem, memlimit.FromCgroup} {
		if bytes, err := ask(); err == nil {
			most = min(most, bytes-min(reservedResident, bytes))
		}
	}
	for resource, reserved := range map[int]uint64{unix.RLIMIT_AS: reservedAddresses, unix.RLIMIT_DATA: reservedData} {
		var set unix.Rlimit
		if unix.Getrlimit(resource, &set) == nil {
			most = min(most, set.Cur-min(reserved, set.Cur))
		}
	}
	return int64(most)
}
