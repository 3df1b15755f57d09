package sample

import (
	"os"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// mappable is BPF_F_MMAPABLE.
const mappable = 1 << 10

const (
	rowSize    = int32(unsafe.Sizeof(row{}))
	slotSize   = int32(unsafe.Sizeof(slot{}))
	headerSize = int32(unsafe.Sizeof(header{}))
)

// Offsets in a row, a slot, a header and struct __sk_buff.
const (
	rowID      = int16(unsafe.Offsetof(row{}.id))
	rowRoute   = int16(unsafe.Offsetof(row{}.route))
	rowRule    = int16(unsafe.Offsetof(row{}.rule))
	rowDecider = int16(unsafe.Offsetof(row{}.decider))
	rowBits    = int16(unsafe.Offsetof(row{}.bits))

	slotLease    = int16(unsafe.Offsetof(slot{}.lease))
	slotDue      = int16(unsafe.Offsetof(slot{}.due))
	slotLost     = int16(unsafe.Offsetof(slot{}.lost))
	slotCost     = int16(unsafe.Offsetof(slot{}.cost))
	slotStep     = int16(unsafe.Offsetof(slot{}.step))
	slotVerdicts = int16(unsafe.Offsetof(slot{}.verdicts))
	slotSnapshot = int16(unsafe.Offsetof(slot{}.snapshot))
	slotRoutes   = int16(unsafe.Offsetof(slot{}.routes))
	slotRules    = int16(unsafe.Offsetof(slot{}.rules))

	headerTime     = int16(unsafe.Offsetof(header{}.time))
	headerLabel    = int16(unsafe.Offsetof(header{}.label))
	headerRoute    = int16(unsafe.Offsetof(header{}.route))
	headerLength   = int16(unsafe.Offsetof(header{}.length))
	headerCaptured = int16(unsafe.Offsetof(header{}.captured))
	headerHalvings = int16(unsafe.Offsetof(header{}.halvings))
	headerTagType  = int16(unsafe.Offsetof(header{}.tagType))
	headerTag      = int16(unsafe.Offsetof(header{}.tag))

	skbLength, skbTagPresent, skbTag, skbTagType = 0, 20, 24, 28
)

// The registers that outlast a helper, and the stack: a header in the making, and the slot's number.
const (
	regContext = asm.R6
	regSlot    = asm.R7

	headerAt = -int16(headerSize)
	numberAt = headerAt - 8
)

// roomSizes are the sizes in which room for a packet is reserved, since the verifier wants a constant.
var roomSizes = [...]int32{256, 2000, 9300, MaxSnapshot}

// Generate adds the function of the Service, for a program with those counters and that map of flags.
func Generate(b *bpfasm.Builder, labels []verdict.Label, flagsMap string) *bpfasm.Func {
	const regDecision, regRoute, regNow = asm.R7, asm.R8, asm.R9
	b.AddMap(&ebpf.MapSpec{Name: SlotsMap, Type: ebpf.Array, KeySize: 4, ValueSize: uint32(MaxReaders * slotSize), MaxEntries: 1, Flags: mappable})
	offer := newOffer(b, labels)
	f := b.Global(Service{}.String(), bpfasm.Context, bpfasm.Scalar, bpfasm.Scalar)
	f.Emit(
		asm.Mov.Reg(regContext, asm.R1), asm.Mov.Reg32(regDecision, asm.R2), asm.Mov.Reg32(regRoute, asm.R3),
		asm.FnKtimeGetCoarseNs.Call(), asm.Mov.Reg(regNow, asm.R0),
	)
	for number := range int32(MaxReaders) {
		leased, next := f.NewLabel(), f.NewLabel()
		f.Emit(
			asm.LoadMapValue(asm.R1, 0, uint32(4*Flag+number)).WithReference(flagsMap),
			asm.LoadMem(asm.R0, asm.R1, 0, asm.Byte),
			asm.JEq.Imm(asm.R0, 0, next),
			asm.LoadMapValue(asm.R0, 0, uint32(number*slotSize)).WithReference(SlotsMap),
			asm.LoadMem(asm.R0, asm.R0, slotLease, asm.DWord),
			asm.JGT.Reg(asm.R0, regNow, leased),
			asm.StoreImm(asm.R1, 0, 0, asm.Byte),
			asm.Ja.Label(next),
		)
		f.Bind(leased)
		f.Emit(
			asm.Mov.Reg(asm.R1, regContext), asm.Mov.Reg(asm.R2, regDecision), asm.Mov.Reg(asm.R3, regRoute),
			asm.Mov.Imm(asm.R4, number), asm.Mov.Reg(asm.R5, regNow), offer.Call(),
		)
		f.Bind(next)
	}
	f.Emit(asm.Mov.Imm(asm.R0, 0), asm.Return())
	return f
}

// An offer is the function that offers a packet to one slot. It gets the Service's arguments, the slot's number and the time.
type offer struct {
	*bpfasm.Func
	object *bpfasm.Builder
	done   string
}

func newOffer(b *bpfasm.Builder, labels []verdict.Label) *bpfasm.Func {
	const regNow = asm.R8
	o := offer{Func: b.Global("offer", bpfasm.Context, bpfasm.Scalar, bpfasm.Scalar, bpfasm.Scalar, bpfasm.Scalar), object: b}
	o.done = o.NewLabel()
	o.Emit(
		asm.Mov.Reg(regContext, asm.R1),
		asm.Mov.Reg(regNow, asm.R5),
		asm.JGE.Imm(asm.R4, MaxReaders, o.done),
		asm.StoreMem(asm.RFP, numberAt, asm.R4, asm.Word),
		asm.Mul.Imm(asm.R4, slotSize),
		asm.LoadMapValue(regSlot, 0, 0).WithReference(SlotsMap),
		asm.Add.Reg(regSlot, asm.R4),
	)
	o.choose(labels)
	o.countSeen()
	o.thin(regNow)
	o.describe()
	o.deliver()
	o.Bind(o.done)
	o.Emit(asm.Mov.Imm(asm.R0, 0), asm.Return())
	return o.Func
}

// choose goes on if the slot wants the decision in R2, on the route of the counter in R3.
func (o offer) choose(labels []verdict.Label) {
	rows := make([]row, len(labels))
	for i, label := range labels {
		rows[i] = newRow(label)
	}
	table := o.object.AddTable(unsafe.Slice((*byte)(unsafe.Pointer(&rows[0])), len(rows)*int(rowSize)))
	pointAtRow := func(dst, counter asm.Register) {
		o.Emit(asm.JGE.Imm(counter, int32(len(rows)), o.done), asm.Mul.Imm(counter, rowSize), table.Address(dst), asm.Add.Reg(dst, counter))
	}
	const regRule, regRoute = asm.R4, asm.R5
	decides, routed := o.NewLabel(), o.NewLabel()
	o.Emit(
		asm.LoadMem(asm.R1, regSlot, slotVerdicts, asm.Word),
		asm.Mov.Reg(asm.R0, asm.R2),
		asm.RSh.Imm(asm.R2, verdict.CounterShift),
		asm.And.Imm(asm.R0, 1<<verdict.CounterShift-1),
		asm.JNE.Imm(asm.R0, 0, decides),
		asm.RSh.Imm(asm.R1, goesOnShift),
	)
	o.Bind(decides)
	pointAtRow(regRule, asm.R2)
	o.Emit(
		asm.LoadMem(asm.R0, regRule, rowBits, asm.Word),
		asm.And.Reg(asm.R1, asm.R0),
		asm.JEq.Imm(asm.R1, 0, o.done),
		asm.Mov.Reg(regRoute, regRule),
		asm.And.Imm(asm.R0, sharedBit),
		asm.JEq.Imm(asm.R0, 0, routed),
	)
	pointAtRow(regRoute, asm.R3)
	o.Bind(routed)
	o.Emit(
		asm.LoadMem(asm.R0, regRule, rowID, asm.DWord), asm.StoreMem(asm.RFP, headerAt+headerLabel, asm.R0, asm.DWord),
		asm.LoadMem(asm.R0, regRoute, rowID, asm.DWord), asm.StoreMem(asm.RFP, headerAt+headerRoute, asm.R0, asm.DWord),
		asm.LoadMem(asm.R1, regRoute, rowRoute, asm.Word),
	)
	o.needListed(slotRoutes, asm.R1)
	o.Emit(asm.LoadMem(asm.R1, regRule, rowRule, asm.Word), asm.LoadMem(asm.R2, regRule, rowDecider, asm.Word))
	o.needListed(slotRules, asm.R1, asm.R2)
}

// needListed goes on if a list of the slot is empty, or has one of the names.
func (o offer) needListed(list int16, names ...asm.Register) {
	listed := o.NewLabel()
	for i := range int16(MaxNames) {
		if o.Emit(asm.LoadMem(asm.R0, regSlot, list+4*i, asm.Word)); i == 0 {
			o.Emit(asm.JEq.Imm(asm.R0, 0, listed))
		}
		for _, name := range names {
			o.Emit(asm.JEq.Reg(asm.R0, name, listed))
		}
	}
	o.Emit(asm.Ja.Label(o.done))
	o.Bind(listed)
}

// lookUp finds the slot's entry in a map.
func (o offer) lookUp(spec *ebpf.MapSpec) {
	spec.KeySize, spec.MaxEntries = 4, MaxReaders
	o.Emit(
		o.object.AddMap(spec), asm.Mov.Reg(asm.R2, asm.RFP), asm.Add.Imm(asm.R2, int32(numberAt)),
		asm.FnMapLookupElem.Call(), asm.JEq.Imm(asm.R0, 0, o.done),
	)
}

// countSeen counts per CPU, so that a packet that is not taken writes to nothing that is shared.
func (o offer) countSeen() {
	o.lookUp(&ebpf.MapSpec{Name: SeenMap, Type: ebpf.PerCPUArray, ValueSize: 8})
	o.Emit(asm.LoadMem(asm.R1, asm.R0, 0, asm.DWord), asm.Add.Imm(asm.R1, 1), asm.StoreMem(asm.R0, 0, asm.R1, asm.DWord))
}

// thin goes on if the rate limit takes the packet.
func (o offer) thin(now asm.Register) {
	const regHalvings = asm.R9
	inDebt, taken := o.NewLabel(), o.NewLabel()
	o.Emit(
		asm.Mov.Imm(regHalvings, 0),
		asm.LoadMem(asm.R1, regSlot, slotDue, asm.DWord),
		asm.JGE.Reg(asm.R1, now, inDebt),
		asm.StoreMem(regSlot, slotDue, now, asm.DWord),
		asm.Ja.Label(taken),
	)
	o.Bind(inDebt)
	o.Emit(
		asm.Sub.Reg(asm.R1, now),
		asm.JLE.Imm(asm.R1, int32(freeDebt), taken),
		asm.Sub.Imm(asm.R1, int32(freeDebt)),
		asm.LoadMem(asm.R2, regSlot, slotStep, asm.DWord),
		asm.Div.Reg(asm.R1, asm.R2),
		asm.JGT.Imm(asm.R1, maxHalvings, o.done),
		asm.Mov.Reg(regHalvings, asm.R1),
		asm.FnGetPrandomU32.Call(),
		asm.Mov.Imm(asm.R1, 1),
		asm.LSh.Reg(asm.R1, regHalvings),
		asm.Sub.Imm(asm.R1, 1),
		asm.And.Reg(asm.R0, asm.R1),
		asm.JNE.Imm(asm.R0, 0, o.done),
	)
	o.Bind(taken)
	o.Emit(
		asm.StoreMem(asm.RFP, headerAt+headerHalvings, regHalvings, asm.Word),
		asm.LoadMem(asm.R1, regSlot, slotCost, asm.DWord),
		asm.AddAtomic.Mem(regSlot, asm.R1, asm.DWord, slotDue),
	)
}

// regCaptured is the number of bytes to copy, from describe on.
const regCaptured = asm.R8

// describe completes the header.
func (o offer) describe() {
	o.Emit(
		asm.FnKtimeGetNs.Call(), asm.StoreMem(asm.RFP, headerAt+headerTime, asm.R0, asm.DWord),
		asm.StoreImm(asm.RFP, headerAt+headerTagType, 0, asm.Word),
	)
	if o.object.Hook == bpfasm.TC {
		untagged := o.NewLabel()
		o.Emit(
			asm.LoadMem(asm.R0, regContext, skbTagPresent, asm.Word), asm.JEq.Imm(asm.R0, 0, untagged),
			asm.LoadMem(asm.R0, regContext, skbTagType, asm.Word), asm.StoreMem(asm.RFP, headerAt+headerTagType, asm.R0, asm.Half),
			asm.LoadMem(asm.R0, regContext, skbTag, asm.Word), asm.HostTo(asm.BE, asm.R0, asm.Half),
			asm.StoreMem(asm.RFP, headerAt+headerTag, asm.R0, asm.Half),
		)
		o.Bind(untagged)
		o.Emit(asm.LoadMem(asm.R0, regContext, skbLength, asm.Word))
	} else {
		o.Emit(asm.Mov.Reg(asm.R1, regContext), asm.FnXdpGetBuffLen.Call())
	}
	cut := o.NewLabel()
	o.Emit(
		asm.StoreMem(asm.RFP, headerAt+headerLength, asm.R0, asm.Word),
		asm.LoadMem(regCaptured, regSlot, slotSnapshot, asm.Word),
		asm.JLE.Reg(regCaptured, asm.R0, cut),
		asm.Mov.Reg(regCaptured, asm.R0),
	)
	o.Bind(cut)
	o.Emit(asm.StoreMem(asm.RFP, headerAt+headerCaptured, regCaptured, asm.Word))
}

// deliver copies the header and the packet to the slot's ring.
func (o offer) deliver() {
	const regRoom = asm.R9
	discard, lost := o.NewLabel(), o.NewLabel()
	o.lookUp(&ebpf.MapSpec{Name: RingsMap, Type: ebpf.ArrayOfMaps, ValueSize: 4, InnerMap: ringSpec(os.Getpagesize())})
	o.Emit(asm.Mov.Reg(asm.R1, asm.R0), asm.JLT.Imm(regCaptured, 1, lost))
	for _, size := range roomSizes {
		larger := o.NewLabel()
		o.Emit(
			asm.JGT.Imm(regCaptured, size, larger),
			asm.Mov.Imm(asm.R2, headerSize+size), asm.Mov.Imm(asm.R3, 0), asm.FnRingbufReserve.Call(),
			asm.JEq.Imm(asm.R0, 0, lost),
			asm.Mov.Reg(regRoom, asm.R0),
		)
		for at := int16(0); at < int16(headerSize); at += 8 {
			o.Emit(asm.LoadMem(asm.R0, asm.RFP, headerAt+at, asm.DWord), asm.StoreMem(regRoom, at, asm.R0, asm.DWord))
		}
		o.Emit(
			asm.Mov.Reg(asm.R1, regContext), asm.Mov.Imm(asm.R2, 0), asm.Mov.Reg(asm.R3, regRoom), asm.Add.Imm(asm.R3, headerSize),
			asm.Mov.Reg(asm.R4, regCaptured), asm.FnXdpLoadBytes.Call(),
			asm.JNE.Imm32(asm.R0, 0, discard),
			asm.Mov.Reg(asm.R1, regRoom), asm.Mov.Imm(asm.R2, 0), asm.FnRingbufSubmit.Call(),
			asm.Ja.Label(o.done),
		)
		o.Bind(larger)
	}
	o.Emit(asm.Ja.Label(lost))
	o.Bind(discard)
	o.Emit(asm.Mov.Reg(asm.R1, regRoom), asm.Mov.Imm(asm.R2, 0), asm.FnRingbufDiscard.Call())
	o.Bind(lost)
	o.Emit(asm.Mov.Imm(asm.R1, 1), asm.AddAtomic.Mem(regSlot, asm.R1, asm.DWord, slotLost))
}

func ringSpec(size int) *ebpf.MapSpec {
	return &ebpf.MapSpec{Name: "baleen_ring", Type: ebpf.RingBuf, MaxEntries: uint32(size)}
}
