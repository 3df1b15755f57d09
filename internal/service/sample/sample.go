// Package sample hands a few of the packets that a filter judges to user space.
//
// Each reader leases a slot, where it says what it wants and how much, and brings a ring buffer of its own.
// It names rules and routes by hashes, of which every program has a table. So a reader goes on across a reload.
//
// A slot has a token bucket that holds a second's worth of packets. Once that is empty, the bucket runs into deficit,
// and the chance that a packet is taken halves with each step of deficit. So the chance settles where the rate is kept,
// it does not depend on what a packet holds, and each sample knows how many packets it stands for.
package sample

import (
	"fmt"
	"hash/fnv"
	"slices"
	"time"

	"github.com/baleen-xdp/baleen/internal/service/sample/bytecode"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// Flag is the ir.Flag that is set while anyone reads. It has a byte for each slot.
const Flag = 0

// The limits.
const (
	MaxReaders = 4
	// MaxNames is the most rules, and the most routes, in a Selection.
	MaxNames    = 8
	MaxRate     = 1_000_000
	MaxSnapshot = 65535
)

// A Selection chooses the labels whose verdict, route and rule are all in its lists. An empty list allows anything.
// Unless a verdict or a rule is named, a packet is sampled only once, by the rule that decides it.
type Selection struct {
	Verdicts []verdict.Verdict
	Routes   []string
	// Rules are each RULE or PROFILE/RULE.
	Rules []string
}

// Holds reports whether a label is chosen.
func (s Selection) Holds(l verdict.Label) bool {
	return s.allows(l.Verdict) && (len(s.Routes) == 0 || slices.Contains(s.Routes, l.Route)) &&
		(len(s.Rules) == 0 || slices.Contains(s.Rules, l.Rule) || slices.Contains(s.Rules, l.Decider()))
}

func (s Selection) allows(v verdict.Verdict) bool {
	return len(s.Verdicts) == 0 || slices.Contains(s.Verdicts, v)
}

// A Request is what a reader wants.
type Request struct {
	Selection
	// Rate is in packets a second, and Snapshot in bytes of each.
	Rate, Snapshot int
	// Test, if not nil, keeps packets that fail it from being sampled. Some may still be, and all are where the filter is too old to test.
	Test *bytecode.Program
}

// Check finds a request that is past a limit.
func (r Request) Check() error {
	switch {
	case len(r.Rules) > MaxNames || len(r.Routes) > MaxNames:
		return fmt.Errorf("at most %d rules and %[1]d routes can be chosen", MaxNames)
	case r.Rate < 1 || r.Rate > MaxRate:
		return fmt.Errorf("the rate must be from 1 to %d packets a second", MaxRate)
	case r.Snapshot < 1 || r.Snapshot > MaxSnapshot:
		return fmt.Errorf("the snapshot length must be from 1 to %d", MaxSnapshot)
	}
	return nil
}

// A Packet is one sample.
type Packet struct {
	// Label has the packet's route even if the rule is shared.
	verdict.Label
	Time       time.Time
	Frame      []byte
	WireLength int
	// Weight is the inverse of the chance that the packet had to be taken.
	Weight uint64
}

// A Sink receives samples. An error from it ends the reading.
type Sink interface {
	// Take must not keep the frame.
	Take(Packet) error
	// Idle is called once sampling is on, and then whenever no sample waits.
	Idle() error
}

// Totals say what became of the packets that a reader chose.
type Totals struct {
	// Seen counts them before the rate limit. Lost counts those after it that did not reach the reader.
	Seen, Lost uint64
}

// A row describes a counter to the kernel.
type row struct {
	id                   uint64
	route, rule, decider uint32
	bits                 uint32 // of the verdict, and sharedBit
}

const (
	sharedBit = 1 << 30
	// testedBit, among a slot's verdicts, says that its reader has a test. An older filter takes it for no verdict,
	// and an older reader clears it, so the slots keep their version.
	testedBit = 1 << 29
	// goesOnShift moves a verdict's bit to where a slot has it for rules that do not decide.
	goesOnShift = 8
)

// verdictBit leaves room above each eight verdicts for their bits after goesOnShift.
func verdictBit(v verdict.Verdict) uint32 {
	i := slices.Index(verdict.All, v)
	return 1 << (i + i/goesOnShift*goesOnShift)
}

func newRow(l verdict.Label) row {
	r := row{labelID(l), nameID(l.Route), nameID(l.Rule), nameID(l.Decider()), verdictBit(l.Verdict)}
	if l.Shared() {
		r.bits |= sharedBit
	}
	return r
}

func hash(text string) uint64 {
	h := fnv.New64a()
	_, _ = h.Write([]byte(text)) // never fails
	return h.Sum64()
}

func labelID(l verdict.Label) uint64 {
	return hash(l.Route + "\x00" + l.Profile + "\x00" + l.Rule + "\x00" + string(l.Verdict))
}

// nameID is never 0, which stands for any name.
func nameID(name string) uint32 { return uint32(hash(name)) | 1<<31 }

// A slot is two cache lines of the slots' map. Its times are nanoseconds of CLOCK_MONOTONIC.
type slot struct {
	lease uint64 // when the slot is free again
	due   uint64 // when the bucket is full again
	lost  uint64
	terms
	_ [16]byte
}

// terms is a Request as the kernel reads it.
type terms struct {
	cost, step         uint64 // in nanoseconds: what one packet takes from the bucket, and the deficit that halves the chance
	verdicts, snapshot uint32
	routes, rules      [MaxNames]uint32
}

const (
	// burstTime is how far ahead of its rate a reader may get with every packet still taken.
	burstTime = time.Second
	// maxHalvings is bounded by the 32 bits of a random number.
	maxHalvings = 31
)

// A header comes before the bytes of a packet in a ring.
type header struct {
	time, label, route uint64
	length, captured   uint32
	halvings           uint32
	tagType, tag       uint16 // big-endian; the type is 0 unless the kernel has taken a tag off
}
