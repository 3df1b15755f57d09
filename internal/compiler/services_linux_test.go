package compiler

import (
	"slices"
	"strings"
	"testing"

	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/compiler/opt"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/kernel/testrun"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/service"
)

// stopwatch is a whole service that nothing outside this file knows of. It takes the number of a lane, of which it uses
// two bits, and answers with the nanoseconds since the lane's last packet. A lane starts at a time that Init gives it.
type stopwatch struct{ effects ir.Effects }

const lanes = 4

var lanesMap = &service.Map{
	Spec: service.Array("toy_lanes", lanes), Lifetime: service.PerNamespace, Pin: "lanes", Version: 1,
	Init: func(words []uint64, _ service.Secret) { copy(words, []uint64{1, 2, 3, 4}) },
}

func (stopwatch) String() string        { return "stopwatch" }
func (s stopwatch) Effects() ir.Effects { return s.effects }
func (stopwatch) Maps() []*service.Map  { return []*service.Map{lanesMap} }

func (stopwatch) Model(s *service.State, args []uint32, _ []byte) uint32 {
	last := &s.Words(lanesMap)[args[0]%lanes]
	elapsed := s.Now - *last
	*last = s.Now
	return uint32(elapsed)
}

func (s stopwatch) Generate(t *service.Target) *bpfasm.Func {
	const lane, now = asm.R6, asm.R7
	last := bpfasm.Field{Size: asm.DWord}
	e := t.Begin(s.String(), 1)
	e.Emit(asm.And.Imm(asm.R2, lanes-1), asm.LSh.Imm(asm.R2, 3), lanesMap.Address(lane, 0), asm.Add.Reg(lane, asm.R2))
	t.ReadClock(e, now)
	e.Emit(last.Load(asm.R1, lane), last.Store(lane, now), asm.Mov.Reg(asm.R0, now), asm.Sub.Reg(asm.R0, asm.R1), asm.Return())
	return e.Func
}

// lowerCall stands for lowering. It calls a service on the frame's length, and returns the answer or else 0.
func lowerCall(s service.Service, returnsAnswer bool) *ir.Func {
	b := ir.NewBuilder(&ir.Data{Services: []ir.Service{s}})
	answer := b.Value(ir.Call, 0, b.Length())
	if !returnsAnswer {
		answer = b.Const(0)
	}
	b.Return(answer)
	return b.Finish()
}

func programOf(t *testing.T, lowered *ir.Func) *Program {
	t.Helper()
	result, err := opt.Verified(t.Context(), lowered, opt.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return &Program{policy: &policy.Policy{}, code: result.Code}
}

// checkStopwatch takes an engine, which returns the program's result for a frame at a time.
func checkStopwatch(t *testing.T, run func(frame []byte, now uint64) uint32) {
	t.Helper()
	for _, step := range []struct{ length, now, want uint32 }{{60, 100, 99}, {61, 150, 148}, {64, 170, 70}, {61, 400, 250}, {63, 400, 396}} {
		if got := run(make([]byte, step.length), uint64(step.now)); got != step.want {
			t.Errorf("%+v: got %d", step, got)
		}
	}
}

func TestNewServiceRunsInUserSpace(t *testing.T) {
	program := programOf(t, lowerCall(stopwatch{ir.WritesState}, true))
	for name, judge := range map[string]*Judge{"interpreter": program.NewInterpretingJudge(), "JIT": program.NewJudge()} {
		t.Run(name, func(t *testing.T) {
			checkStopwatch(t, func(frame []byte, now uint64) uint32 {
				judge.SetTime(now)
				return uint32(judge.Judge(frame))
			})
		})
	}
	if !slices.Equal(program.Maps(), []*service.Map{lanesMap}) {
		t.Errorf("the program's maps are %v", program.Maps())
	}
}

func TestKernelRunsANewService(t *testing.T) {
	testbed.NeedRoot(t)
	program := programOf(t, lowerCall(stopwatch{ir.WritesState}, true))
	spec, err := program.XDP(t.Context(), Report)
	if err != nil {
		t.Fatal(err)
	}
	loaded, err := testrun.Load(spec)
	if err != nil {
		t.Fatal(err)
	}
	defer loaded.Close()
	checkStopwatch(t, func(frame []byte, now uint64) uint32 {
		loaded.SetTime(now)
		result, err := loaded.Run(frame)
		if err != nil {
			t.Fatal(err)
		}
		return result
	})

	judge := program.NewJudge()
	judge.ShareState(loaded.Words)
	judge.SetTime(1000)
	if got := judge.Judge(make([]byte, 60)); got != 1000-170 {
		t.Errorf("a judge that goes on from the kernel's state answers %d", got)
	}
}

func TestOnlyAPureCallIsDroppedWhenUnused(t *testing.T) {
	for effects, stays := range map[ir.Effects]bool{ir.Pure: false, ir.Reports: true, ir.WritesState: true} {
		code := programOf(t, lowerCall(stopwatch{effects}, false)).code.Func()
		if calls := len(code.Blocks[0].Values) > 0; calls != stays {
			t.Errorf("with effects %b the code is:\n%s", effects, code)
		}
	}
}

func TestNothingMayFollowARewrite(t *testing.T) {
	programOf(t, lowerCall(stopwatch{ir.RewritesPacket}, true))
	_, err := opt.Verified(t.Context(), lowerCall(stopwatch{ir.RewritesPacket}, false), opt.Options{})
	if err == nil || !strings.Contains(err.Error(), "rewrites the packet") {
		t.Errorf("got %v", err)
	}
}
