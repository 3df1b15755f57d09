package known

import (
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/service"
)

// echoes holds the values that were sent and may come back. A hash picks one slot, which the newest value takes: 32 more bits
// of the hash, above the Tick at which the wait ends. A server answers forged requests too, so a flood churns this table.
type echoes struct{ key, words []uint64 }

const (
	echoBits = 19
	// echoTicks is about ten seconds.
	echoTicks = 76
)

func echoesOf(state *service.State) echoes {
	return echoes{state.Words(KeyMap), state.Words(EchoesMap)}
}

// locate returns the slot, and the fingerprint in its place.
func (t echoes) locate(peer Peer, rule, value uint32) (*uint64, uint64) {
	hash := key(t.key).hash(peer, rule, value)
	return &t.words[hash>>(64-echoBits)], hash << echoBits >> 32 << 32
}

const regSlot, regFingerprint = asm.R6, asm.R7

func (e emitter) locateEcho() {
	e.hash(regFingerprint)
	e.Emit(
		asm.Mov.Reg(asm.R0, regFingerprint), asm.RSh.Imm(asm.R0, 64-echoBits), asm.LSh.Imm(asm.R0, 3), EchoesMap.Address(regSlot, 0), asm.Add.Reg(regSlot, asm.R0),
		asm.LSh.Imm(regFingerprint, echoBits), asm.RSh.Imm(regFingerprint, 32), asm.LSh.Imm(regFingerprint, 32),
	)
}

func (t echoes) expect(peer Peer, rule, value uint32, now Tick) {
	slot, fingerprint := t.locate(peer, rule, value)
	*slot = fingerprint | uint64(now+echoTicks)
}

func (e emitter) expect() {
	e.locateEcho()
	e.readTick(asm.R1)
	e.Emit(asm.Add.Imm32(asm.R1, echoTicks), asm.Or.Reg(asm.R1, regFingerprint), asm.StoreMem(regSlot, 0, asm.R1, asm.DWord))
}

func (t echoes) awaits(peer Peer, rule, value uint32, now Tick) bool {
	slot, fingerprint := t.locate(peer, rule, value)
	until := *slot ^ fingerprint
	return until>>32 == 0 && Tick(until) > now
}

func (e emitter) echoed() {
	const until = regFingerprint
	e.locateEcho()
	e.Emit(
		asm.LoadMem(asm.R0, regSlot, 0, asm.DWord), asm.Xor.Reg(until, asm.R0),
		asm.Mov.Reg(asm.R0, until), asm.RSh.Imm(asm.R0, 32), asm.JNE.Imm(asm.R0, 0, e.No),
	)
	e.readTick(asm.R1)
	e.Emit(asm.JGT.Reg(until, asm.R1, e.Yes()))
}
