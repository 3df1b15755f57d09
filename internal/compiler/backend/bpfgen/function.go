package bpfgen

import (
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/ir"
)

// A function is main or an outlined piece, while it is written.
type function struct {
	*generator
	*bpfasm.Func
	frame   asm.Register
	frameAt int16
	labels  map[*ir.Block]string
	// landings are where main takes up a piece, with the ID of the block to go to in R0. It is nil in other functions.
	landings map[*piece]string
	// exits are the blocks of other functions to which this one jumps.
	exits   []*ir.Block
	aborted string
	checked checked
	noted   int // the size up to which the ledger has the current block
}

func (f *function) isMain() bool { return f.landings != nil }

// main runs the pieces in order. An outlined piece returns the ID of the next block to run, which is
// handed down from one landing to the next until it reaches its piece.
func (g *generator) main() {
	pieces := g.layout.pieces
	f := &function{
		generator: g, Func: g.object.Main(), frame: asm.RFP, frameAt: int16(-ownStack - g.frameSize()),
		labels: map[*ir.Block]string{}, landings: map[*piece]string{},
	}
	for _, p := range pieces {
		f.landings[p] = f.NewLabel()
	}
	f.loadContext()
	if len(g.f.Databases) > 0 { // a scan saves these, and the verifier lets it read only what has been written
		f.Emit(asm.Mov.Imm(asm.R6, 0), asm.Mov.Imm(regFrame, 0))
	}
	g.ledger.always = f.Size()
	clearBefore := 0
	if g.layout.startsAfresh() {
		clearBefore = 1
	}

	handedDown := f.NewLabel()
	for i, p := range pieces {
		if len(p.entries) > 0 {
			f.Bind(handedDown)
			f.Bind(f.landings[p])
			handedDown = f.NewLabel()
		}
		start := f.Size()
		if i == clearBefore {
			f.clearFrame()
		}
		if len(p.entries) > 0 {
			f.Emit(asm.JGT.Imm32(asm.R0, int32(p.lastID()), handedDown))
		}
		g.ledger.always += f.Size() - start
		start = f.Size()
		if p.outlined {
			f.call(p, handedDown)
		} else {
			if len(p.entries) > 0 {
				f.reloadPacket()
			}
			f.dispatch(asm.R0, p.entries)
		}
		g.ledger.entering[p] = append(g.ledger.entering[p], f.Since(start))
		if !p.outlined {
			f.blocks(p)
		}
	}
	end := f.Size()
	if len(pieces) > 1 {
		f.Bind(handedDown)
		f.fetch(asm.R0, g.resultSlot())
		f.leaveMain()
	}
	f.finish()
	g.ledger.always += f.Size() - end
}

func (f *function) loadContext() {
	if !f.leaf {
		f.Emit(asm.StoreMem(asm.RFP, contextAt, asm.R1, asm.DWord))
	}
	if f.keepsHead() {
		f.findHead()
		f.reloadPacket()
		return
	}
	f.Emit(bpfasm.LoadData(f.data, asm.R1), bpfasm.LoadDataEnd(f.dataEnd, asm.R1))
	if f.options.Hook == bpfasm.TC {
		f.Emit(bpfasm.SKBLength.Load(asm.R0, asm.R1), asm.StoreMem(asm.RFP, lengthAt, asm.R0, asm.Word))
	}
}

// reloadPacket follows a call that may have moved the packet. It leaves R0 alone.
func (f *function) reloadPacket() {
	f.Emit(asm.LoadMem(asm.R1, asm.RFP, contextAt, asm.DWord), bpfasm.LoadData(f.data, asm.R1), bpfasm.LoadDataEnd(f.dataEnd, asm.R1))
	f.checked = checked{}
}

// clearFrame is for Linux 6.1, which lets a global function see only memory that has been written.
func (f *function) clearFrame() {
	f.Emit(asm.Mov.Imm(asm.R1, 0))
	for at := 0; at < f.frameSize(); at += wordSize {
		f.Emit(asm.StoreMem(f.frame, f.frameAt+int16(at), asm.R1, asm.DWord))
	}
}

