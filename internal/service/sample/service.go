package sample

import (
	"os"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/service"
	"github.com/baleen-xdp/baleen/internal/service/sample/bytecode"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// The maps, each with a value or an entry for every slot. A change to slot, header or the IDs of names needs a new version.
var (
	SlotsMap = &service.Map{
		Spec:     service.Array("baleen_slots", int(MaxReaders*slotSize/8)),
		Lifetime: service.PerNamespace, Pin: "sample-slots", Version: 1,
	}
	RingsMap = &service.Map{
		Spec: ebpf.MapSpec{
			Name: "baleen_rings", Type: ebpf.ArrayOfMaps, KeySize: 4, ValueSize: 4, MaxEntries: MaxReaders, InnerMap: ringSpec(os.Getpagesize()),
		},
		Lifetime: service.PerNamespace, Pin: "sample-rings", Version: 1,
	}
	SeenMap = &service.Map{
		Spec:     ebpf.MapSpec{Name: "baleen_seen", Type: ebpf.PerCPUArray, KeySize: 4, ValueSize: 8, MaxEntries: MaxReaders},
		Lifetime: service.PerNamespace, Pin: "sample-seen", Version: 1,
	}
)

// The maps for tests, to which a reader brings the memory. A change to package bytecode's layouts or operations needs a new version.
var (
	TestsMap = &service.Map{
		Spec: ebpf.MapSpec{
			Name: "baleen_tests", Type: ebpf.ArrayOfMaps, KeySize: 4, ValueSize: 4, MaxEntries: MaxReaders, InnerMap: bytecode.ProgramSpec(),
		},
		Lifetime: service.PerNamespace, Pin: "sample-tests", Version: 1,
	}
	ScratchMap = &service.Map{
		Spec: ebpf.MapSpec{
			Name: "baleen_pads", Type: ebpf.ArrayOfMaps, KeySize: 4, ValueSize: 4, MaxEntries: MaxReaders, InnerMap: bytecode.ScratchSpec(),
		},
		Lifetime: service.PerNamespace, Pin: "sample-scratch", Version: 1,
	}
)

// Service offers a packet to the readers, and is called behind Flag. Its first argument is a verdict.Decision, which has
// no action if the rule lets the packet go on. If the rule is shared, the second is any counter of the packet's route.
type Service struct{}

func (Service) String() string { return "sample" }

// Effects implements service.Service.
func (Service) Effects() ir.Effects { return ir.Reports }

// Maps implements service.Service.
func (Service) Maps() []*service.Map {
	return []*service.Map{SlotsMap, RingsMap, SeenMap, TestsMap, ScratchMap, service.FlagsMap}
}

// Model does nothing, for only attached filters have readers.
func (Service) Model(*service.State, []uint32, []byte) uint32 { return 0 }

const (
	rowSize    = int32(unsafe.Sizeof(row{}))
	slotSize   = int32(unsafe.Sizeof(slot{}))
	headerSize = int32(unsafe.Sizeof(header{}))
)

// The fields of a row and of a slot, and those of the header on the stack.
var (
	anyRow    row
	anySlot   slot
	anyHeader header

	rowID      = bpfasm.FieldOf(&anyRow, &anyRow.id)
	rowRoute   = bpfasm.FieldOf(&anyRow, &anyRow.route)
	rowRule    = bpfasm.FieldOf(&anyRow, &anyRow.rule)
	rowDecider = bpfasm.FieldOf(&anyRow, &anyRow.decider)
	rowBits    = bpfasm.FieldOf(&anyRow, &anyRow.bits)

	slotLease    = bpfasm.FieldOf(&anySlot, &anySlot.lease)
	slotDue      = bpfasm.FieldOf(&anySlot, &anySlot.due)
	slotLost     = bpfasm.FieldOf(&anySlot, &anySlot.lost)
	slotCost     = bpfasm.FieldOf(&anySlot, &anySlot.cost)
	slotStep     = bpfasm.FieldOf(&anySlot, &anySlot.step)
	slotVerdicts = bpfasm.FieldOf(&anySlot, &anySlot.verdicts)
	slotSnapshot = bpfasm.FieldOf(&anySlot, &anySlot.snapshot)
	slotRoutes   = bpfasm.FieldOf(&anySlot, &anySlot.routes[0])
	slotRules    = bpfasm.FieldOf(&anySlot, &anySlot.rules[0])

	headerTime     = bpfasm.FieldOf(&anyHeader, &anyHeader.time).Plus(headerAt)
	headerLabel    = bpfasm.FieldOf(&anyHeader, &anyHeader.label).Plus(headerAt)
	headerRoute    = bpfasm.FieldOf(&anyHeader, &anyHeader.route).Plus(headerAt)
	headerLength   = bpfasm.FieldOf(&anyHeader, &anyHeader.length).Plus(headerAt)
	headerCaptured = bpfasm.FieldOf(&anyHeader, &anyHeader.captured).Plus(headerAt)
	headerHalvings = bpfasm.FieldOf(&anyHeader, &anyHeader.halvings).Plus(headerAt)
	headerTagType  = bpfasm.FieldOf(&anyHeader, &anyHeader.tagType).Plus(headerAt)
	headerTag      = bpfasm.FieldOf(&anyHeader, &anyHeader.tag).Plus(headerAt)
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

// Generate implements service.Service. It also turns off the slot of a reader whose lease has run out.
func (s Service) Generate(t *service.Target) *bpfasm.Func {
	const regDecision, regRoute, regNow = asm.R7, asm.R8, asm.R9
	offer := generateOffer(t)
	e := t.Begin(s.String(), 2)
	e.Emit(
		asm.Mov.Reg(regContext, asm.R1), asm.Mov.Reg32(regDecision, asm.R2), asm.Mov.Reg32(regRoute, asm.R3),
		asm.FnKtimeGetCoarseNs.Call(), asm.Mov.Reg(regNow, asm.R0),
	)
	for number := range int32(MaxReaders) {
		next := e.NewLabel()
		e.Emit(
			service.FlagsMap.Address(asm.R1, 4*Flag+number),
			asm.LoadMem(asm.R0, asm.R1, 0, asm.Byte),
			asm.JEq.Imm(asm.R0, 0, next),
			SlotsMap.Address(asm.R0, number*slotSize),
			slotLease.Load(asm.R0, asm.R0),
		)
		e.Unless(asm.JGT.Reg(asm.R0, regNow, ""), func() { e.Emit(asm.StoreImm(asm.R1, 0, 0, asm.Byte), asm.Ja.Label(next)) })
		e.Emit(
			asm.Mov.Reg(asm.R1, regContext), asm.Mov.Reg(asm.R2, regDecision), asm.Mov.Reg(asm.R3, regRoute),
			asm.Mov.Imm(asm.R4, number), asm.Mov.Reg(asm.R5, regNow), offer.Call(),
		)
		e.Bind(next)
	}
	return e.Finish()
}

// An offerer writes the function that offers a packet to one slot. That gets the Service's arguments, the slot's number
// and the time. Each step jumps to No if the slot does not get the packet.
type offerer struct{ *bpfasm.Emitter }

func generateOffer(t *service.Target) *bpfasm.Func {
	const regNow = asm.R8
	o := offerer{t.Begin("offer", 4)}
	o.Emit(
		asm.Mov.Reg(regContext, asm.R1),
		asm.Mov.Reg(regNow, asm.R5),
		asm.JGE.Imm(asm.R4, MaxReaders, o.No),
		asm.StoreMem(asm.RFP, numberAt, asm.R4, asm.Word),
		asm.Mul.Imm(asm.R4, slotSize),
		SlotsMap.Address(regSlot, 0),
		asm.Add.Reg(regSlot, asm.R4),
	)
	o.choose(t.Labels)
	o.test()
	o.countSeen()
	o.thin(regNow)
	o.describe()
	o.deliver()
	return o.Finish()
}

// choose goes on if the slot wants the decision in R2, on the route of the counter in R3.
func (o offerer) choose(labels []verdict.Label) {
	rows := make([]row, len(labels))
	for i, label := range labels {
		if label.Verdict != "" { // added rules leave gaps
			rows[i] = newRow(label)
		}
	}
	table := o.Builder.AddTable(bpfasm.BytesOf(rows))
	pointAtRow := func(dst, counter asm.Register) {
		o.Emit(asm.JGE.Imm(counter, int32(len(rows)), o.No), asm.Mul.Imm(counter, rowSize), table.Address(dst), asm.Add.Reg(dst, counter))
	}
	const regRule, regRoute = asm.R4, asm.R5
	o.Emit(
		slotVerdicts.Load(asm.R1, regSlot),
		asm.Mov.Reg(asm.R0, asm.R2),
		asm.RSh.Imm(asm.R2, verdict.CounterShift),
		asm.And.Imm(asm.R0, 1<<verdict.CounterShift-1),
	)
	o.Unless(asm.JNE.Imm(asm.R0, 0, ""), func() { o.Emit(asm.RSh.Imm(asm.R1, goesOnShift)) })
	pointAtRow(regRule, asm.R2)
	o.Emit(
		rowBits.Load(asm.R0, regRule),
		asm.And.Reg(asm.R1, asm.R0),
		asm.JEq.Imm(asm.R1, 0, o.No),
		asm.Mov.Reg(regRoute, regRule),
		asm.And.Imm(asm.R0, sharedBit),
	)
	o.Unless(asm.JEq.Imm(asm.R0, 0, ""), func() { pointAtRow(regRoute, asm.R3) })
	o.Emit(
		rowID.Load(asm.R0, regRule), headerLabel.Store(asm.RFP, asm.R0),
		rowID.Load(asm.R0, regRoute), headerRoute.Store(asm.RFP, asm.R0),
		rowRoute.Load(asm.R1, regRoute),
	)
	o.needListed(slotRoutes, asm.R1)
	o.Emit(rowRule.Load(asm.R1, regRule), rowDecider.Load(asm.R2, regRule))
	o.needListed(slotRules, asm.R1, asm.R2)
}

// needListed goes on if a list of the slot is empty, or has one of the names.
func (o offerer) needListed(list bpfasm.Field, names ...asm.Register) {
	listed := o.NewLabel()
	for i := range int16(MaxNames) {
		o.Emit(list.Plus(4*i).Load(asm.R0, regSlot))
		if i == 0 {
			o.Emit(asm.JEq.Imm(asm.R0, 0, listed))
		}
		for _, name := range names {
			o.Emit(asm.JEq.Reg(asm.R0, name, listed))
		}
	}
	o.Emit(asm.Ja.Label(o.No))
	o.Bind(listed)
}

// test goes on if the packet may match the reader's expression, or there is none.
func (o offerer) test() {
	o.Emit(slotVerdicts.Load(asm.R0, regSlot), asm.And.Imm(asm.R0, testedBit))
	o.Unless(asm.JEq.Imm(asm.R0, 0, ""), func() {
		maps := bytecode.Maps{Programs: TestsMap.Name(), Scratch: ScratchMap.Name()}
		bytecode.NeedMatch(o.Emitter, maps, regContext, bpfasm.Field{At: numberAt, Size: asm.Word})
	})
}

// countSeen counts per CPU, so that a packet that is not taken writes to nothing that is shared.
func (o offerer) countSeen() {
	o.Lookup(SeenMap.Name(), numberAt, o.No)
	o.Emit(asm.LoadMem(asm.R1, asm.R0, 0, asm.DWord), asm.Add.Imm(asm.R1, 1), asm.StoreMem(asm.R0, 0, asm.R1, asm.DWord))
}

// thin goes on if the rate limit takes the packet.
func (o offerer) thin(now asm.Register) {
	const regHalvings = asm.R9
	behind, taken := o.NewLabel(), o.NewLabel()
	o.Emit(
		asm.Mov.Imm(regHalvings, 0),
		slotDue.Load(asm.R1, regSlot),
		asm.JGE.Reg(asm.R1, now, behind),
		slotDue.Store(regSlot, now),
		asm.Ja.Label(taken),
	)
	o.Bind(behind)
	o.Emit(
		asm.Sub.Reg(asm.R1, now),
		asm.JLE.Imm(asm.R1, int32(burstTime), taken),
		asm.Sub.Imm(asm.R1, int32(burstTime)),
		slotStep.Load(asm.R2, regSlot),
		asm.Div.Reg(asm.R1, asm.R2),
		asm.JGT.Imm(asm.R1, maxHalvings, o.No),
		asm.Mov.Reg(regHalvings, asm.R1),
		asm.FnGetPrandomU32.Call(),
		asm.Mov.Imm(asm.R1, 1),
		asm.LSh.Reg(asm.R1, regHalvings),
		asm.Sub.Imm(asm.R1, 1),
		asm.And.Reg(asm.R0, asm.R1),
		asm.JNE.Imm(asm.R0, 0, o.No),
	)
	o.Bind(taken)
	o.Emit(
		headerHalvings.Store(asm.RFP, regHalvings),
		slotCost.Load(asm.R1, regSlot),
		slotDue.Atomic(asm.AddAtomic, regSlot, asm.R1),
	)
}

// regCaptured is the number of bytes to copy, from describe on.
const regCaptured = asm.R8

// describe completes the header.
func (o offerer) describe() {
	o.Emit(
		asm.FnKtimeGetNs.Call(), headerTime.Store(asm.RFP, asm.R0),
		asm.StoreImm(asm.RFP, headerTagType.At, 0, asm.Word), // and the tag
	)
	if o.AtTC() {
		o.Emit(bpfasm.SKBTagPresent.Load(asm.R0, regContext))
		o.Unless(asm.JEq.Imm(asm.R0, 0, ""), func() {
			o.Emit(bpfasm.SKBTagType.Load(asm.R0, regContext), headerTagType.Store(asm.RFP, asm.R0), bpfasm.SKBTag.Load(asm.R0, regContext))
			o.StoreBigEndian(headerTag, asm.RFP, asm.R0)
		})
	}
	o.PacketLength(regContext)
	o.Emit(headerLength.Store(asm.RFP, asm.R0), slotSnapshot.Load(regCaptured, regSlot))
	o.AtMost(regCaptured, asm.R0)
	o.Emit(headerCaptured.Store(asm.RFP, regCaptured))
}

// deliver copies the header and the packet to the slot's ring.
func (o offerer) deliver() {
	const regRoom = asm.R9
	discard, lost := o.NewLabel(), o.NewLabel()
	o.Lookup(RingsMap.Name(), numberAt, o.No)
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
			asm.Ja.Label(o.No),
		)
		o.Bind(larger)
	}
	o.Emit(asm.Ja.Label(lost))
	o.Bind(discard)
	o.Emit(asm.Mov.Reg(asm.R1, regRoom), asm.Mov.Imm(asm.R2, 0), asm.FnRingbufDiscard.Call())
	o.Bind(lost)
	o.Emit(asm.Mov.Imm(asm.R1, 1), slotLost.Atomic(asm.AddAtomic, regSlot, asm.R1))
}

func ringSpec(size int) *ebpf.MapSpec {
	return &ebpf.MapSpec{Name: "baleen_ring", Type: ebpf.RingBuf, MaxEntries: uint32(size)}
}
