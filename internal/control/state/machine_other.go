//go:build !linux

package state

import "time"

// Other systems run no filter, and so record nothing.
func uptime() time.Duration { return 0 }
