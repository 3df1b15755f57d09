package reply

import (
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/service"
)

// Own answers 1 for a packet that Send has written. Only a reply from TC passes the hook for outgoing packets.
type Own struct{}

// A reply has ownMark in the last eight bytes of the socket buffer's cb, which a redirect leaves alone.
const ownMark = 0x6261_6c65_656e_9d31

var ownField = bpfasm.Field{At: 60, Size: asm.Word}

func (Own) String() string { return "own_reply" }

// Effects implements service.Service.
func (Own) Effects() ir.Effects { return ir.Pure }

// Maps implements service.Service.
func (Own) Maps() []*service.Map { return nil }

// Model implements service.Service.
func (Own) Model(*service.State, []uint32, []byte) uint32 { return 0 }

// Generate implements service.Service.
func (o Own) Generate(t *service.Target) *bpfasm.Func {
	e := t.Begin(o.String(), 0)
	if e.AtTC() {
		e.Emit(
			ownField.Load(asm.R0, asm.R1), asm.JNE.Imm32(asm.R0, ownMark>>32, e.No),
			ownField.Plus(4).Load(asm.R0, asm.R1), asm.JEq.Imm32(asm.R0, ownMark&(1<<31-1), e.Yes()),
		)
	}
	return e.Finish()
}

func (e *Emitter) markOwn() {
	e.Emit(
		asm.Mov.Imm(asm.R0, ownMark>>32), ownField.Store(RegContext, asm.R0),
		asm.Mov.Imm(asm.R0, ownMark&(1<<31-1)), ownField.Plus(4).Store(RegContext, asm.R0),
	)
}
