// Package ahead runs added rules ahead of a policy, in a program of their own, so that the policy need not be compiled again.
//
// The two programs jump to each other through an array. The policy's program jumps away at its start, if a flag is up.
// That of the added rules jumps back with a packet that it lets by, or that it drops and wants counted for its route.
// It leaves word of which in a record of each CPU, so that the packet is not sent round again.
package ahead

import (
	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/added"
	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/service"
)

// Counters is how many the program of added rules has, whatever its rules are.
const Counters = added.Slots*added.CountersPerSlot + 1

// The maps that all added rules of a namespace share.
var (
	// DeadlinesMap has for each slot the time of CLOCK_MONOTONIC at which its rule lapses.
	DeadlinesMap = &service.Map{Spec: service.Array("baleen_lapses", added.Slots), Lifetime: service.PerNamespace, Pin: "rule-deadlines", Version: 1}
	// CountersMap takes the place of the program's own.
	CountersMap = &service.Map{
		Spec:     ebpf.MapSpec{Name: bpfasm.CountersMap, Type: ebpf.PerCPUArray, KeySize: 4, ValueSize: bpfasm.TallySize, MaxEntries: Counters},
		Lifetime: service.PerNamespace, Pin: "rule-counters", Version: 1,
	}
)

// The maps that a policy's program shares with the added rules ahead of it. service.AheadFlagMap is the third.
var (
	HandoffMap  = &service.Map{Spec: ebpf.MapSpec{Name: "baleen_handoff", Type: ebpf.PerCPUArray, KeySize: 4, ValueSize: 8, MaxEntries: 1}}
	ProgramsMap = &service.Map{Spec: ebpf.MapSpec{Name: "baleen_ahead", Type: ebpf.ProgramArray, KeySize: 4, ValueSize: 4, MaxEntries: 2}}
)

// The keys of ProgramsMap.
const (
	RulesKey uint32 = iota
	PolicyKey
)

// A handoff is coming while the added rules have the packet, and then becomes the present one.
var (
	coming  = bpfasm.Field{At: 0, Size: asm.Word}
	present = coming.Plus(4)
)

// The bits of a handoff.
const (
	letBy = 1 << iota
	dropped
	marked
)

// An Op is what a service does.
type Op uint8

// The operations.
const (
	// InForce takes a slot, and answers 1 until its deadline.
	InForce Op = iota
	// Mark notes that a rule of the guard would have stopped the packet, if it did not only monitor.
	Mark
	// Dropped answers 1 in a policy's program if the added rules have dropped the packet. It is called behind ir.AheadFlag.
	Dropped
)

// A Service is one operation.
type Service struct{ Op Op }

func (s Service) String() string { return [...]string{"in_force", "mark", "dropped_ahead"}[s.Op] }

// Effects implements service.Service.
func (s Service) Effects() ir.Effects {
	if s.Op == Mark {
		return ir.Reports
	}
	return ir.Pure
}

// Maps implements service.Service.
func (s Service) Maps() []*service.Map {
	if s.Op == InForce {
		return []*service.Map{DeadlinesMap}
	}
	return []*service.Map{HandoffMap}
}

// Model implements service.Service.
func (s Service) Model(state *service.State, args []uint32, _ []byte) uint32 {
	switch {
	case s.Op == Mark:
		state.Words(HandoffMap)[0] = marked
	case s.Op == InForce && args[0] < added.Slots && state.Now < state.Words(DeadlinesMap)[args[0]]:
		return 1
	}
	return 0
}

// TakeMark reports whether the model has marked a packet since the last call.
func TakeMark(state *service.State) bool {
	handoff := &state.Words(HandoffMap)[0]
	was := *handoff != 0
	*handoff = 0
	return was
}

// Generate implements service.Service.
func (s Service) Generate(t *service.Target) *bpfasm.Func {
	e := t.Begin(s.String(), 1)
	switch s.Op {
	case InForce:
		const deadline = asm.R6
		e.Emit(
			asm.Mov.Reg32(asm.R2, asm.R2), asm.JGE.Imm(asm.R2, added.Slots, e.No), asm.LSh.Imm(asm.R2, 3),
			DeadlinesMap.Address(deadline, 0), asm.Add.Reg(deadline, asm.R2), asm.LoadMem(deadline, deadline, 0, asm.DWord),
		)
		t.ReadCoarseClock(e, asm.R1)
		e.Emit(asm.JLT.Reg(asm.R1, deadline, e.Yes()))
	case Mark:
		findHandoff(e)
		e.Emit(coming.Set(asm.R0, marked))
	case Dropped:
		findHandoff(e)
		e.Emit(present.Load(asm.R0, asm.R0), asm.JSet.Imm(asm.R0, dropped, e.Yes()))
	}
	return e.Finish()
}

func findHandoff(e *bpfasm.Emitter) {
	key := e.Reserve(8)
	e.Emit(asm.StoreImm(asm.RFP, key, 0, asm.Word))
	e.Lookup(HandoffMap.Name(), key, e.No)
}

// NeedUnmarked goes on in a policy's program unless the added rules have marked the packet. It changes R0 to R5.
func NeedUnmarked(e *bpfasm.Emitter) {
	e.Emit(service.AheadFlagMap.Address(asm.R0, 0), asm.LoadMem(asm.R0, asm.R0, 0, asm.Word))
	e.Unless(asm.JEq.Imm(asm.R0, 0, ""), func() {
		findHandoff(e)
		e.Emit(present.Load(asm.R0, asm.R0), asm.JSet.Imm(asm.R0, marked, e.No))
	})
}
