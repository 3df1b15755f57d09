package challenge

import (
	"encoding/binary"
	"slices"

	"github.com/cilium/ebpf/asm"
	"github.com/dchest/siphash"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/service"
	"github.com/baleen-xdp/baleen/internal/service/reply"
)

// A cookie is 31 bits of SipHash-2-4 of a flow, a Kind and an epoch, above the lowest bit of that epoch. It holds in its own
// epoch and in the next. Each epoch takes the next of a ring of random keys, so the secret rotates with no process running.
const (
	epochShift = 34 // of nanoseconds: 17 s
	ringBits   = 8
	ringKeys   = 1 << ringBits
	// A salt is the Kind above the epoch.
	kindShift = 24
	epochMask = 1<<kindShift - 1
)

// A flow is the addresses and ports of a packet, with the state of a model.
type flow struct {
	*service.State
	addresses []byte // nil if the frame is too short for them
	ports     uint32
}

// An emitter writes a function whose first arguments are those of a flow. It keeps them on the stack.
type emitter struct {
	*bpfasm.Emitter
	target                  *service.Target
	family                  reply.Family
	context, network, ports bpfasm.Field
}

func newEmitter(t *service.Target, family reply.Family, name string, args int) emitter {
	e := t.Begin(name, args)
	return emitter{e, t, family, e.Keep(asm.R1), e.Keep(asm.R2), e.Keep(asm.R3)}
}

// copyAddresses takes the context in R1 and the offset of the IP header in R2, and returns their place on the stack.
func copyAddresses(e *bpfasm.Emitter, family reply.Family) int16 {
	size := 2 * family.AddressSize()
	at := e.Reserve(size)
	e.Emit(asm.Add.Imm32(asm.R2, int32(family.HeaderSize()-size)))
	e.CopyToStack(at, asm.R2, int32(size), e.No)
	return at
}

// hash takes the key from the salt's low bits. Its other bits end the message.
func (f flow) hash(salt uint32) uint64 {
	if f.addresses == nil {
		return 0
	}
	key, rest := f.Words(KeysMap)[salt%ringKeys*2:], binary.LittleEndian.AppendUint64(nil, uint64(salt>>ringBits)<<32|uint64(f.ports))
	return siphash.Hash(key[0], key[1], slices.Concat(f.addresses, rest[:7]))
}

// hashFunction is (context, network, ports, salt), and returns all 64 bits.
func hashFunction(t *service.Target, family reply.Family) *bpfasm.Func {
	type shared struct{ reply.Family }
	return t.SharedFunction(shared{family}, func() *bpfasm.Func {
		e, size := sipHasher{t.Begin("flow_hash", 3)}, 2*family.AddressSize()
		last := e.Slot()
		e.Emit(
			asm.Mov.Reg32(asm.R0, asm.R4), asm.RSh.Imm(asm.R0, ringBits), asm.Or.Imm(asm.R0, int32(size+7)<<24), // the length ends the last word
			asm.LSh.Imm(asm.R0, 32), asm.Mov.Reg32(asm.R3, asm.R3), asm.Or.Reg(asm.R0, asm.R3), last.Store(asm.RFP, asm.R0),
			asm.And.Imm(asm.R4, ringKeys-1), asm.LSh.Imm(asm.R4, 4), KeysMap.Address(asm.R0, 0), asm.Add.Reg(asm.R4, asm.R0),
		)
		e.begin(asm.R4)
		addresses := copyAddresses(e.Emitter, family)
		for at := addresses; at < addresses+size; at += 8 {
			e.Emit(asm.LoadMem(asm.R1, asm.RFP, at, asm.DWord), asm.HostTo(asm.LE, asm.R1, asm.DWord))
			e.add(asm.R1)
		}
		e.Emit(last.Load(asm.R1, asm.RFP))
		e.add(asm.R1)
		e.end()
		e.Emit(asm.Return())
		return e.Finish()
	})
}

func (f flow) cookie(kind Kind, epoch uint32) uint32 {
	return uint32(f.hash(uint32(kind)<<kindShift|epoch&epochMask))&^1 | epoch&1
}

// cookie leaves it in R0. It takes the arguments of hashFunction, with the Kind in place of the salt, and the epoch in a register
// that calls preserve.
func cookie(t *service.Target, e *bpfasm.Emitter, family reply.Family, epoch asm.Register) {
	e.Emit(
		asm.And.Imm(epoch, epochMask), asm.LSh.Imm32(asm.R4, kindShift), asm.Or.Reg(asm.R4, epoch), hashFunction(t, family).Call(),
		asm.And.Imm(epoch, 1), asm.And.Imm32(asm.R0, ^1), asm.Or.Reg32(asm.R0, epoch),
	)
}

func readEpoch(t *service.Target, e *bpfasm.Emitter, dst asm.Register) {
	t.ReadCoarseClock(e, dst)
	e.Emit(asm.RSh.Imm(dst, epochShift))
}

func (f flow) verify(kind Kind, given uint32) bool {
	epoch := uint32(f.Now >> epochShift)
	return given == f.cookie(kind, epoch-(epoch^given)&1)
}

// The registers of needCookie.
const regKind, regGiven = asm.R6, asm.R7

func (e emitter) needCookie() {
	const epoch = asm.R8
	readEpoch(e.target, e.Emitter, epoch)
	e.Emit(asm.Mov.Reg(asm.R0, epoch), asm.Xor.Reg(asm.R0, regGiven), asm.And.Imm(asm.R0, 1), asm.Sub.Reg32(epoch, asm.R0), asm.Mov.Reg(asm.R4, regKind))
	e.Emit(e.context.Load(asm.R1, asm.RFP), e.network.Load(asm.R2, asm.RFP), e.ports.Load(asm.R3, asm.RFP))
	cookie(e.target, e.Emitter, e.family, epoch)
	e.Emit(asm.JNE.Reg32(asm.R0, regGiven, e.No))
}

func (e emitter) verifyAnyKind() {
	e.Emit(asm.Mov.Reg32(regKind, asm.R4), asm.Mov.Reg32(regGiven, asm.R5))
	e.needCookie()
	e.Return(1)
}
