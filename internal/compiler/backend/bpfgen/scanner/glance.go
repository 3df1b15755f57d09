package scanner

import (
	"slices"

	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/regex"
	"github.com/baleen-xdp/baleen/internal/regex/prefilter"
)

// A glance is the start of a tuned quick look, written into the rule itself. With the kernel's defences against speculation,
// a call and its return can cost more than scanning a short payload. At any doubt, the glance calls the quick look.
// That goes on with the suspects of a prefilter, and otherwise starts again. If the list has a gate, the glance is only that.

const (
	// GlanceStack is the stack that a glance needs.
	GlanceStack = 56
	// glanceAllowance bounds the verifier's work on all glances. It walks one for each path that leads there.
	glanceAllowance = 24_000
	// guardedLead is short, since a search that is likely to linger would be run twice.
	guardedLead = 12
)

// Inline is Call for a function that keeps the context at bpfasm.ContextAt, and has GlanceStack bytes free below its frame.
func (s *Set) Inline(caller *bpfasm.Func, index int, frame int16) {
	db := s.places[index]
	verified := perSearch * len(db.Searches)
	for _, filter := range db.Prefilters {
		verified += kernelOf(filter).firstPass()
	}
	switch {
	case db.gate != 0 && s.afford(gateKernel(db.Gate).firstPass()):
		s.beginGlance(caller, frame).atGate(db, s.calls[index])
	case db.tuned && (!s.counting || !s.matches.Flat()) && s.afford(verified):
		s.beginGlance(caller, frame).atQuickLook(db, s.calls[index])
	default:
		s.Call(caller, index)
	}
}

func (s *Set) afford(verified int) bool {
	if s.glanced+verified > glanceAllowance {
		return false
	}
	s.glanced += verified
	return true
}

type glance struct {
	quickLook
	done    string
	restore asm.Instructions // the rule's registers
}

func (s *Set) beginGlance(caller *bpfasm.Func, frame int16) *glance {
	f := &function{&bpfasm.Emitter{Func: caller, Builder: s.builder, No: caller.NewLabel(), Frame: frame}, s.generator}
	return &glance{quickLook: quickLook{function: f, context: bpfasm.Field{At: bpfasm.ContextAt, Size: asm.DWord}, doubt: f.No}, done: f.NewLabel()}
}

// save keeps the payload's offsets and the registers, unless the payload is too short to match.
func (g *glance) save(db *placed, registers ...asm.Register) {
	g.Emit(asm.Mov.Reg(r4, r3), asm.Sub.Reg(r4, r2), asm.Mov.Imm(r0, 0), asm.JLT.Imm(r4, int32(db.MinLength), g.done))
	g.start, g.end = g.keepWords(r2, r3)
	for _, r := range registers {
		g.restore = append(g.restore, g.Keep(r).Load(r, stack))
	}
}

func (g *glance) ruleOut() {
	g.Emit(g.restore...)
	g.Emit(asm.Mov.Imm(r0, 0), asm.Ja.Label(g.done))
}

// handOver ends the glance with a call.
func (g *glance) handOver(call ...asm.Instruction) {
	g.Emit(g.restore...)
	g.Emit(g.context.Load(r1, stack), g.start.Load(r2, stack), g.end.Load(r3, stack))
	g.Emit(call...)
	g.Bind(g.done)
}

func (g *glance) atGate(db *placed, call asm.Instructions) {
	g.save(db, base, left)
	g.gate(sweep{kernel: gateKernel(db.Gate), source: g.context, start: g.start, end: g.end}, db, g.doubt)
	g.ruleOut()
	g.Bind(g.doubt)
	g.handOver(call...)
}

func (g *glance) atQuickLook(db *placed, call asm.Instructions) {
	saved := []asm.Register{asm.R6, asm.R9}
	if slices.ContainsFunc(db.Prefilters, func(f *prefilter.Filter) bool { return kernelOf(f).keys > 1 }) {
		saved = append(saved, asm.R7, asm.R8)
	} else if len(db.Searches) > 0 {
		saved = append(saved, asm.R7)
	}
	g.save(db, saved...)
	g.attribution, g.matched = bpfasm.Field{At: g.Reserve(8), Size: asm.Word}, g.NewLabel()
	for i, search := range db.Searches {
		dead, longest := g.NewLabel(), int32(regex.LongestLead)
		if search.Guard != nil {
			longest = guardedLead
		}
		g.runLead(record{known: db.record.Searches + offset(i)*offset(searchSize)}, longest, g.doubt, dead)
		g.Emit(asm.Ja.Label(g.doubt))
		g.Bind(dead)
	}
	var suspected []string
	for i, filter := range db.Prefilters {
		at := record{known: db.record.Prefilters + offset(i)*offset(prefilterSize)}
		suspected = append(suspected, g.NewLabel())
		g.sweep(sweep{kernel: kernelOf(filter), filter: at, source: g.context, start: g.start, end: g.end, glance: true}, suspected[i])
	}
	g.ruleOut()
	resume := g.NewLabel()
	if len(db.Searches) > 0 {
		g.Bind(g.matched)
		if g.Emit(g.restore...); g.counting {
			g.Emit(g.attribution.Load(r0, stack), asm.Add.Imm(r0, int32(db.record.FirstCounter)))
			g.tallyMatch(stack, g.attribution)
		}
		g.Emit(asm.Mov.Imm(r0, 1), asm.Ja.Label(g.done))
		g.Bind(g.doubt)
		g.Emit(asm.Mov.Imm(suspects, unswept), asm.Mov.Imm(r5, 0), asm.Ja.Label(resume))
	}
	for i, label := range suspected {
		g.Bind(label)
		g.Emit(asm.Mov.Imm(r5, int32(i)), asm.Ja.Label(resume))
	}
	g.Bind(resume)
	g.Emit(asm.Mov.Reg(r4, suspects))
	g.handOver(call[len(call)-1])
}
