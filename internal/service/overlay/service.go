package overlay

import (
	"unsafe"

	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/packet"
	"github.com/baleen-xdp/baleen/internal/service"
)

// A Service answers 1 if an added entry covers an address, else 0. It takes the two words of a set's ID, and then
// the IPv4 address or the offset of the IPv6 one. It is called behind the set's flag.
type Service struct{ IP6 bool }

func (s Service) String() string {
	if s.IP6 {
		return "added6"
	}
	return "added4"
}

// Effects implements service.Service.
func (Service) Effects() ir.Effects { return ir.Pure }

// Maps implements service.Service.
func (Service) Maps() []*service.Map { return []*service.Map{TrieMap, service.FlagsMap} }

// Model answers 0, for entries are added only to attached filters.
func (Service) Model(*service.State, []uint32, []byte) uint32 { return 0 }

// Generate implements service.Service.
func (s Service) Generate(t *service.Target) *bpfasm.Func {
	const regUntil = asm.R6
	var key Key
	e := t.Begin(s.String(), 3)
	keyAt := e.Reserve(int16(unsafe.Sizeof(key)))
	onStack := func(member *uint32) bpfasm.Field { return bpfasm.FieldOf(&key, member).Plus(keyAt) }
	addressAt := keyAt + int16(unsafe.Offsetof(key.Address))
	e.Emit(
		onStack(&key.Bits).Set(asm.RFP, int32(fixedBits)+8*packet.IPv6AddressSize),
		onStack(&key.Set[0]).Store(asm.RFP, asm.R2),
		onStack(&key.Set[1]).Store(asm.RFP, asm.R3),
		asm.Mov.Imm(asm.R0, 0),
		asm.StoreMem(asm.RFP, addressAt, asm.R0, asm.DWord),
		asm.StoreMem(asm.RFP, addressAt+8, asm.R0, asm.DWord),
	)
	if s.IP6 {
		e.Emit(onStack(&key.Version).Set(asm.RFP, 6))
		e.CopyToStack(addressAt, asm.R4, packet.IPv6AddressSize, e.No)
	} else {
		e.Emit(onStack(&key.Version).Set(asm.RFP, 4))
		e.StoreBigEndian(bpfasm.Field{At: addressAt, Size: asm.Word}, asm.RFP, asm.R4)
	}
	e.Lookup(TrieMap.Name(), keyAt, e.No)
	e.Emit(asm.LoadMem(regUntil, asm.R0, 0, asm.DWord))
	e.Unless(asm.JEq.Imm(regUntil, -1, ""), func() { // an entry that never expires needs no clock
		e.Emit(asm.FnKtimeGetBootNs.Call(), asm.JGE.Reg(asm.R0, regUntil, e.No))
	})
	e.Return(1)
	return e.Finish()
}
