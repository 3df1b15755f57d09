package limit

import "time"

// A Per says which packets share a bucket. The numbers go into the IDs of pinned buckets.
type Per uint8

// The kinds of bucket.
const (
	PerRule Per = iota
	PerSource
	PerDestination
)

// Prefixes are the numbers of leading bits that tell one address from another.
type Prefixes struct{ IPv4, IPv6 int }

// A BucketSpec describes token buckets that hold Burst tokens, and gain Tokens in each Period.
type BucketSpec struct {
	Tokens float64
	Period time.Duration
	Burst  uint64
	// Bytes makes a token a byte of the frame, and not a packet.
	Bytes    bool
	Per      Per
	Prefixes Prefixes // zero for PerRule
}

// A BanSpec describes the bans that a rule imposes.
type BanSpec struct {
	For      time.Duration
	Prefixes Prefixes
}
