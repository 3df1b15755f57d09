package service

import (
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// A Target is the eBPF program to which services add their functions.
type Target struct {
	*bpfasm.Builder
	// Labels name the program's counters.
	Labels []verdict.Label

	testRun bool
	secret  Secret
	facts   []any
	maps    []*Map
	tables  map[any]bpfasm.Table
	funcs   map[any]*bpfasm.Func
}

// NewTarget is for a program that will be attached. The facts are pointers to what is known of its host: see Fact.
func NewTarget(labels []verdict.Label, secret Secret, facts ...any) *Target {
	return &Target{Labels: labels, secret: secret, facts: facts}
}

// NewTestRunTarget is for a program that must agree with the models on every packet. It has their secret,
// a clock that its caller sets, and no host.
func NewTestRunTarget(labels []verdict.Label) *Target { return &Target{Labels: labels, testRun: true} }

// IsTestRun reports whether the target is from NewTestRunTarget.
func (t *Target) IsTestRun() bool { return t.testRun }

// Fact returns what is known of the host under the type T. It returns nil in a test run, where a service
// must not use sockets or anything else that its model lacks.
func Fact[T any](t *Target) *T {
	for _, fact := range t.facts {
		if fact, is := fact.(*T); is {
			return fact
		}
	}
	return nil
}

// Provide adds a Service and its maps to the program. All calls must give the same builder.
func (t *Target) Provide(b *bpfasm.Builder, s ir.Service) *bpfasm.Func {
	t.Builder = b
	for _, m := range s.(Service).Maps() {
		t.addMap(m)
	}
	return s.(Service).Generate(t)
}

// Hold adds maps that the program does not use, so that they are made with it.
func (t *Target) Hold(spec *ebpf.CollectionSpec, maps []*Map) {
	if t.testRun && len(maps) > 0 {
		maps = append(slices.Clip(maps), ClockMap)
	}
	for _, m := range maps {
		spec.Maps[m.Name()] = t.specOf(m)
	}
}

func (t *Target) addMap(m *Map) {
	if slices.Contains(t.maps, m) {
		return
	}
	if slices.ContainsFunc(t.maps, func(other *Map) bool { return other.Name() == m.Name() }) {
		panic("service: two maps have the name " + m.Name())
	}
	if m.Lifetime != PerProgram && (m.Pin == "" || m.Version < 1) {
		panic("service: the map " + m.Name() + " outlasts its program, and so needs a pin and a version")
	}
	t.maps = append(t.maps, m)
	t.AddMap(t.specOf(m))
}

func (t *Target) specOf(m *Map) *ebpf.MapSpec {
	spec := m.Spec.Copy()
	if m.Init != nil {
		spec.Contents = []ebpf.MapKV{{Key: uint32(0), Value: bpfasm.BytesOf(m.newWords(t.secret))}}
	}
	return spec
}

// Begin starts a function that gets the context in R1, and so many numbers from R2 on.
func (t *Target) Begin(name string, args int) *bpfasm.Emitter {
	return t.Function(name, append([]bpfasm.Param{bpfasm.Context}, slices.Repeat([]bpfasm.Param{bpfasm.Scalar}, args)...)...)
}

// SharedTable adds constant data once for each key, however many services ask for it.
func (t *Target) SharedTable(key any, data []byte) bpfasm.Table {
	table, added := t.tables[key]
	if !added {
		if t.tables == nil {
			t.tables = map[any]bpfasm.Table{}
		}
		table = t.AddTable(data)
		t.tables[key] = table
	}
	return table
}

// SharedFunction does the same for a function.
func (t *Target) SharedFunction(key any, generate func() *bpfasm.Func) *bpfasm.Func {
	if t.funcs == nil {
		t.funcs = map[any]*bpfasm.Func{}
	}
	if t.funcs[key] == nil {
		t.funcs[key] = generate()
	}
	return t.funcs[key]
}

// ReadClock puts in dst the time that a model has as State.Now: CLOCK_MONOTONIC, or ClockMap in a test run.
// It may change R0 to R5.
func (t *Target) ReadClock(e *bpfasm.Emitter, dst asm.Register) {
	t.readClock(e, dst, asm.FnKtimeGetNs)
}

// ReadCoarseClock is quicker, but may be some milliseconds behind.
func (t *Target) ReadCoarseClock(e *bpfasm.Emitter, dst asm.Register) {
	t.readClock(e, dst, asm.FnKtimeGetCoarseNs)
}

func (t *Target) readClock(e *bpfasm.Emitter, dst asm.Register, helper asm.BuiltinFunc) {
	if t.testRun {
		t.addMap(ClockMap)
		e.Emit(ClockMap.Address(asm.R0, 0), asm.LoadMem(dst, asm.R0, 0, asm.DWord))
	} else {
		e.Emit(helper.Call(), asm.Mov.Reg(dst, asm.R0))
	}
}
