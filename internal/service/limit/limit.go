// Package limit keeps token buckets and bans in fixed memory, for user space and for eBPF.
//
// Each step is written twice, side by side: in Go, and as a generator of eBPF. The two work on the same layout of
// memory and agree word for word. That layout is pinned, so a change to it is a change of format.
package limit

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"

	"github.com/baleen-xdp/baleen/internal/verdict"
)

// An Op is what a service does.
type Op uint8

// The operations. Each takes a rule's counter, a Family, the IPv4 address or the offset of the IPv6 address, and the frame's length.
const (
	Exceeds Op = iota // takes the packet's tokens and answers 0, or answers 1 if they are not there
	Banned            // answers 1 if the address is banned, else 0
	Impose            // bans the address, and answers 0
)

// A Family is the kind of an address.
type Family uint32

// The families. Packets with no address share a bucket.
const (
	NoAddress Family = iota
	IPv4
	IPv6
)

// A Service is an operation on the rules of one policy.
type Service struct {
	Op    Op
	Rules *Rules
}

func (s Service) String() string { return [...]string{"exceeds", "banned", "impose"}[s.Op] }

// Rules holds the limits and bans of a policy, each once for every route that keeps its own.
type Rules struct {
	// Banners lists the rules that ban.
	Banners []Banner

	rows  []row
	rowOf []uint32 // by counter
}

// A Banner is a rule that bans, on one route. Its ID is the same in every version of the policy that keeps its bans.
type Banner struct {
	verdict.Label
	ID uint64 `json:"id,string"`
}

// A row is what the services need to know of a rule. The eBPF reads it as it is laid out here.
type row struct {
	bucket tariff
	ban    sentence
}

// Add records the limit and the ban of a rule under its counter. Either may be nil.
func (r *Rules) Add(counter uint32, label verdict.Label, bucket *BucketSpec, ban *BanSpec) {
	var next row
	if bucket != nil {
		next.bucket = newTariff(label, bucket)
	}
	if ban != nil {
		next.ban = newSentence(label, ban)
		r.Banners = append(r.Banners, Banner{label, next.ban.id})
	}
	r.rowOf = append(r.rowOf, make([]uint32, max(0, int(counter)+1-len(r.rowOf)))...)
	r.rowOf[counter], r.rows = uint32(len(r.rows)), append(r.rows, next)
}

// identity names state by its rule and by the settings under which it makes sense.
func identity(label verdict.Label, settings ...uint64) uint64 {
	text := fmt.Appendf(nil, "%s\x00%s\x00%s\x00", label.Route, label.Profile, label.Rule)
	for _, setting := range settings {
		text = binary.BigEndian.AppendUint64(text, setting)
	}
	sum := sha256.Sum256(text)
	return binary.BigEndian.Uint64(sum[:])
}

// A Limiter provides the services in user space, on one goroutine at a time. It makes the stores that it is not given.
type Limiter struct{ Buckets, Bans Store }

// Serve answers a call at a time in nanoseconds, which must not go back.
func (l *Limiter) Serve(s Service, args []uint32, packet []byte, now uint64) uint32 {
	counter, family, address, length := args[0], Family(args[1]), args[2], args[3]
	if int(counter) >= len(s.Rules.rowOf) || family == IPv6 && int64(address)+addressSize > int64(len(packet)) {
		return 0
	}
	rule, who := &s.Rules.rows[s.Rules.rowOf[counter]], readSubject(family, address, packet)
	var yes bool
	switch s.Op {
	case Exceeds:
		yes = l.Buckets.made(bucketsSize).exceeds(&rule.bucket, who, length, now)
	case Banned:
		yes = l.Bans.made(bansSize).banned(&rule.ban, who, now)
	case Impose:
		l.Bans.made(bansSize).impose(&rule.ban, who, now)
	}
	if yes {
		return 1
	}
	return 0
}
