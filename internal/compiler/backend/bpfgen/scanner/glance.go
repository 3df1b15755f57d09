package scanner

import (
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/regex"
)

// A glance is the start of a tuned quick look, written into the rule itself. With the kernel's defences against speculation,
// a call and its return can cost more than scanning a short payload. At any doubt, the glance calls the quick look.
// That goes on with the suspects of the last prefilter, and otherwise starts again.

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
	if !db.tuned || s.glanced+verified > glanceAllowance || s.counting && s.matches.Shared() {
		s.Call(caller, index)
		return
	}
	var sweeps []sweep
	saved := []asm.Register{asm.R6, asm.R9}
	for i, filter := range db.Prefilters {
		glance := sweep{kernel: kernelOf(filter), filter: record{known: db.record.Prefilters + offset(i)*offset(prefilterSize)}, glance: true}
		if sweeps = append(sweeps, glance); glance.keys > 1 {
			saved = []asm.Register{asm.R6, asm.R7, asm.R8, asm.R9}
		}
	}
	if len(db.Searches) > 0 && len(saved) == 2 {
		saved = append(saved, asm.R7)
	}
	s.glanced += verified

	f := &function{&bpfasm.Emitter{Func: caller, Builder: s.builder, No: caller.NewLabel(), Frame: frame}, s.generator}
	doubt, resume, done := f.No, f.NewLabel(), f.NewLabel()
	f.Emit(asm.Mov.Reg(r4, r3), asm.Sub.Reg(r4, r2), asm.Mov.Imm(r0, 0), asm.JLT.Imm(r4, int32(db.MinLength), done))
	q := quickLook{function: f, context: bpfasm.Field{At: bpfasm.ContextAt, Size: asm.DWord}, matched: f.NewLabel()}
	q.start, q.end = f.keepWords(r2, r3)
	q.attribution = bpfasm.Field{At: f.Reserve(8), Size: asm.Word}
	var slots []bpfasm.Field
	for _, r := range saved {
		slots = append(slots, f.Keep(r))
	}
	restore := func() {
		for i, r := range saved {
			f.Emit(slots[i].Load(r, stack))
		}
	}
	for i, search := range db.Searches {
		dead, longest := f.NewLabel(), int32(regex.LongestLead)
		if search.Guard != nil {
			longest = guardedLead
		}
		q.runLead(record{known: db.record.Searches + offset(i)*offset(searchSize)}, longest, doubt, dead)
		f.Emit(asm.Ja.Label(doubt))
		f.Bind(dead)
	}
	for i, glance := range sweeps {
		glance.source, glance.start, glance.end = q.context, q.start, q.end
		if i < len(sweeps)-1 {
			f.sweep(glance, doubt)
		} else {
			f.sweep(glance, resume)
		}
	}
	restore()
	f.Emit(asm.Mov.Imm(r0, 0), asm.Ja.Label(done))
	if len(db.Searches) > 0 {
		f.Bind(q.matched)
		if restore(); s.counting {
			f.Emit(q.attribution.Load(r0, stack), asm.Add.Imm(r0, int32(db.record.FirstCounter)))
			f.tallyMatch(stack, q.attribution)
		}
		f.Emit(asm.Mov.Imm(r0, 1), asm.Ja.Label(done))
	}
	if len(db.Searches) > 0 || len(sweeps) > 1 {
		f.Bind(doubt)
		f.Emit(asm.Mov.Imm(suspects, unswept))
	}
	f.Bind(resume)
	restore()
	f.Emit(asm.Mov.Reg(r4, suspects), q.context.Load(r1, stack), q.start.Load(r2, stack), q.end.Load(r3, stack))
	f.Emit(s.calls[index][1:]...)
	f.Bind(done)
}
