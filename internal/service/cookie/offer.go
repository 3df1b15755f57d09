package cookie

import (
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/packet"
	"github.com/baleen-xdp/baleen/internal/service"
	"github.com/baleen-xdp/baleen/internal/service/reply"
)

// An offerer writes Offer. Each of its steps jumps to No to leave the SYN to the next rule.
type offerer struct{ emitter }

// Generate implements service.Service.
func (o Offer) Generate(t *service.Target) *bpfasm.Func {
	e := offerer{newEmitter(t, o.String(), o.Family, 2)}
	e.Enter(scratchMap, 2, e.No)
	e.Clear(optionsAt, scratchSize)
	e.Emit(e.Args[1].Load(regSize, asm.RFP), asm.JLT.Imm(regSize, packet.TCPSize, e.No), asm.JGT.Imm(regSize, packet.TCPMaxSize, e.No))
	e.CopyRequest(e.No)
	addresses := service.Fact[reply.Host](t)
	e.NeedPeer(addresses, e.No)
	e.NeedLocal(addresses, e.No) // a wildcard listener is found for any address, a broadcast or a forwarded one too
	e.NeedIPChecksum(e.No)
	e.NeedChecksum(packet.TCPMaxSize, e.No)
	e.readOptions()
	if host := service.Fact[Host](t); host == nil {
		e.Emit(set(mssAt, testRunMSS), set(ownWindowAt, maxWindow), set(hasStampAt, 0))
	} else {
		e.askListener(host)
		e.fitMTU()
		e.fitRoute(host)
	}
	e.Return(1)
	return e.Finish()
}

// testRunMSS is what the least MTU of IPv6 allows.
const testRunMSS = 1220

// readOptions keeps its cursor in the scratch, so that each turn of the loop looks alike to the verifier.
func (e offerer) readOptions() {
	const kind, size, cursor, option, turns = asm.R0, asm.R1, asm.R2, asm.R3, asm.R4
	next, done := e.NewLabel(), e.NewLabel()
	e.Emit(set(cursorAt, packet.TCPSize), asm.Mov.Imm(turns, 0))
	e.BindLoop(next, packet.TCPMaxSize-packet.TCPSize+1)
	e.Emit(
		asm.Add.Imm(turns, 1), asm.JGT.Imm(turns, packet.TCPMaxSize-packet.TCPSize, done),
		get(cursor, cursorAt), asm.JGE.Reg(cursor, regSize, done),
		asm.JGE.Imm(cursor, packet.TCPMaxSize, done), // Linux 6.1 learns bounds only from constants
		asm.Mov.Reg(option, regScratch), asm.Add.Reg(option, cursor),
		asm.LoadMem(kind, option, tcpAt, asm.Byte), asm.JEq.Imm(kind, packet.TCPOptionEnd, done),
	)
	e.Unless(asm.JNE.Imm(kind, packet.TCPOptionNOP, ""), func() { e.Emit(asm.Add.Imm(cursor, 1), put(cursorAt, cursor), asm.Ja.Label(next)) })
	e.Emit(
		asm.LoadMem(size, option, tcpAt+1, asm.Byte), asm.JLT.Imm(size, 2, e.No),
		asm.Add.Reg(cursor, size), asm.JGT.Reg(cursor, regSize, e.No), put(cursorAt, cursor),
	)
	// Like the kernel, this ignores a known option of the wrong size.
	when := func(isKind, isSize int32, note ...asm.Instruction) {
		e.Unless(asm.JNE.Imm(kind, isKind, ""), func() {
			e.Emit(asm.JNE.Imm(size, isSize, next))
			e.Emit(note...)
			e.Emit(asm.Ja.Label(next))
		})
	}
	when(packet.TCPOptionSACK, packet.TCPOptionSACKSize, set(sackAt, 1))
	when(packet.TCPOptionTimestamps, packet.TCPOptionTimestampsSize, asm.LoadMem(asm.R0, option, tcpAt+2, asm.Word), put(stampAt, asm.R0), set(hasStampAt, 1))
	when(packet.TCPOptionScale, packet.TCPOptionScaleSize, asm.LoadMem(asm.R0, option, tcpAt+2, asm.Byte), asm.Add.Imm(asm.R0, 1), put(clientScaleAt, asm.R0))
	for _, other := range kernelOptions {
		e.Emit(asm.JEq.Imm(kind, int32(other), e.No))
	}
	e.Emit(asm.Ja.Label(next))
	e.Bind(done)
}

// askListener uses bpf_tcp_gen_syncookie, and not the faster raw helper: the kernel resets the final ACK
// unless the listener itself has lately given a cookie.
func (e offerer) askListener(host *Host) {
	none, done := e.NewLabel(), e.NewLabel()
	e.findSocket(asm.FnSkcLookupTcp, regScratch, e.SourceAt(), e.No)
	e.Emit(asm.Mov.Reg(regSocket, asm.R0), socketState.Load(asm.R0, regSocket), asm.JNE.Imm(asm.R0, stateListen, none))
	e.Point(asm.R2, regScratch, e.IPAt())
	e.Point(asm.R4, regScratch, tcpAt)
	e.Emit(
		asm.Mov.Reg(asm.R1, regSocket), asm.Mov.Imm(asm.R3, int32(e.HeaderSize())), asm.Mov.Reg(asm.R5, regSize),
		asm.FnTcpGenSyncookie.Call(), asm.JSLE.Imm(asm.R0, 0, none),
		put(cookieAt, asm.R0), asm.RSh.Imm(asm.R0, 32), put(mssAt, asm.R0),
	)
	if host.Layout == nil {
		e.Emit(set(ownWindowAt, maxWindow), set(hasStampAt, 0))
	} else {
		e.readListener(host, none)
	}
	e.releaseSocket()
	e.Emit(asm.Ja.Label(done))
	e.Bind(none)
	e.releaseSocket()
	e.Emit(asm.Ja.Label(e.No))
	e.Bind(done)
}

// fitMTU lowers the MSS, which so far is the client's, to what this link can receive.
func (e offerer) fitMTU() {
	e.Emit(asm.StoreImm(asm.RFP, e.Spare.At, 0, asm.Word), asm.Mov.Reg(asm.R1, regContext), asm.Mov.Imm(asm.R2, 0))
	e.Point(asm.R3, asm.RFP, e.Spare.At)
	e.Emit(
		asm.Mov.Imm(asm.R4, 0), asm.Mov.Imm(asm.R5, 0), asm.FnCheckMtu.Call(),
		asm.LoadMem(asm.R1, asm.RFP, e.Spare.At, asm.Word), asm.Sub.Imm(asm.R1, int32(e.HeaderSize()+packet.TCPSize)),
		get(asm.R0, mssAt),
	)
	e.AtMost(asm.R0, asm.R1)
	e.Emit(put(mssAt, asm.R0))
}

// fitRoute lowers the MSS to that of the route back to the client.
func (e offerer) fitRoute(host *Host) {
	e.IfSourceIn(host.MSSLimits, func() {
		e.Emit(get(asm.R1, mssAt))
		e.AtMost(asm.R1, asm.R0)
		e.Emit(put(mssAt, asm.R1))
	})
}
