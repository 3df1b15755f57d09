// Package known keeps the sources that are trusted, and the echoes that are awaited, for user space and for eBPF.
//
// Each step is written twice, side by side: in Go, and as a method of emitter in eBPF. The two use the same layout of memory.
// A change to that layout needs a new version of its map.
package known

import (
	"crypto/sha256"
	"encoding/binary"
	"math"
	"net/netip"
	"time"

	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/service"
)

// The maps. The key is apart, so that a reload need not build a table's first content.
var (
	SourcesMap = &service.Map{Spec: service.Array("baleen_known", slotsEnd+sets*setSlots/8), Lifetime: service.PerNamespace, Pin: "known", Version: 1}
	EchoesMap  = &service.Map{Spec: service.Array("baleen_echoes", 1<<echoBits), Lifetime: service.PerNamespace, Pin: "echoes", Version: 1}
	KeyMap     = &service.Map{Spec: service.Array("baleen_knownkey", keyWords+1), Init: service.RandomWords(keyWords), Lifetime: service.PerNamespace, Pin: "hash-key", Version: 1}
)

// An Op is what a service does. Each takes the two halves of a Peer, and then two more numbers.
type Op uint8

// The operations.
const (
	// Test takes a Scope, and answers 1 if the peer is trusted there. It ignores its last argument, which only has to
	// change with each Trust, so that the compiler does not reuse an earlier answer.
	Test Op = iota
	// Trust takes a Scope and a number of ticks.
	Trust
	// Expect takes a number that names the rule and the route, and the value that was sent.
	Expect
	// Echoed takes the same, and answers 1 if that value is awaited.
	Echoed
)

// A Service is one operation.
type Service struct{ Op Op }

func (s Service) String() string { return [...]string{"known", "trust", "expect", "echoed"}[s.Op] }

// Effects implements service.Service.
func (s Service) Effects() ir.Effects {
	if s.Op == Trust || s.Op == Expect {
		return ir.WritesState
	}
	return ir.Pure
}

// Maps implements service.Service.
func (s Service) Maps() []*service.Map {
	if s.Op == Test || s.Op == Trust {
		return []*service.Map{KeyMap, SourcesMap}
	}
	return []*service.Map{KeyMap, EchoesMap}
}

// Model implements service.Service.
func (s Service) Model(state *service.State, args []uint32, _ []byte) uint32 {
	peer, now := Peer(args[0])<<32|Peer(args[1]), TickAt(state.Now)
	var yes bool
	switch s.Op {
	case Test:
		yes = TableOf(state).until(peer, Scope(args[2])) > now
	case Trust:
		TableOf(state).Trust(peer, Scope(args[2]), now, now+Tick(args[3]))
	case Expect:
		echoesOf(state).expect(peer, args[2], args[3], now)
	case Echoed:
		yes = echoesOf(state).awaits(peer, args[2], args[3], now)
	}
	if yes {
		return 1
	}
	return 0
}

// Generate implements service.Service.
func (s Service) Generate(t *service.Target) *bpfasm.Func {
	e := emitter{Emitter: t.Begin(s.String(), 4), target: t}
	e.tag, e.nearSet = e.Slot(), e.Slot()
	for _, arg := range []asm.Register{asm.R2, asm.R3, asm.R4, asm.R5} {
		e.Emit(asm.Mov.Reg32(arg, arg))
	}
	[...]func(){Test: e.test, Trust: e.trust, Expect: e.expect, Echoed: e.echoed}[s.Op]()
	return e.Finish()
}

type emitter struct {
	*bpfasm.Emitter
	target *service.Target
	// These are on the stack: the tag that is sought, in each of four bytes, and the number of the first set.
	tag, nearSet bpfasm.Field
}

// A Peer is the top half of an IPv6 address, or else IPv4Half and an IPv4 address.
type Peer uint64

// IPv4Half begins no IPv6 address but a multicast one, which is no peer.
const IPv4Half = math.MaxUint32

// PeerOf reports false for an address that cannot be trusted.
func PeerOf(address netip.Addr) (Peer, bool) {
	if address = address.Unmap(); address.Is4() {
		return IPv4Half<<32 | Peer(binary.BigEndian.Uint32(address.AsSlice())), true
	}
	whole := address.As16()
	peer := Peer(binary.BigEndian.Uint64(whole[:]))
	return peer, address.IsValid() && peer>>32 != IPv4Half
}

