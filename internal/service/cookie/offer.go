package cookie

import (
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
)

const (
	regSize   = asm.R8 // of the TCP header
	regSocket = asm.R9
)

// An offerer writes Offer. Each of its steps jumps to declined to leave the SYN to the next rule.
type offerer struct {
	emitter
	declined string
}

// Generate implements Service.
func (o Offer) Generate(b *bpfasm.Builder, host *Host) *bpfasm.Func {
	f := b.Global(o.String(), bpfasm.Context, bpfasm.Scalar, bpfasm.Scalar)
	e := offerer{emitter{f, o.Family, b}, f.NewLabel()}
	e.enter(2, e.declined)
	e.copyHeaders()
	e.checkAddresses(host)
	e.checkSums()
	e.readOptions()
	if host == nil {
		e.Emit(set(mssAt, 1220), set(ownWindowAt, maxWindow), set(hasStampAt, 0))
	} else {
		e.askListener(host)
		e.fitMTU()
	}
	e.answer(1)
	e.Bind(e.declined)
	e.answer(0)
	return f
}

func (e offerer) copyHeaders() {
	e.clear(optionsAt, scratchSize) // so that a checksum may run over the longest header
	e.Emit(
		asm.LoadMem(regSize, asm.RFP, secondArgAt, asm.DWord),
		asm.JLT.Imm(regSize, tcpSize, e.declined), asm.JGT.Imm(regSize, maxTCPSize, e.declined),
		asm.LoadMem(asm.R2, asm.RFP, firstArgAt, asm.DWord),
	)
	e.point(asm.R4, regSize, e.headerSize())
	e.copyBytes(asm.FnXdpLoadBytes, regScratch, e.ipAt(), e.declined)
	e.pointAtMACs(e.declined)
	e.copyMACs(regScratch, asm.R1)
}

// checkAddresses is needed because a wildcard listener is found for any address, a broadcast or a forwarded one too.
func (e offerer) checkAddresses(host *Host) {
	const groupBit = 1
	for _, at := range []int16{macsAt, macsAt + macSize} {
		e.Emit(asm.LoadMem(asm.R0, regScratch, at, asm.Byte), asm.JSet.Imm(asm.R0, groupBit, e.declined))
	}
	if host == nil {
		never := addressRanges(e.Family, neverPeers()).generate(e.builder)
		e.needAddress(e.srcAt(), never, false)
		e.needAddress(e.dstAt(), never, false)
		return
	}
	if host.HidesTags && !e.atTC() {
		e.Emit(asm.LoadMem(asm.R0, asm.RFP, firstArgAt, asm.DWord), asm.JEq.Imm32(asm.R0, 2*macSize+2, e.declined))
	}
	e.Emit(
		asm.Mov.Imm(asm.R1, 0),
		asm.LoadMem(asm.R2, regScratch, macsAt, asm.DWord), asm.HostTo(asm.BE, asm.R2, asm.DWord), asm.RSh.Imm(asm.R2, 64-8*macSize),
		macRanges(host.MACs).generate(e.builder).Call(), asm.JEq.Imm32(asm.R0, 0, e.declined),
	)
	e.needAddress(e.srcAt(), addressRanges(e.Family, host.notPeers()).generate(e.builder), false)
	e.needAddress(e.dstAt(), addressRanges(e.Family, host.own()).generate(e.builder), true)
}

func (e offerer) needAddress(at int16, isMember *bpfasm.Func, want bool) {
	if e.Family == IPv6 {
		for i, half := range []asm.Register{asm.R1, asm.R2} {
			e.Emit(asm.LoadMem(half, regScratch, at+int16(8*i), asm.DWord), asm.HostTo(asm.BE, half, asm.DWord))
		}
	} else {
		e.Emit(asm.Mov.Imm(asm.R1, 0), get(asm.R2, at), asm.HostTo(asm.BE, asm.R2, asm.Word))
	}
	mismatch := asm.JNE
	if want {
		mismatch = asm.JEq
	}
	e.Emit(isMember.Call(), mismatch.Imm32(asm.R0, 0, e.declined))
}

// checkSums also accepts the sum of the pseudo-header alone, which is what a sender on a virtual link leaves for a card to finish.
func (e offerer) checkSums() {
	const pseudo, total, field = asm.R1, asm.R2, asm.R3
	if e.Family == IPv4 {
		e.Emit(asm.Mov.Imm(total, 0))
		e.addWords(total, e.ipAt(), tcpAt)
		e.fold(total)
		e.Emit(asm.JNE.Imm(total, 0xffff, e.declined))
	}
	e.pseudoSum(pseudo, regSize)
	e.Emit(asm.Mov.Reg(total, pseudo))
	e.addWords(total, tcpAt, tcpAt+maxTCPSize)
	e.fold(total)
	e.Emit(asm.LoadMem(field, regScratch, tcpAt+tcpChecksumAt, asm.Half))
	done, offloaded := e.NewLabel(), e.NewLabel()
	e.Emit(asm.JEq.Reg(field, pseudo, offloaded), asm.JEq.Imm(total, 0xffff, done), asm.Ja.Label(e.declined))
	e.Bind(offloaded)
	if e.atTC() { // here the two need different replies, and a SYN that could be either gets none
		e.Emit(asm.JEq.Imm(total, 0xffff, e.declined), set(offloadedAt, 1))
	}
	e.Bind(done)
}

