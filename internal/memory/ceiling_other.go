//go:build !linux

package memory

import (
	"math"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// ceiling is the machine's memory.
func ceiling() int64 {
	if bytes, err := memlimit.FromSystem(); err == nil {
		return int64(bytes)
	}
	return math.MaxInt64
}
