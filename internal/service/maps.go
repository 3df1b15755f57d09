package service

import (
	"crypto/rand"
	stream "math/rand/v2"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/ir"
)

// A Map describes state that a service keeps. Each is a package variable, and is identified by its address.
type Map struct {
	Spec     ebpf.MapSpec
	Lifetime Lifetime
	// Pin is the name of a map among the pins, and in messages. It has no dot.
	Pin string
	// Version counts the layouts of a PerNamespace map, from 1. Raise it with any change to the shape of the map or
	// to the meaning of its bytes. A map that is pinned with another version is never opened.
	Version int
	// Init, if not nil, fills the value of a new Array. Otherwise that starts as zeros.
	Init func(words []uint64, secret Secret)
}

// A Lifetime says how long a map keeps its content.
type Lifetime uint8

// The lifetimes.
const (
	// PerProgram maps start anew with each program that is loaded.
	PerProgram Lifetime = iota
	// PerNamespace maps are shared by all the filters of a network namespace. They outlast reloads, and go with
	// the namespace's last filter.
	PerNamespace
	// PerPin maps are shared by those filters of a network namespace that give the same Pin, and go with the last of them.
	PerPin
)

// A Secret seeds a new map. It is random for an attached filter, and zero in models and test runs.
type Secret [32]byte

// NewSecret returns a random secret.
func NewSecret() (secret Secret) {
	_, _ = rand.Read(secret[:]) // never fails
	return secret
}

// RandomWords returns an Init that derives so many words from the secret.
func RandomWords(count int) func([]uint64, Secret) {
	return func(words []uint64, secret Secret) {
		source := stream.NewChaCha8(secret)
		for i := range count {
			words[i] = source.Uint64()
		}
	}
}

const wordSize = 8

// Array describes a map with one value of so many 64-bit words. eBPF reaches it with no helper, user space can map it,
// and a model gets it from State.Words.
func Array(name string, words int) ebpf.MapSpec {
	return ebpf.MapSpec{Name: name, Type: ebpf.Array, KeySize: 4, ValueSize: uint32(words * wordSize), MaxEntries: 1, Flags: bpfasm.Mappable}
}

// Name is the map's name in a program, and in the kernel.
func (m *Map) Name() string { return m.Spec.Name }

// Address returns the instruction that points dst at a byte of an Array.
func (m *Map) Address(dst asm.Register, offset int32) asm.Instruction {
	return asm.LoadMapValue(dst, 0, uint32(offset)).WithReference(m.Name())
}

// newWords returns the value of a new Array.
func (m *Map) newWords(secret Secret) []uint64 {
	words := make([]uint64, m.Spec.ValueSize/wordSize)
	if m.Init != nil {
		m.Init(words, secret)
	}
	return words
}

// FlagsMap holds the 32-bit words that ir.Flag reads. A service that is called behind a flag lists it among its maps.
// Several processes and the kernel write it at once, so each must write only its own flags, through a mapping.
var FlagsMap = &Map{Spec: Array(bpfasm.FlagsMap, 4*ir.Flags/wordSize), Lifetime: PerNamespace, Pin: "flags", Version: 1}

// AheadFlagMap holds ir.AheadFlag, for which FlagsMap has no room.
var AheadFlagMap = &Map{Spec: Array("baleen_yields", 1), Lifetime: PerProgram}

// ClockMap holds the time of a test run, in nanoseconds. See Target.ReadClock.
var ClockMap = &Map{Spec: Array("baleen_clock", 1), Lifetime: PerProgram}
