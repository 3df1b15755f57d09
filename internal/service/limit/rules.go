package limit

import (
	"crypto/sha256"
	"encoding/binary"

	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// Rules holds the limits and bans of a policy. A rule that is not shared is there once for each of its routes.
type Rules struct {
	banRules []BanRule
	entries  []entry
	// rows are all different. Routes with the same rates share them, so that they stay in the cache.
	rows    []row
	numbers map[row]uint64
}

// A BanRule is a rule that bans, on one route. Its ID is the same in every version of the policy that keeps its bans.
type BanRule struct {
	verdict.Label
	ID uint64 `json:"id,string"`
}

// An entry is what a rule has of its own on each route. The eBPF reads it as it is laid out here.
type entry struct{ bucketID, row uint64 }

// A row is what the services need to know of a rule. The eBPF reads it as it is laid out here.
type row struct {
	bucket bucketParams
	ban    banParams
}

// Next is the number that Add gives next.
func (r *Rules) Next() uint32 { return uint32(len(r.entries)) }

// Add records the limit and the ban of a rule. Either may be nil.
func (r *Rules) Add(label verdict.Label, bucket *BucketSpec, ban *BanSpec) {
	var next row
	var own entry
	if bucket != nil {
		next.bucket, own.bucketID = newBucketParams(label, bucket)
	}
	if ban != nil {
		next.ban = newBanParams(label, ban)
		r.banRules = append(r.banRules, BanRule{label, next.ban.id})
	}
	if r.numbers == nil {
		r.numbers = map[row]uint64{}
	}
	var known bool
	if own.row, known = r.numbers[next]; !known {
		own.row, r.numbers[next], r.rows = uint64(len(r.rows)), uint64(len(r.rows)), append(r.rows, next)
	}
	r.entries = append(r.entries, own)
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
