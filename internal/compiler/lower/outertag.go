package lower

import (
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/lang/expr"
	"github.com/baleen-xdp/baleen/internal/packet"
	"github.com/baleen-xdp/baleen/internal/service/outertag"
)

func (d dissector) needNoOuterTag(no *ir.Label) {
	d.Branch(ir.IfEqual, d.WireLength(), d.Length(), nil, no)
}

func (d dissected) needOuterTag(e *expr.VLAN, no *ir.Label) {
	if !d.outerTagApart {
		d.Jump(no)
		return
	}
	d.NeedEqual(d.Get(d.frame), 0, no)
	d.Branch(ir.IfEqual, d.WireLength(), d.Length(), no, nil)
	if e.HasID {
		d.NeedMasked(d.call(outertag.Service{}), packet.VLANIDMask, uint32(e.ID), no)
	}
}

// loadAroundTag reads the frame as it was on the wire.
func (d dissected) loadAroundTag(offset *ir.Value, size uint32, outside *ir.Label) *ir.Value {
	var before, behind, done ir.Label
	result := d.NewVar(d.Const(0))
	direct := func(offset *ir.Value) {
		d.Set(result, d.loadWithin(d.Get(d.frame), d.Get(d.frameEnd), offset, size, outside))
		d.Jump(&done)
	}
	d.NeedEqual(d.Get(d.frame), 0, &before)
	d.Branch(ir.IfEqual, d.WireLength(), d.Length(), &before, nil)
	d.NeedAtMost(d.Const(packet.EtherTypeAt-size+1), offset, &before)
	d.NeedAtMost(offset, d.Const(packet.EtherTypeAt+packet.VLANSize-1), &behind)

	// The load overlaps the tag, so it lies within these three words. The kernel drops a tagged frame too short for them.
	d.NeedRoom(d.Const(packet.EtherTypeAt), 4, d.Length(), outside)
	words := [...]*ir.Value{d.Read(d.Const(packet.EtherTypeAt-4), 0, 4), d.call(outertag.Service{}), d.Read(d.Const(packet.EtherTypeAt), 0, 4)}
	skipped := d.WithConst(ir.Shl, d.WithConst(ir.Sub, offset, packet.EtherTypeAt-4), 3)
	window := d.Const(0)
	for i, word := range words {
		// A shift by a negative count is one by more than 31, which gives 0.
		left := d.WithConst(ir.Sub, skipped, uint32(32*i))
		right := d.Value(ir.Sub, 0, d.Const(0), left)
		window = d.Value(ir.Or, 0, window, d.Value(ir.Or, 0, d.Value(ir.Shl, 0, word, left), d.Value(ir.Shr, 0, word, right)))
	}
	d.Set(result, d.WithConst(ir.Shr, window, 32-8*size))
	d.Jump(&done)

	d.Bind(&behind)
	direct(d.WithConst(ir.Sub, offset, packet.VLANSize))
	d.Bind(&before)
	direct(offset)
	d.Bind(&done)
	return d.Get(result)
}
