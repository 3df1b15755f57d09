// Package limit keeps token buckets and bans in fixed memory, for user space and for eBPF.
//
// Each step is written twice, side by side: as a method of Store in Go, and as a method of emitter in eBPF. The two
// use the same layout of memory and agree word for word. A change to that layout needs a new version of its map.
package limit

import (
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/packet"
	"github.com/baleen-xdp/baleen/internal/service"
)

// The maps, each of which holds a Store. A program has only those that it needs.
var (
	BucketsMap = &service.Map{
		Spec: service.Array("baleen_buckets", bucketsSize), Init: service.RandomWords(secretWords), Lifetime: service.PerNamespace, Pin: "buckets", Version: 1,
	}
	BansMap = &service.Map{
		Spec: service.Array("baleen_bans", bansSize), Init: service.RandomWords(secretWords), Lifetime: service.PerNamespace, Pin: "bans", Version: 1,
	}
)

// An Op is what a service does.
type Op uint8

// The operations. Each takes a rule's number in Rules, a Family, the IPv4 address or the offset of the IPv6 address, and the frame's length.
const (
	Exceeds Op = iota // takes the packet's tokens and answers 0, or answers 1 if the bucket has too few
	Banned            // answers 1 if the address is banned, else 0
	Impose            // bans the address, and answers 0
	// Swamped is Exceeds, but answers 1 as soon as the bucket is half empty. A flood keeps it empty, so none of its packets gets a 0.
	Swamped
)

// A Family is the kind of an address.
type Family uint32

// The families. Packets with no address share a bucket.
const (
	NoAddress Family = iota
	IPv4
	IPv6
)

// Apart is added to a family to give an address a second bucket under the same limit. With NoAddress, the address must be 0.
const Apart Family = 4

// A Service is an operation on the rules of one policy.
type Service struct {
	Op    Op
	Rules *Rules
	// Light lets Exceeds or Swamped keep the bucket of a whole rule in a lightWord. All calls for that number must have one family.
	Light bool
}

func (s Service) String() string {
	name := [...]string{"exceeds", "banned", "impose", "swamped"}[s.Op]
	if s.Light {
		name += "_light"
	}
	return name
}

// Effects is the same for Banned as for the others: its hits decide which bans stay in a full store.
func (Service) Effects() ir.Effects { return ir.WritesState }

// Maps implements service.Service.
func (s Service) Maps() []*service.Map {
	if s.Light {
		return []*service.Map{s.store(), s.Rules.lightMap()}
	}
	return []*service.Map{s.store()}
}

func (s Service) store() *service.Map {
	if s.Op == Exceeds || s.Op == Swamped {
		return BucketsMap
	}
	return BansMap
}

// Model implements service.Service.
func (s Service) Model(state *service.State, args []uint32, frame []byte) uint32 {
	number, family, address, length := args[0], Family(args[1]), args[2], args[3]
	if int(number) >= len(s.Rules.rowOf) || family&IPv6 != 0 && int64(address)+packet.IPv6AddressSize > int64(len(frame)) {
		return 0
	}
	store, rule, k := Store(state.Words(s.store())), &s.Rules.rows[s.Rules.rowOf[number]], readKey(family, address, frame)
	var yes bool
	switch s.Op {
	case Exceeds, Swamped:
		var light *lightWord
		if s.Light {
			light = (*lightWord)(&state.Words(s.Rules.lightMap())[number])
		}
		deficit := store.charge(&rule.bucket, s.Rules.bucketIDs[number], light, k, length, state.Now)
		yes = deficit > rule.bucket.capacity || s.Op == Swamped && deficit > rule.bucket.capacity/2
	case Banned:
		yes = store.banned(&rule.ban, k, state.Now)
	case Impose:
		store.impose(&rule.ban, k, state.Now)
	}
	if yes {
		return 1
	}
	return 0
}