// Prefix is the addresses that count as this peer.
func (p Peer) Prefix() netip.Prefix {
	var whole [16]byte
	if binary.BigEndian.PutUint64(whole[:], uint64(p)); p>>32 == IPv4Half {
		return netip.PrefixFrom(netip.AddrFrom4([4]byte(whole[4:])), 32)
	}
	return netip.PrefixFrom(netip.AddrFrom16(whole), 64)
}

// A Scope is where trust holds: everywhere, or on one route.
type Scope uint32

// Everywhere is the scope of the top level.
const Everywhere Scope = 0

// ScopeOf is a hash of a route's name, so that trust outlasts reloads. The top level has the empty name.
func ScopeOf(route string) Scope {
	if route == "" {
		return Everywhere
	}
	return Scope(NumberOf(route)%uint32(claimed-1)) + 1
}

// NumberOf is a stable hash of a name.
func NumberOf(name string) uint32 {
	sum := sha256.Sum256([]byte(name))
	return binary.BigEndian.Uint32(sum[:])
}

// A Tick is 134 ms of CLOCK_MONOTONIC, so 32 bits last 18 years.
type Tick uint32

const tickShift = 27

// TickAt takes nanoseconds.
func TickAt(clock uint64) Tick { return Tick(clock >> tickShift) }

// TicksIn rounds up, and adds one for the tick that has begun.
func TicksIn(length time.Duration) Tick { return Tick((length-1)>>tickShift) + 2 }

// Duration is the length of so many ticks.
func (t Tick) Duration() time.Duration { return time.Duration(t) << tickShift }

// lastTick follows the key. It has the Tick that was read last, above the low half of the kernel's jiffies at that time.
var lastTick = bpfasm.Field{At: 8 * keyWords, Size: asm.DWord}

// readTick calls for the clock only once in a jiffy, since reading the jiffies takes no call. It may change R0 to R5.
func (e emitter) readTick(dst asm.Register) {
	if e.target.IsTestRun() {
		e.target.ReadClock(e.Emitter, dst)
		e.Emit(asm.RSh.Imm(dst, tickShift))
		return
	}
	e.Emit(asm.FnJiffies64.Call(), KeyMap.Address(asm.R1, 0), lastTick.Load(asm.R2, asm.R1))
	e.Unless(asm.JEq.Reg32(asm.R0, asm.R2, ""), func() {
		jiffies := e.Keep(asm.R0)
		e.target.ReadCoarseClock(e.Emitter, asm.R2)
		e.Emit(
			asm.RSh.Imm(asm.R2, tickShift), asm.LSh.Imm(asm.R2, 32), jiffies.Load(asm.R0, asm.RFP), asm.Mov.Reg32(asm.R0, asm.R0), asm.Or.Reg(asm.R2, asm.R0),
			KeyMap.Address(asm.R1, 0), lastTick.Store(asm.R1, asm.R2),
		)
	})
	e.Emit(asm.RSh.Imm(asm.R2, 32), asm.Mov.Reg(dst, asm.R2))
}

// A key has a multiplier for each of four numbers, and an addend.
type key []uint64

const keyWords = 5

// hash is multilinear under the secret key, so a sender cannot pick addresses that collide.
func (k key) hash(peer Peer, third, fourth uint32) uint64 {
	sum := k[4] + k[0]*uint64(peer>>32) + k[1]*uint64(uint32(peer)) + k[2]*uint64(third) + k[3]*uint64(fourth)
	return service.Scramble(sum)
}

// hash takes the numbers in R2 to R5, and keeps them.
func (e emitter) hash(dst asm.Register) {
	e.weigh(dst, 4)
	service.EmitScramble(e.Emitter, dst)
}

// weigh is the sum in hash, of the first so many numbers. It leaves R1 pointing at the key.
func (e emitter) weigh(dst asm.Register, numbers int) {
	e.Emit(KeyMap.Address(asm.R1, 0), asm.LoadMem(dst, asm.R1, 8*4, asm.DWord))
	for i := range numbers {
		e.addWeighed(dst, i)
	}
}

func (e emitter) addWeighed(dst asm.Register, nth int) {
	e.Emit(asm.LoadMem(asm.R0, asm.R1, 8*int16(nth), asm.DWord), asm.Mul.Reg(asm.R0, asm.R2+asm.Register(nth)), asm.Add.Reg(dst, asm.R0))
}