func (f *function) call(p *piece, handedDown string) {
	f.Emit(
		asm.LoadMem(asm.R1, asm.RFP, contextAt, asm.DWord),
		asm.Mov.Reg(asm.R2, f.frame),
		asm.Add.Imm(asm.R2, int32(f.frameAt)),
		asm.Mov.Reg32(asm.R3, asm.R0),
		f.outline(p).Call(),
	)
	// A packet that a rule decides goes to the last piece, and need not be handed down through all the others.
	if last := f.layout.pieces[len(f.layout.pieces)-1]; last != p && len(last.entries) > 0 {
		f.Emit(asm.JGE.Imm32(asm.R0, int32(last.blocks[0].ID), f.landings[last]))
	}
	f.Emit(asm.Ja.Label(handedDown))
}

func (g *generator) outline(p *piece) *bpfasm.Func {
	f := &function{
		generator: g, Func: g.object.Global("piece", bpfasm.Context, bpfasm.Memory(g.frameSize()), bpfasm.Scalar),
		frame: regFrame, labels: map[*ir.Block]string{},
	}
	hasFrame := f.NewLabel()
	f.Emit(asm.JNE.Imm(asm.R2, 0, hasFrame))
	f.leavePiece(len(g.f.Blocks))
	f.Bind(hasFrame)
	f.Emit(asm.Mov.Reg(regFrame, asm.R2), asm.Mov.Reg(asm.R6, asm.R3))
	f.loadContext()
	f.dispatch(asm.R6, p.entries)
	g.ledger.entering[p] = append(g.ledger.entering[p], f.All())
	f.blocks(p)
	f.finish()
	return f.Func
}

// dispatch jumps to the block whose ID is in a register.
func (f *function) dispatch(id asm.Register, entries []*ir.Block) {
	switch len(entries) {
	case 0:
	case 1:
		f.Emit(asm.Ja.Label(f.label(entries[0])))
	default:
		half, upper := len(entries)/2, f.NewLabel()
		f.Emit(asm.JGE.Imm32(id, int32(entries[half].ID), upper))
		f.dispatch(id, entries[:half])
		f.Bind(upper)
		f.dispatch(id, entries[half:])
	}
}

func (f *function) label(b *ir.Block) string {
	if f.labels[b] == "" {
		f.labels[b] = f.NewLabel()
	}
	return f.labels[b]
}

// labelFrom returns where to jump for a block, which may be in another function.
func (f *function) labelFrom(from, to *ir.Block) string {
	if !f.layout.direct(from, to) && f.labels[to] == "" {
		f.exits = append(f.exits, to)
	}
	return f.label(to)
}

// abort returns where to jump when a check that only the verifier needs fails. The result is then 0.
func (f *function) abort() string {
	if f.aborted == "" {
		f.aborted = f.NewLabel()
	}
	return f.aborted
}

// writeExits follows each piece, so that main's jumps all go forward.
func (f *function) writeExits() {
	for _, to := range f.exits {
		f.Bind(f.label(to))
		delete(f.labels, to)
		if f.isMain() {
			f.Emit(asm.Mov.Imm32(asm.R0, int32(to.ID)), asm.Ja.Label(f.landings[f.layout.of(to)]))
		} else {
			f.leavePiece(to.ID)
		}
	}
	f.exits = nil
}

func (f *function) finish() {
	if f.aborted != "" {
		f.Bind(f.aborted)
		f.Emit(asm.Mov.Imm32(asm.R0, 0))
		f.returnR0()
	}
	f.size += f.Size()
}

func (f *function) returnR0() {
	if f.isMain() {
		f.leaveMain()
		return
	}
	f.store(f.resultSlot(), asm.R0)
	f.leavePiece(len(f.f.Blocks))
}

func (f *function) leaveMain() {
	if f.options.ResultMask != 0 {
		f.Emit(asm.And.Imm32(asm.R0, int32(f.options.ResultMask)))
		if f.options.Hook == bpfasm.TC {
			f.toTCAction()
		}
	}
	f.Emit(asm.Return())
}

func (f *function) leavePiece(next int) { f.Emit(asm.Mov.Imm32(asm.R0, int32(next)), asm.Return()) }
