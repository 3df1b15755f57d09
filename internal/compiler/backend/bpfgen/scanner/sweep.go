package scanner

import (
	"math/bits"

	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
)

// A sweep finds the blocks of a payload in which a prefilter's factor may lie. It makes no call, and its first pass has no
// branch that depends on the payload. Blocks are counted back from the end, so that none is partial.
//
//	for each block, first to last:
//		suspects = suspects<<1 | the marks of its probes
//	screen the suspects
type sweep struct {
	kernel
	filter record
	// source holds the context or, if inText, the text. The next two hold offsets in the frame. All three are on the stack.
	source, start, end bpfasm.Field
	// skip is how many bytes after start are left out.
	skip   int32
	inText bool
	// probed, unless it is zero, gets the offset at which the last window that was screened ends.
	probed bpfasm.Field
	// glance leaves out the second pass.
	glance bool
	// resume, unless empty, is bound where the second pass begins, with the suspects in their register.
	resume string
	// crowded, unless empty, is jumped to if the first probes that are screened leave too many suspects.
	crowded string
}

// unswept stands for the suspects of a payload that is too long for a sweep, or not all in the first buffer.
const unswept = -1

// directLimit is the offset at which the verifier stops allowing direct access to a frame.
const directLimit = 0xffff

// The registers of a sweep, which clobbers all. x86 shifts only by R4 without moving it first.
const (
	suspects  = r3
	block     = r2 // points at the end of one
	frameStop = r5
	shift     = r4
	base      = asm.R6
	gramMask  = asm.R7
	spare     = asm.R8
	left      = asm.R9
)

// sweep falls through if there are no suspects, and else jumps to found with them in their register.
func (f *function) sweep(s sweep, found string) {
	unable, clean := f.NewLabel(), f.NewLabel()
	f.pointAtFirstBlock(s, clean, unable)
	if s.keys > 0 {
		f.compareLanes(s, unable)
	} else {
		f.readMarks(s, unable)
	}
	f.Emit(asm.JEq.Imm(suspects, 0, clean))
	if s.resume != "" {
		f.Bind(s.resume)
	}
	if s.glance {
		f.Emit(asm.Ja.Label(found))
	} else {
		f.screenSuspects(s, found, clean)
	}
	f.Bind(unable)
	f.Emit(asm.Mov.Imm(suspects, unswept), asm.Ja.Label(found))
	f.Bind(clean)
}

// pointAtFirstBlock prepares eachBlock.
func (f *function) pointAtFirstBlock(s sweep, clean, unable string) {
	length, counted := int32(s.length()), f.NewLabel()
	f.Emit(s.end.Load(r1, stack), s.start.Load(r0, stack), asm.Mov.Reg(left, r1), asm.Sub.Reg32(left, r0))
	// No gram ends in the first byte.
	f.Emit(asm.Sub.Imm(left, s.skip+int32(s.slack()+1)), asm.JSLE.Imm(left, 0, clean))
	// For the shortest payloads, waiting for the division would take as long as the probes.
	f.Unless(asm.JGT.Imm(left, length, ""), func() { f.Emit(asm.Mov.Imm(left, 1), asm.Sub.Imm(r1, length), asm.Ja.Label(counted)) })
	f.Emit(asm.JGT.Imm(left, blocksPerSweep*length, unable), asm.Add.Imm(left, length-1))
	if length == blockBytes {
		f.Emit(asm.And.Imm(left, -blockBytes), asm.Sub.Reg(r1, left), asm.RSh.Imm(left, int32(bits.TrailingZeros(blockBytes))))
	} else {
		const point = 20 // a multiplication divides exactly, for lengths as short as these
		f.Emit(
			asm.Mul.Imm(left, int32(divideUp(1<<point, s.length()))), asm.RSh.Imm(left, point),
			asm.Mov.Reg(r0, left), asm.Mul.Imm(r0, length), asm.Sub.Reg(r1, r0),
		)
	}
	f.Bind(counted)
	f.pointAtBlock(s, s.reach()-s.length(), unable)
}

