package limit

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"

	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// Rules holds the limits and bans of a policy. A rule that is not shared is there once for each of its routes.
type Rules struct {
	banRules []BanRule
	rows     []row
	rowOf    []uint32 // by counter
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

// Add records the limit and the ban of a rule under its counter. Either may be nil.
func (r *Rules) Add(counter uint32, label verdict.Label, bucket *BucketSpec, ban *BanSpec) {
	var next row
	if bucket != nil {
		next.bucket = newBucketParams(label, bucket)
	}
	if ban != nil {
		next.ban = newBanParams(label, ban)
		r.banRules = append(r.banRules, BanRule{label, next.ban.id})
	}
	r.rowOf = append(r.rowOf, make([]uint32, max(0, int(counter)+1-len(r.rowOf)))...)
	r.rowOf[counter], r.rows = uint32(len(r.rows)), append(r.rows, next)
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
	text := fmt.Appendf(nil, "%s\x00%s\x00%s\x00", label.Route, label.Profile, label.Rule)
	for _, setting := range settings {
		text = binary.BigEndian.AppendUint64(text, setting)
	}
	sum := sha256.Sum256(text)
	return binary.BigEndian.Uint64(sum[:])
}
