package limit

import (
	"crypto/sha256"
	"encoding/binary"

	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/service"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// Rules holds the limits and bans of a policy. A rule that is not shared is there once for each of its routes.
type Rules struct {
	banRules []BanRule
	// bucketIDs and rowOf go by a rule's number. The numbers need not all be used.
	bucketIDs []uint64
	rowOf     []uint32
	// rows are all different. Routes with the same rates share them, so that they stay in the cache.
	rows    []row
	numbers map[row]uint32
	light   *service.Map // made on first use
}

// A BanRule is a rule that bans, on one route. Its ID is the same in every version of the policy that keeps its bans.
type BanRule struct {
	verdict.Label
	ID uint64 `json:"id,string"`
}

// A row is what the services need to know of a rule. The eBPF reads it as it is laid out here.
type row struct {
	bucket bucketParams
	ban    banParams
}

// Add records the limit and the ban of a rule. Either may be nil.
func (r *Rules) Add(number uint32, label verdict.Label, bucket *BucketSpec, ban *BanSpec) {
	var next row
	if more := int(number) + 1 - len(r.rowOf); more > 0 {
		r.bucketIDs, r.rowOf = append(r.bucketIDs, make([]uint64, more)...), append(r.rowOf, make([]uint32, more)...)
	}
	if bucket != nil {
		next.bucket, r.bucketIDs[number] = newBucketParams(label, bucket)
	}
	if ban != nil {
		next.ban = newBanParams(label, ban)
		r.banRules = append(r.banRules, BanRule{label, next.ban.id})
	}
	if r.numbers == nil {
		r.numbers = map[row]uint32{}
	}
	if _, known := r.numbers[next]; !known {
		r.numbers[next], r.rows = uint32(len(r.rows)), append(r.rows, next)
	}
	r.rowOf[number] = r.numbers[next]
}

// BanRulesOf lists the rules of a function that can ban.
func BanRulesOf(f *ir.Func) []BanRule {
	for _, s := range f.Services {
		if s, is := s.(Service); is {
			return s.Rules.banRules
		}
	}
	return nil
}

// stateID identifies the state of a rule. A reload keeps that state as long as the label and these settings stay the same.
func stateID(label verdict.Label, settings ...uint64) uint64 {
	text := make([]byte, 0, 256)
	for _, name := range []string{label.Route, label.Profile, label.Rule} {
		text = append(append(text, name...), 0)
	}
	for _, setting := range settings {
		text = binary.BigEndian.AppendUint64(text, setting)
	}
	sum := sha256.Sum256(text)
	return binary.BigEndian.Uint64(sum[:])
}
