package watch

import (
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/service"
	"github.com/baleen-xdp/baleen/internal/service/ahead"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// The maps. A change to Pace or to header needs a new version.
var (
	PaceMap = &service.Map{Spec: service.Array("baleen_pace", 2), Lifetime: service.PerNamespace, Pin: "guard-pace", Version: 1}
	// RingMap holds more than the most that can be taken between two ticks.
	RingMap  = &service.Map{Spec: ebpf.MapSpec{Name: "baleen_watched", Type: ebpf.RingBuf, MaxEntries: 8 << 20}, Lifetime: service.PerNamespace, Pin: "guard-ring", Version: 1}
	phaseMap = &service.Map{Spec: ebpf.MapSpec{Name: "baleen_phase", Type: ebpf.PerCPUArray, KeySize: 4, ValueSize: 8, MaxEntries: 1}}
)

// A header comes before the bytes of a packet in the ring. At TC, those lack their outer tag.
type header struct {
	time                            uint64
	length, captured, weight, route uint32
}

const headerSize = int32(unsafe.Sizeof(header{}))

var (
	anyHeader header
	anyPace   Pace

	paceInterval = bpfasm.FieldOf(&anyPace, &anyPace.interval)
	paceTaken    = bpfasm.FieldOf(&anyPace, &anyPace.taken)
)

// Counters says of each counter of a policy whether its packets are watched, and on which route.
type Counters struct{ rows []uint32 }

// NewCounters takes a test of a counter's index.
func NewCounters(labels []verdict.Label, watched func(counter int) bool) *Counters {
	c := &Counters{make([]uint32, len(labels))}
	for i, label := range labels {
		if watched(i) {
			c.rows[i] = uint32(RouteIDOf(label.Route)) | 1
		}
	}
	return c
}

// CountersOf returns nil if a function watches nothing.
func CountersOf(f *ir.Func) *Counters {
	for _, s := range f.Services {
		if s, is := s.(Service); is {
			return s.Counters
		}
	}
	return nil
}

// Watches reports whether the packets that a counter decides are sampled.
func (c *Counters) Watches(counter int) (_ RouteID, watched bool) {
	return RouteID(c.rows[counter] &^ 1), c.rows[counter] != 0
}

// Service offers the guard a packet, and takes its verdict.Decision.
type Service struct{ Counters *Counters }

func (Service) String() string { return "watch" }

// Effects implements service.Service.
func (Service) Effects() ir.Effects { return ir.Reports }

// Maps implements service.Service.
func (Service) Maps() []*service.Map {
	return []*service.Map{PaceMap, RingMap, phaseMap, service.AheadFlagMap, ahead.HandoffMap}
}

// Model does nothing. In user space, a Sampler does the job.
func (Service) Model(*service.State, []uint32, []byte) uint32 { return 0 }

// Generate implements service.Service. The first function saves as few registers as it can, since every packet meets it.
func (s Service) Generate(t *service.Target) *bpfasm.Func {
	deliver := s.deliver(t)
	e := t.Begin(s.String(), 1)
	context, decision, key := e.Keep(asm.R1), e.Keep(asm.R2), e.Reserve(8)
	e.Emit(asm.StoreImm(asm.RFP, key, 0, asm.Word))
	e.Lookup(phaseMap.Name(), key, e.No)
	const phase, interval = asm.R1, asm.R3
	e.Emit(
		asm.LoadMem(phase, asm.R0, 0, asm.Word), asm.Add.Imm32(phase, step-1<<32), asm.StoreMem(asm.R0, 0, phase, asm.Word),
		PaceMap.Address(interval, 0), paceInterval.Load(interval, interval), asm.Mul.Reg(phase, interval), asm.RSh.Imm(phase, 32), asm.JNE.Imm(phase, 0, e.No),
		asm.JEq.Imm(interval, 0, e.No), asm.JGT.Imm(interval, longestInterval, e.No),
		context.Load(asm.R1, asm.RFP), decision.Load(asm.R2, asm.RFP), deliver.Call(),
	)
	return e.Finish()
}

// deliver generates (ctx, decision, interval), for a packet that is chosen.
func (s Service) deliver(t *service.Target) *bpfasm.Func {
	const context, route, captured, room = asm.R6, asm.R7, asm.R8, asm.R9
	rows := t.AddTable(bpfasm.BytesOf(s.Counters.rows))
	e := t.Begin("watched", 2)
	weight := e.Keep(asm.R3)
	e.Emit(
		asm.Mov.Reg(context, asm.R1), asm.RSh.Imm32(asm.R2, verdict.CounterShift), asm.JGE.Imm(asm.R2, int32(len(s.Counters.rows)), e.No),
		asm.LSh.Imm(asm.R2, 2), rows.Address(route), asm.Add.Reg(route, asm.R2), asm.LoadMem(route, route, 0, asm.Word), asm.JEq.Imm(route, 0, e.No),
	)
	ahead.NeedUnmarked(e)
	e.Emit(PaceMap.Address(asm.R1, 0), asm.Mov.Imm(asm.R2, 1), paceTaken.Atomic(asm.FetchAdd, asm.R1, asm.R2))
	e.Unless(asm.JLT.Imm(asm.R2, mostTaken, ""), func() {
		e.Emit(
			weight.Load(asm.R2, asm.RFP), asm.Add.Reg(asm.R2, asm.R2), paceInterval.Store(asm.R1, asm.R2),
			asm.Mov.Imm(asm.R2, mostTaken-takenPerDoubling), paceTaken.Store(asm.R1, asm.R2),
		)
	})
	e.PacketLength(context)
	length := e.Keep(asm.R0)
	e.Emit(asm.Mov.Reg(captured, asm.R0))
	e.AtMostImm(captured, Snapshot)
	field := func(member *uint32) bpfasm.Field { return bpfasm.FieldOf(&anyHeader, member) }
	e.Emit(
		asm.JLT.Imm(captured, 1, e.No),
		asm.LoadMapPtr(asm.R1, 0).WithReference(RingMap.Name()), asm.Mov.Imm(asm.R2, headerSize+Snapshot), asm.Mov.Imm(asm.R3, 0), asm.FnRingbufReserve.Call(),
		asm.JEq.Imm(asm.R0, 0, e.No), asm.Mov.Reg(room, asm.R0),
		asm.FnKtimeGetNs.Call(), bpfasm.FieldOf(&anyHeader, &anyHeader.time).Store(room, asm.R0),
		length.Load(asm.R0, asm.RFP), field(&anyHeader.length).Store(room, asm.R0), field(&anyHeader.captured).Store(room, captured),
		weight.Load(asm.R0, asm.RFP), field(&anyHeader.weight).Store(room, asm.R0), asm.And.Imm32(route, ^1), field(&anyHeader.route).Store(room, route),
		asm.Mov.Reg(asm.R1, context), asm.Mov.Imm(asm.R2, 0), asm.Mov.Reg(asm.R3, room), asm.Add.Imm(asm.R3, headerSize), asm.Mov.Reg(asm.R4, captured),
		asm.FnXdpLoadBytes.Call(),
	)
	// The reader comes at each tick, so it is never woken.
	const noWakeUp = 1
	e.Emit(asm.Mov.Reg(asm.R1, room), asm.Mov.Imm(asm.R2, noWakeUp))
	e.Unless(asm.JEq.Imm32(asm.R0, 0, ""), func() { e.Emit(asm.FnRingbufDiscard.Call(), asm.Ja.Label(e.No)) })
	e.Emit(asm.FnRingbufSubmit.Call())
	return e.Finish()
}