// readOptions keeps its cursor in the scratch, so that each turn of the loop looks alike to the verifier.
func (e offerer) readOptions() {
	const kind, size, cursor, option, turns = asm.R0, asm.R1, asm.R2, asm.R3, asm.R4
	next, done := e.NewLabel(), e.NewLabel()
	e.Emit(set(cursorAt, tcpSize), asm.Mov.Imm(turns, 0))
	e.Bind(next)
	e.Emit(
		asm.Add.Imm(turns, 1), asm.JGT.Imm(turns, maxTCPSize-tcpSize, done),
		get(cursor, cursorAt), asm.JGE.Reg(cursor, regSize, done),
		asm.JGE.Imm(cursor, maxTCPSize, done), // Linux 6.1 learns bounds only from constants
		asm.Mov.Reg(option, regScratch), asm.Add.Reg(option, cursor),
		asm.LoadMem(kind, option, tcpAt, asm.Byte), asm.JEq.Imm(kind, optionEnd, done),
	)
	e.unless(asm.JNE.Imm(kind, optionNOP, ""), func() { e.Emit(asm.Add.Imm(cursor, 1), put(cursorAt, cursor), asm.Ja.Label(next)) })
	e.Emit(
		asm.LoadMem(size, option, tcpAt+1, asm.Byte), asm.JLT.Imm(size, 2, e.declined),
		asm.Add.Reg(cursor, size), asm.JGT.Reg(cursor, regSize, e.declined), put(cursorAt, cursor),
	)
	// Like the kernel, this ignores a known option of the wrong size.
	when := func(isKind, isSize int32, note ...asm.Instruction) {
		e.unless(asm.JNE.Imm(kind, isKind, ""), func() {
			e.Emit(asm.JNE.Imm(size, isSize, next))
			e.Emit(note...)
			e.Emit(asm.Ja.Label(next))
		})
	}
	when(optionSACK, sackSize, set(sackAt, 1))
	when(optionTimestamps, timestampsSize, asm.LoadMem(asm.R0, option, tcpAt+2, asm.Word), put(stampAt, asm.R0), set(hasStampAt, 1))
	when(optionScale, scaleSize, asm.LoadMem(asm.R0, option, tcpAt+2, asm.Byte), asm.Add.Imm(asm.R0, 1), put(clientScaleAt, asm.R0))
	for _, other := range kernelOptions {
		e.Emit(asm.JEq.Imm(kind, int32(other), e.declined))
	}
	e.Emit(asm.Ja.Label(next))
	e.Bind(done)
}

// askListener uses bpf_tcp_gen_syncookie, and not the faster raw helper: the kernel resets the final ACK
// unless the listener itself has lately given a cookie.
func (e offerer) askListener(host *Host) {
	none, done := e.NewLabel(), e.NewLabel()
	e.findSocket(asm.FnSkcLookupTcp, regScratch, e.srcAt(), e.declined)
	e.Emit(asm.Mov.Reg(regSocket, asm.R0))
	e.needListener(regSocket, none)
	e.point(asm.R2, regScratch, e.ipAt())
	e.point(asm.R4, regScratch, tcpAt)
	e.Emit(
		asm.Mov.Reg(asm.R1, regSocket), asm.Mov.Imm(asm.R3, int32(e.headerSize())), asm.Mov.Reg(asm.R5, regSize),
		asm.FnTcpGenSyncookie.Call(), asm.JSLE.Imm(asm.R0, 0, none),
		put(cookieAt, asm.R0), asm.RSh.Imm(asm.R0, 32), put(mssAt, asm.R0),
	)
	if host.Layout == nil {
		e.Emit(set(ownWindowAt, maxWindow), set(hasStampAt, 0))
	} else {
		e.readListener(host, none)
	}
	e.release(regSocket)
	e.Emit(asm.Ja.Label(done))
	e.Bind(none)
	e.release(regSocket)
	e.Emit(asm.Ja.Label(e.declined))
	e.Bind(done)
}

// fitMTU lowers the MSS, which so far is the client's, to what this link can receive.
func (e offerer) fitMTU() {
	e.Emit(asm.StoreImm(asm.RFP, spareAt, 0, asm.Word), asm.Mov.Reg(asm.R1, regContext), asm.Mov.Imm(asm.R2, 0))
	e.point(asm.R3, asm.RFP, spareAt)
	e.Emit(
		asm.Mov.Imm(asm.R4, 0), asm.Mov.Imm(asm.R5, 0), asm.FnCheckMtu.Call(),
		asm.LoadMem(asm.R1, asm.RFP, spareAt, asm.Word), asm.Sub.Imm(asm.R1, int32(e.headerSize()+tcpSize)),
		get(asm.R0, mssAt),
	)
	e.atMost(asm.R0, asm.R1)
	e.Emit(put(mssAt, asm.R0))
}