// pointAtBlock points block at the offset in R1, such that the verifier allows reading so many bytes before that.
func (f *function) pointAtBlock(s sweep, before int, outside string) {
	f.Emit(s.source.Load(block, stack))
	if s.inText {
		f.Emit(asm.Add.Imm(r1, margin-int32(before)), asm.JGT.Imm(r1, margin+MaxFrame, outside))
	} else {
		f.Emit(
			asm.Sub.Imm(r1, int32(before)), asm.JGT.Imm(r1, directLimit/2, outside),
			bpfasm.LoadDataEnd(frameStop, block), bpfasm.LoadData(block, block),
		)
	}
	f.Emit(asm.Add.Reg(block, r1), asm.Add.Imm(block, int32(before)))
}

func (f *function) checkBlock(s sweep, outside string) {
	if !s.inText {
		f.Emit(asm.JGT.Reg(block, frameStop, outside))
	}
}

// eachBlock is the loop of the first pass.
func (f *function) eachBlock(s sweep, outside string, body func()) {
	head := f.NewLabel()
	f.BindLoop(head, blocksPerSweep)
	f.Emit(asm.Add.Imm(block, int32(s.length())))
	f.checkBlock(s, outside)
	body()
	f.Emit(asm.Sub.Imm(left, 1), asm.JSGT.Imm(left, 0, head))
}

// hiddenZero loads a 0 that the verifier does not know. Otherwise it would check the second pass once for each number of blocks.
func (f *function) hiddenZero(dst asm.Register) {
	f.Emit(f.address(dst, 0), asm.LoadMem(dst, dst, 0, asm.DWord))
}

// A prober puts the mark of a probe in a register. It must get the probes of a block in order.
type prober func(dst asm.Register, probe int)

// tunedMarks are a form of a prefilter's marks that only tuned code reads: a bitmap or a spread.
type tunedMarks interface {
	prober(f *function, s sweep) prober
}

func (g *generator) tunedMarksOf(s sweep) tunedMarks {
	if s.filter.known == 0 {
		return nil
	}
	return g.tunedMarks[offset(g.value(s.filter, prefilterMarks))]
}

// readsBits reports whether a probe leaves other bits above its mark.
func (g *generator) readsBits(s sweep) bool {
	_, is := g.tunedMarksOf(s).(*bitmap)
	return is
}

// prober loads the registers that probes need. A probe then takes three instructions for a pair that is its own index,
// five or six for a hashed gram, and seven in shared code.
func (f *function) prober(s sweep) prober {
	if marks := f.tunedMarksOf(s); marks != nil {
		return marks.prober(f, s)
	}
	f.follow(base, s.filter, prefilterMarks)
	mask, multiply := f.operand(asm.And, gramMask, s.filter, prefilterMarkMask), f.operand(asm.Mul, spare, s.filter, prefilterMultiplier)
	index := f.operand(asm.RSh, shift, s.filter, prefilterMarkShift)
	return func(dst asm.Register, probe int) {
		end := int16(s.gramEnd(probe))
		word := asm.LoadMem(dst, block, end-gramSize, asm.Word)
		switch {
		case s.filter.known == 0:
			f.Emit(word, mask(dst), multiply(dst), index(dst), asm.And.Imm32(dst, 1<<maxMarkBits-1))
		case f.value(s.filter, prefilterMultiplier) == 1:
			f.Emit(asm.LoadMem(dst, block, end-2, asm.Half))
		case f.value(s.filter, prefilterMarkMask) == 0xffff_ffff:
			f.Emit(word, multiply(dst), index(dst))
		case f.value(s.filter, prefilterMarkMask) == 0xffff_ff00 && end < 0: // the byte after the gram overflows
			f.Emit(asm.LoadMem(dst, block, end-3, asm.Word), asm.Mul.Imm32(dst, int32(f.value(s.filter, prefilterMultiplier)<<8)), index(dst))
		default:
			f.Emit(word, mask(dst), multiply(dst), index(dst))
		}
		f.Emit(asm.Add.Reg(dst, base), asm.LoadMem(dst, dst, 0, asm.Byte))
	}
}

