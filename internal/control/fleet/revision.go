package fleet

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/baleen-xdp/baleen/internal/lang/bundle"
)

// A Record is the part of a revision that never changes.
type Record struct {
	Group   string    `json:"group"`
	Number  int64     `json:"number"`
	Pushed  time.Time `json:"pushed"`
	Author  string    `json:"author"`
	Message string    `json:"message,omitempty"`
	// Sets are those of the policy, to which entries can be added.
	Sets     []string        `json:"sets,omitempty"`
	Manifest bundle.Manifest `json:"bundle"`
	// Chunks lists the parts of each content of the bundle.
	Chunks map[bundle.Digest][]bundle.Digest `json:"chunks"`
	Size   int64                             `json:"size"`
}

// A sealedRecord is a Record as etcd holds it, with its checksum.
type sealedRecord struct {
	versioned
	Checksum bundle.Digest   `json:"checksum"`
	Record   json.RawMessage `json:"record"`
}

func (r Record) seal() sealedRecord {
	text := []byte(encode(r))
	return sealedRecord{thisFormat, bundle.DigestOf(text), text}
}

// A Phase is where a revision is in its life.
type Phase string

// The phases. Nodes run the highest revision that is Released, and only canaries one that is InCanary.
const (
	Released   Phase = "released"
	InCanary   Phase = "canary"
	Rejected   Phase = "rejected"
	RolledBack Phase = "rolled-back"
)

// A mark is a Phase in etcd.
type mark struct {
	versioned
	Phase  Phase  `json:"fate"`
	Reason string `json:"reason,omitempty"`
}

// A Revision is what etcd holds under one number.
type Revision struct {
	Record
	Checksum bundle.Digest
	Phase    Phase
	// Reason says why it was rejected or rolled back.
	Reason string

	// marked is etcd's own revision at the last write of the mark. Writing it again asks nodes for another try.
	marked                   int64
	recordDamage, markDamage error
}

var errMissing = errors.New("it is missing")

func missingRevision(number int64) Revision {
	return Revision{Record: Record{Number: number}, recordDamage: errMissing, markDamage: errMissing}
}

func (r *Revision) id() bundle.Revision {
	return bundle.Revision{Number: r.Number, Checksum: r.Checksum}
}

// Damage says what is wrong with the record or the mark. Only fetching shows what is wrong with a chunk.
func (r *Revision) Damage() error {
	switch {
	case r.recordDamage != nil:
		return fmt.Errorf("its record cannot be used: %w", r.recordDamage)
	case r.markDamage != nil:
		return fmt.Errorf("its mark cannot be used: %w", r.markDamage)
	}
	return nil
}

// State sums up a revision in one word, given the number of the current one: "damaged", "current", or else its Phase.
func (r *Revision) State(current int64) (state, reason string) {
	if err := r.Damage(); err != nil {
		return "damaged", err.Error()
	}
	if r.Number == current {
		return "current", r.Reason
	}
	return string(r.Phase), r.Reason
}

// mayBeReleased includes a revision whose mark is damaged, since nodes may be running it.
func (r *Revision) mayBeReleased() bool { return r.Phase == Released || r.markDamage != nil }

// takeRecord is given nil for one that was deleted, as is takeMark.
func (r *Revision) takeRecord(group string, it *item) {
	r.Record, r.Checksum, r.recordDamage = Record{Number: r.Number}, "", errMissing
	if it == nil {
		return
	}
	var sealed sealedRecord
	var record Record
	r.recordDamage = decode(it.value, &sealed)
	switch {
	case r.recordDamage != nil:
	case bundle.DigestOf(sealed.Record) != sealed.Checksum:
		r.recordDamage = errors.New("it does not match its checksum")
	case json.Unmarshal(sealed.Record, &record) != nil || record.Group != group || record.Number != r.Number:
		r.recordDamage = errors.New("it is not that of this revision")
	default:
		r.Record, r.Checksum = record, sealed.Checksum
	}
}

func (r *Revision) takeMark(it *item) {
	r.Phase, r.Reason, r.marked, r.markDamage = "", "", 0, errMissing
	if it == nil {
		return
	}
	var m mark
	r.marked, r.markDamage = it.written, decode(it.value, &m)
	if r.markDamage != nil {
		return
	}
	switch m.Phase {
	case Released, InCanary, Rejected, RolledBack:
		r.Phase, r.Reason = m.Phase, m.Reason
	default:
		r.markDamage = errors.New("it names no fate")
	}
}
