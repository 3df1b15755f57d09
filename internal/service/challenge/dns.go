package challenge

import (
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/packet"
	"github.com/baleen-xdp/baleen/internal/service/dnsname"
	"github.com/baleen-xdp/baleen/internal/service/reply"
)

const (
	// OPTSize is that of an EDNS record with no options.
	OPTSize = 11
	// WithOPT is added to the size of a query's header and question if such a record follows them.
	WithOPT = 1 << 16

	longestDNS = (packet.UDPSize + dnsname.HeaderSize + dnsname.LongestQuestion + OPTSize + 7) &^ 7
)

// truncatedAnswer is the query up to the end of its question, with other flags. RFC 6891 wants an OPT record for an OPT record.
func (e replier) truncatedAnswer() int16 {
	const flagsAt, answersAt, additionalAt = payloadAt + 2, payloadAt + 6, payloadAt + 10
	const response, truncated, recursionDesired, checkingDisabled = 0x80, 0x02, 0x01, 0x10
	const hasOPT = asm.R9
	e.Clear(reply.SegmentAt, reply.SegmentAt+longestDNS)
	e.Emit(
		e.Args[1].Load(reply.RegSize, asm.RFP), asm.Mov.Reg32(hasOPT, reply.RegSize), asm.RSh.Imm(hasOPT, 16), asm.And.Imm(hasOPT, 1),
		asm.And.Imm(reply.RegSize, WithOPT-1), asm.Mov.Reg(asm.R0, hasOPT), asm.Mul.Imm(asm.R0, OPTSize), asm.Add.Reg(reply.RegSize, asm.R0),
		asm.Add.Imm(reply.RegSize, packet.UDPSize), asm.JGT.Imm(reply.RegSize, longestDNS, e.failed),
	)
	e.CopyRequest(e.failed)
	flags := reply.Word(flagsAt)
	e.Emit(
		flags.Load(asm.R0, reply.RegScratch), asm.And.Imm32(asm.R0, reply.Bytes(recursionDesired, checkingDisabled, 0, 0)),
		asm.Or.Imm32(asm.R0, reply.Bytes(response|truncated, 0, 0, 1)), flags.Store(reply.RegScratch, asm.R0), // and one question
		reply.Word(answersAt).Set(reply.RegScratch, 0), asm.StoreImm(reply.RegScratch, additionalAt, 0, asm.Byte),
		asm.StoreMem(reply.RegScratch, additionalAt+1, hasOPT, asm.Byte),
	)
	e.Unless(asm.JEq.Imm(hasOPT, 0, ""), func() {
		const versionBack, optionsSizeBack = 6, 2 // the first is with the extended error code
		e.Emit(
			asm.Mov.Reg(asm.R0, reply.RegScratch), asm.Add.Reg(asm.R0, reply.RegSize),
			asm.StoreImm(asm.R0, reply.SegmentAt-versionBack, 0, asm.Half), asm.StoreImm(asm.R0, reply.SegmentAt-optionsSizeBack, 0, asm.Half),
		)
	})
	return longestDNS
}