func (f *function) readMarks(s sweep, outside string) {
	const marked = r1 // one for each block, so that a block need not wait for the one before
	mark := f.prober(s)
	f.hiddenZero(suspects)
	f.eachBlock(s, outside, func() {
		mark(marked, 0)
		for probe := 1; probe < s.probes(); probe++ {
			mark(r0, probe)
			f.Emit(asm.Or.Reg(marked, r0))
		}
		if f.readsBits(s) {
			f.Emit(asm.And.Imm(marked, 1))
		}
		f.Emit(asm.Add.Reg(suspects, suspects), asm.Or.Reg(suspects, marked))
	})
}

// lowestBit puts in R0 the index of the lowest bit of a register that is not 0. It clobbers R1.
func (f *function) lowestBit(of asm.Register) {
	f.Emit(
		asm.Mov.Reg(r0, of), asm.Neg.Imm(r0, 0), asm.And.Reg(r0, of),
		asm.LoadImm(r1, deBruijn, asm.DWord), asm.Mul.Reg(r0, r1), asm.RSh.Imm(r0, deBruijnShift),
		f.address(r1, f.bitIndex), asm.Add.Reg(r0, r1), asm.LoadMem(r0, r0, 0, asm.Byte),
	)
}

// countBits puts in R0 the number of a register's bits that are set. It clobbers R1 and R2.
func (f *function) countBits(of asm.Register) {
	f.Emit(asm.Mov.Reg(r0, of))
	for i, halves := range []int64{0x5555_5555_5555_5555, 0x3333_3333_3333_3333, 0x0f0f_0f0f_0f0f_0f0f} {
		f.Emit(asm.LoadImm(r2, halves, asm.DWord), asm.Mov.Reg(r1, r0), asm.RSh.Imm(r1, 1<<i), asm.And.Reg(r0, r2), asm.And.Reg(r1, r2), asm.Add.Reg(r0, r1))
	}
	f.Emit(asm.LoadImm(r2, 0x0101_0101_0101_0101, asm.DWord), asm.Mul.Reg(r0, r2), asm.RSh.Imm(r0, 56))
}

// clearLowestBit jumps if no bit is left. It clobbers R0.
func (f *function) clearLowestBit(of asm.Register, none string) {
	f.Emit(asm.Mov.Reg(r0, of), asm.Sub.Imm(r0, 1), asm.And.Reg(of, r0), asm.JEq.Imm(of, 0, none))
}

// sharedSweep generates (source, start, end, prefilter), which returns the suspects for any prefilter with the kernel.
func (g *generator) sharedSweep(k kernel, inText bool) *bpfasm.Func {
	source := bpfasm.Context
	if inText {
		source = textParam
	}
	f := g.function("sweep", source, scalar, scalar, scalar)
	if inText {
		f.Emit(asm.JEq.Imm(r1, 0, f.No))
	}
	s := sweep{kernel: k, source: f.Keep(r1), filter: f.keepRecord(r4), inText: inText}
	s.start, s.end = f.keepWords(r2, r3)
	found := f.NewLabel()
	f.sweep(s, found)
	f.Return(0)
	f.Bind(found)
	f.Emit(asm.Mov.Reg(r0, suspects), asm.Return())
	return f.Finish()
}

// callSweep calls the shared sweep for the prefilter in R4, whose other arguments are in place. It leaves the suspects in R0.
func (f *function) callSweep(sweeps map[kernel]*bpfasm.Func) {
	done := f.NewLabel()
	f.locate(r0, r4)
	f.Emit(prefilterKernel.Load(r0, r0))
	for number, k := range f.kernels {
		if sweeps[k] != nil {
			f.Unless(asm.JNE.Imm(r0, int32(number), ""), func() { f.Emit(sweeps[k].Call(), asm.Ja.Label(done)) })
		}
	}
	f.Emit(asm.Mov.Imm(r0, unswept))
	f.Bind(done)
}
