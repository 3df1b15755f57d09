package bpfasm

import (
	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
)

// A Hook is a kind of program. Code is written once, as for XDP, and adapted to its hook when it is linked.
type Hook uint8

// The hooks.
const (
	XDP Hook = iota
	// XDPFrags is XDP for frames that may take several buffers.
	XDPFrags
	// TC is at ingress. Its packets may take several buffers too, and have had their outer tag taken off.
	TC
)

// Linear reports whether direct access reaches all of every packet.
func (h Hook) Linear() bool { return h == XDP }

// Pass is the action with which a program lets a packet go on. At TC, it goes on to any other filter.
func (h Hook) Pass() int32 { return [...]int32{XDP: 2, XDPFrags: 2, TC: -1}[h] }

// Drop is the action with which a program drops a packet.
func (h Hook) Drop() int32 { return [...]int32{XDP: 1, XDPFrags: 1, TC: 2}[h] }

type hookFacts struct {
	program       ebpf.ProgramType
	attach        ebpf.AttachType
	flags         uint32
	context       btf.Type
	data, dataEnd int16 // offsets in the context
	loadBytes     asm.BuiltinFunc
}

// hasFrags is BPF_F_XDP_HAS_FRAGS.
const hasFrags = 1 << 5

var (
	xdpContext = &btf.Pointer{Target: &btf.Struct{Name: "xdp_md", Size: 24}}
	tcContext  = &btf.Pointer{Target: &btf.Struct{Name: "__sk_buff", Size: 192}}
)

var hooks = [...]hookFacts{
	XDP:      {ebpf.XDP, ebpf.AttachXDP, 0, xdpContext, 0, 4, asm.FnXdpLoadBytes},
	XDPFrags: {ebpf.XDP, ebpf.AttachXDP, hasFrags, xdpContext, 0, 4, asm.FnXdpLoadBytes},
	TC:       {ebpf.SchedCLS, ebpf.AttachNone, 0, tcContext, 76, 80, asm.FnSkbLoadBytes},
}

func (h Hook) facts() hookFacts { return hooks[h] }

// packetField is the key of an instruction's metadata that says that it loads the start (false) or the end (true) of the packet.
type packetField struct{}

// LoadData loads the pointer to the packet from the context.
func LoadData(dst, context asm.Register) asm.Instruction { return loadPacketField(dst, context, false) }

// LoadDataEnd loads the pointer to the end of the packet's first buffer.
func LoadDataEnd(dst, context asm.Register) asm.Instruction {
	return loadPacketField(dst, context, true)
}

func loadPacketField(dst, context asm.Register, isEnd bool) asm.Instruction {
	ins := asm.LoadMem(dst, context, 0, asm.Word)
	ins.Metadata.Set(packetField{}, isEnd)
	return ins
}

func (h Hook) adapt(ins asm.Instruction) asm.Instruction {
	switch isEnd, isField := ins.Metadata.Get(packetField{}).(bool); {
	case isEnd:
		ins.Offset = h.facts().dataEnd
	case isField:
		ins.Offset = h.facts().data
	case ins.IsBuiltinCall() && asm.BuiltinFunc(ins.Constant) == asm.FnXdpLoadBytes:
		ins.Constant = int64(h.facts().loadBytes)
	}
	return ins
}
