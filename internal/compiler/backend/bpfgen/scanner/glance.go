package scanner

import (
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/regex"
)

// A glance is the start of a tuned quick look, written into the rule itself. With the kernel's defences against speculation,
// a call and its return can cost more than scanning a short payload. At any doubt, the glance calls the quick look, which starts again.

const (
	// GlanceStack is the stack that a glance needs.
	GlanceStack = 56
	// mostGlances and glanceInstructions bound the verifier's work: it walks a glance for each path that leads there.
	mostGlances        = 8
	glanceInstructions = 1500
	// callInstructions is about what a call costs, in instructions.
	callInstructions = 180
	// guardedLead is short, since a search that is likely to linger would be run twice.
	guardedLead = 12
)

// glanceBlocks returns how many blocks are worth sweeping in line, given the chance that they must then be swept again.
func (g *generator) glanceBlocks(k kernel, filter record, entries int) (blocks int) {
	// Real traffic has a list's grams more often than noise does, and pairs far more often.
	chance := 2 * float64(entries) / float64(int64(1)<<(32-g.value(filter, prefilterMarkShift)))
	if g.value(filter, prefilterBits) != 0 {
		chance /= 2
	} else if g.value(filter, prefilterMask) == 0xffff_0000 {
		chance = float64(entries) / 8000
	}
	instructions := 7 * k.probes()
	if k.keys > 0 {
		instructions = (3 + 2*k.keys) * 8 / k.stride
	}
	for blocks < blocksPerSweep && blocks*instructions < glanceInstructions {
		again := min(float64((blocks+1)*k.probes())*chance, 1)
		if again*float64((blocks+1)*instructions) > (1-again)*callInstructions {
			break
		}
		blocks++
	}
	return blocks
}

// Inline is Call for a function that keeps the context at bpfasm.ContextAt, and has GlanceStack bytes free below its frame.
func (s *Set) Inline(caller *bpfasm.Func, index int, frame int16) {
	db := s.places[index]
	if !db.tuned || s.glances == mostGlances || s.counting && s.matches.Shared() {
		s.Call(caller, index)
		return
	}
	var sweeps []sweep
	saved := []asm.Register{asm.R6, asm.R9}
	for i, filter := range db.Prefilters {
		glance := sweep{kernel: kernelOf(filter), filter: record{known: db.record.Prefilters + offset(i)*offset(prefilterSize)}}
		if glance.glance = s.glanceBlocks(glance.kernel, glance.filter, len(filter.Entries)); glance.glance == 0 {
			s.Call(caller, index)
			return
		}
		if sweeps = append(sweeps, glance); glance.keys > 1 {
			saved = []asm.Register{asm.R6, asm.R7, asm.R8, asm.R9}
		}
	}
	if len(db.Searches) > 0 && len(saved) == 2 {
		saved = append(saved, asm.R7)
	}
	s.glances++

	f := &function{&bpfasm.Emitter{Func: caller, Builder: s.builder, No: caller.NewLabel(), Frame: frame}, s.generator}
	call, doubt, done := f.NewLabel(), f.No, f.NewLabel()
	f.Emit(asm.Mov.Reg(r4, r3), asm.Sub.Reg(r4, r2), asm.Mov.Imm(r0, 0), asm.JLT.Imm(r4, int32(db.MinLength), done))
	for _, glance := range sweeps {
		f.Emit(asm.JGT.Imm(r4, int32(glance.glance*glance.length()), call))
	}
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
	for _, glance := range sweeps {
		glance.source, glance.start, glance.end = q.context, q.start, q.end
		f.sweep(glance, doubt)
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
	f.Bind(doubt)
	restore()
	f.Emit(q.context.Load(r1, stack), q.start.Load(r2, stack), q.end.Load(r3, stack))
	f.Bind(call)
	s.Call(caller, index)
	f.Bind(done)
}
