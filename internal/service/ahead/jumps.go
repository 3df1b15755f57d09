package ahead

import (
	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/service"
)

// The jumps are tail calls, and so must be in main. They are added to programs that are already built.

// SharedMaps are those through which the two programs work together.
var SharedMaps = []*service.Map{service.AheadFlagMap, HandoffMap, ProgramsMap}

const keyAt = bpfasm.ContextAt - 4

// lookUpHandoff points R0 at this CPU's, or jumps.
func lookUpHandoff(absent string) asm.Instructions {
	return asm.Instructions{
		asm.StoreImm(asm.RFP, keyAt, 0, asm.Word), asm.Mov.Reg(asm.R2, asm.RFP), asm.Add.Imm(asm.R2, keyAt),
		asm.LoadMapPtr(asm.R1, 0).WithReference(HandoffMap.Name()), asm.FnMapLookupElem.Call(), asm.JEq.Imm(asm.R0, 0, absent),
	}
}

// jumpTo takes the context in R1, and goes on if the array lacks the program.
func jumpTo(key uint32) asm.Instructions {
	return asm.Instructions{asm.LoadMapPtr(asm.R2, 0).WithReference(ProgramsMap.Name()), asm.Mov.Imm(asm.R3, int32(key)), asm.FnTailCall.Call()}
}

func addSharedMaps(spec *ebpf.CollectionSpec) {
	for _, m := range SharedMaps {
		spec.Maps[m.Name()] = m.Spec.Copy()
	}
}

// Yield makes a policy's program give each packet to the added rules first, while the flag is up:
//
//	present, coming = coming, 0
//	if present is 0: jump to the added rules
func Yield(spec *ebpf.CollectionSpec) {
	const context, back, policy = asm.R6, "ahead_back", "ahead_policy"
	code := asm.Instructions{
		service.AheadFlagMap.Address(asm.R0, 0), asm.LoadMem(asm.R0, asm.R0, 0, asm.Word), asm.JEq.Imm(asm.R0, 0, policy),
		asm.Mov.Reg(context, asm.R1),
	}
	code = append(append(code, lookUpHandoff(back)...),
		coming.Load(asm.R1, asm.R0), present.Store(asm.R0, asm.R1), coming.Set(asm.R0, 0), asm.JNE.Imm(asm.R1, 0, back), asm.Mov.Reg(asm.R1, context),
	)
	code = append(append(code, jumpTo(RulesKey)...), asm.Mov.Reg(asm.R1, context).WithSymbol(back))
	bpfasm.Prepend(spec, code, policy)
	addSharedMaps(spec)
}

// HandBack makes the program of added rules end in the policy's, with a packet that it lets by or, if it credits, drops.
func HandBack(spec *ebpf.CollectionSpec, hook bpfasm.Hook, credits bool) error {
	const action, handoff, jump, stay, leave = asm.R7, asm.R8, "ahead_jump", "ahead_stay", "ahead_leave"
	code := append(asm.Instructions{asm.Mov.Reg(action, asm.R0)}, lookUpHandoff(leave)...)
	code = append(code,
		asm.Mov.Reg(handoff, asm.R0), coming.Load(asm.R1, handoff), asm.Or.Imm(asm.R1, letBy), asm.JEq.Imm32(action, hook.Pass(), jump),
	)
	if credits {
		code = append(code, asm.Mov.Imm(asm.R1, dropped), asm.JEq.Imm32(action, hook.Drop(), jump))
	}
	code = append(code, asm.Ja.Label(stay), coming.Store(handoff, asm.R1).WithSymbol(jump), asm.LoadMem(asm.R1, asm.RFP, bpfasm.ContextAt, asm.DWord))
	code = append(append(code, jumpTo(PolicyKey)...), coming.Set(handoff, 0).WithSymbol(stay), asm.Mov.Reg(asm.R0, action).WithSymbol(leave))
	addSharedMaps(spec)
	return bpfasm.BeforeExit(spec, code)
}
