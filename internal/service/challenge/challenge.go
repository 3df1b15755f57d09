// Package challenge provides the services behind `action: challenge`: cookies, the flows that have met a challenge, and replies.
//
// Lowering recognizes the requests. Every service takes the offset of the IP header first. Ports are one number, with the
// source port above the destination port.
package challenge

import (
	"fmt"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/service"
	"github.com/baleen-xdp/baleen/internal/service/reply"
)

// The maps. A change to the meaning of their bytes, or to the hash, needs a new version.
var (
	KeysMap     = &service.Map{Spec: service.Array("baleen_secrets", keyWords), Init: service.RandomWords(keyWords), Lifetime: service.PerNamespace, Pin: "challenge-keys", Version: 1}
	AdmittedMap = &service.Map{Spec: service.Array("baleen_admitted", ways<<admittedBits), Lifetime: service.PerNamespace, Pin: "admitted", Version: 1}
	SeenMap     = &service.Map{Spec: service.Array("baleen_retries", 1<<seenBits), Lifetime: service.PerNamespace, Pin: "retries", Version: 1}
)

// A Kind is a kind of challenge. Its number goes into hashes, so that nothing of one kind counts for another.
type Kind uint8

// The kinds.
const (
	TCP Kind = iota
	DNS
	A2S
	RakNet
	Retry
)

func (k Kind) String() string { return [...]string{"tcp", "dns", "a2s", "raknet", "retry"}[k] }

// An Op is a question about a flow. Each takes the ports as its second argument, and answers 1 or 0.
type Op uint8

// The operations.
const (
	// Verify takes a Kind and a number: is that the flow's cookie?
	Verify Op = iota
	// Reset takes the sequence number of a TCP reset, and admits the flow if that is its cookie.
	Reset
	// Admitted asks whether such a reset has just come.
	Admitted
	// Repeats notes a packet, and asks whether its flow has met the challenge Retry.
	Repeats
)

// A Service is one operation, for one family.
type Service struct {
	Op     Op
	Family reply.Family
}

func (s Service) String() string {
	return fmt.Sprint([...]string{"verify_cookie", "take_reset", "admitted", "repeats"}[s.Op], uint8(s.Family))
}

// Effects implements service.Service.
func (s Service) Effects() ir.Effects {
	if s.Op == Reset || s.Op == Repeats {
		return ir.WritesState
	}
	return ir.Pure
}

// Maps implements service.Service.
func (s Service) Maps() []*service.Map {
	switch s.Op {
	case Verify:
		return []*service.Map{KeysMap}
	case Repeats:
		return []*service.Map{KeysMap, AdmittedMap, SeenMap}
	}
	return []*service.Map{KeysMap, AdmittedMap}
}

// Model implements service.Service.
func (s Service) Model(state *service.State, args []uint32, frame []byte) uint32 {
	f := flow{state, s.Family.Addresses(frame, args[0]), args[1]}
	var yes bool
	switch s.Op {
	case Verify:
		yes = f.verify(Kind(args[2]), args[3])
	case Reset:
		if yes = f.verify(TCP, args[2]); yes {
			f.locate(TCP).admit()
		}
	case Admitted:
		yes = f.locate(TCP).admitted(afterReset) != nil
	case Repeats:
		yes = f.locate(Retry).repeats()
	}
	if yes {
		return 1
	}
	return 0
}

// Generate implements service.Service.
func (s Service) Generate(t *service.Target) *bpfasm.Func {
	e := newEmitter(t, s.Family, s.String(), [...]int{Verify: 4, Reset: 3, Admitted: 2, Repeats: 2}[s.Op])
	[...]func(){Verify: e.verifyAnyKind, Reset: e.takeReset, Admitted: e.admittedAfterReset, Repeats: e.repeats}[s.Op]()
	return e.Finish()
}
