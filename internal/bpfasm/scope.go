package bpfasm

import (
	"encoding/binary"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/packet"
)

// A Scope is the frames that a program judges. The zero Scope is all of them.
type Scope struct {
	// VLANs are the frame's first tags, outermost first, each with its type above its number. Unused places are 0.
	VLANs     [2]uint32            `json:"vlans,omitzero"`
	Addressee Addressee            `json:"addressee,omitempty"`
	MAC       [packet.MACSize]byte `json:"mac,omitzero"`
}

// An Addressee says how a frame's destination must compare with a Scope's MAC.
type Addressee string

// The addressees.
const (
	ToAnyone Addressee = ""
	ToMAC    Addressee = "mac"
	NotToMAC Addressee = "others"
)

// Tags is the number of tags that the scope asks for.
func (s Scope) Tags() int {
	if i := slices.Index(s.VLANs[:], 0); i >= 0 {
		return i
	}
	return len(s.VLANs)
}

// Within adds an outer tag, if there is room.
func (s Scope) Within(tagType, id uint16) (_ Scope, fits bool) {
	fits = s.Tags() < len(s.VLANs)
	s.VLANs = [...]uint32{uint32(tagType)<<16 | uint32(id), s.VLANs[0]}
	return s, fits
}

// Narrow makes a built program let the frames outside a scope go on, uncounted. At TC a scope cannot have tags.
func Narrow(spec *ebpf.CollectionSpec, hook Hook, scope Scope) {
	const (
		compare, judge, leave = "scope", "in_scope", "out_of_scope"
		head, copyAt          = asm.R7, -24
		tagsAt, tagSize       = 2 * packet.MACSize, packet.VLANSize
		vlanID                = 0xffff_0000 | packet.VLANIDMask
	)
	size := int32(tagsAt + tagSize*scope.Tags())
	test := asm.Instructions{
		asm.Mov.Reg(asm.R6, asm.R1),
		hook.adapt(LoadData(head, asm.R6)), hook.adapt(LoadDataEnd(asm.R2, asm.R6)),
		asm.Mov.Reg(asm.R3, head), asm.Add.Imm(asm.R3, size), asm.JLE.Reg(asm.R3, asm.R2, compare),
		// A driver may have left the first buffer empty.
		asm.Mov.Reg(head, asm.RFP), asm.Add.Imm(head, copyAt),
		asm.Mov.Imm(asm.R2, 0), asm.Mov.Reg(asm.R3, head), asm.Mov.Imm(asm.R4, size), hook.facts().loadBytes.Call(),
		asm.JNE.Imm(asm.R0, 0, leave),
		asm.Mov.Reg(asm.R1, asm.R6).WithSymbol(compare),
	}
	differs := func(at int16, size asm.Size, mask, want uint32, target string) {
		test = append(test, asm.LoadMem(asm.R2, head, at, size), asm.HostTo(asm.BE, asm.R2, size),
			asm.And.Imm32(asm.R2, int32(mask)), asm.JNE.Imm32(asm.R2, int32(want), target))
	}
	for i, tag := range scope.VLANs[:scope.Tags()] {
		differs(int16(tagsAt+tagSize*i), asm.Word, vlanID, tag, leave)
	}
	if scope.Addressee != ToAnyone {
		ifOther := map[Addressee]string{ToMAC: leave, NotToMAC: judge}[scope.Addressee]
		differs(0, asm.Word, 0xffff_ffff, binary.BigEndian.Uint32(scope.MAC[:]), ifOther)
		differs(4, asm.Half, 0xffff, uint32(binary.BigEndian.Uint16(scope.MAC[4:])), ifOther)
	}
	if scope.Addressee != NotToMAC {
		test = append(test, asm.Ja.Label(judge))
	}
	test = append(test, asm.Mov.Imm(asm.R0, hook.Pass()).WithSymbol(leave), asm.Return(), asm.Mov.Reg(asm.R1, asm.R6).WithSymbol(judge))
	Prepend(spec, test, "")
}
