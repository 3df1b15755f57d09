package bpfgen

import (
	"encoding/binary"

	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/ir/table"
)

const cellSize = 4

// classifiers is the cells of all of a program's classifiers, and a function for each length of key that walks one tree.
type classifiers struct {
	starts  []int // the first cell of each
	walkers map[int]*bpfasm.Func
	keySize int // in the frame
}

func wordBytes(words []uint32) []byte {
	bytes := make([]byte, 0, len(words)*cellSize)
	for _, word := range words {
		bytes = binary.NativeEndian.AppendUint32(bytes, word)
	}
	return bytes
}

func newClassifiers(b *bpfasm.Builder, all []*table.Classifier) *classifiers {
	c := &classifiers{walkers: map[int]*bpfasm.Func{}}
	var cells []uint32
	var largest [table.MaxKeyWords + 1]walker
	for _, one := range all {
		c.starts, cells = append(c.starts, len(cells)), append(cells, one.Cells...)
		w := &largest[one.Words]
		w.depth, w.leafSize = max(w.depth, one.Depth), max(w.leafSize, one.LeafSize)
	}
	const slack = 2 * table.MaxKeyWords // what may be read from a cell on: a box, which is longer than a leaf
	var at bpfasm.Table
	if len(all) > 0 {
		at = b.AddTable(wordBytes(append(cells, make([]uint32, slack)...)))
	}
	for words, w := range largest {
		if w.leafSize == 0 {
			continue
		}
		w.Func = b.Global("classify", bpfasm.Memory(words*cellSize), bpfasm.Scalar, bpfasm.Scalar, bpfasm.Scalar, bpfasm.Scalar)
		w.words, w.cells, w.lastCell = words, at, len(cells)-1
		w.write()
		c.walkers[words], c.keySize = w.Func, words*cellSize
	}
	return c
}

// A walker is table.Classifier.First for one tree, unrolled. It returns the best rule so far.
type walker struct {
	*bpfasm.Func
	words, depth, leafSize int
	cells                  bpfasm.Table
	lastCell               int
}

// A walker's registers: its five parameters, and three more.
const (
	walkKey = asm.R1 + iota
	walkHead
	walkAt
	walkBest
	walkStart
	walkCells
	walkWord
	walkBox
)

func (w walker) write() {
	leaf, done := w.NewLabel(), w.NewLabel()
	w.Emit(asm.JEq.Imm(walkKey, 0, done), w.cells.Address(walkCells))
	for range w.depth {
		w.Emit(
			asm.JLE.Imm32(walkHead, table.NoRule, leaf),
			asm.Mov.Reg32(asm.R0, walkHead),
			asm.RSh.Imm(asm.R0, 16),
			asm.And.Imm(asm.R0, table.CutWordMask),
			asm.JGE.Imm(asm.R0, int32(w.words), done),
			asm.LSh.Imm(asm.R0, 2),
			asm.Add.Reg(asm.R0, walkKey),
			asm.LoadMem(asm.R0, asm.R0, 0, asm.Word),
			asm.LSh.Reg32(asm.R0, walkHead),
			asm.RSh.Imm32(walkHead, 8),
			asm.RSh.Reg32(asm.R0, walkHead),
			asm.Add.Reg32(asm.R0, asm.R0),
			asm.Add.Reg32(asm.R0, walkAt),
		)
		w.pointAtCell(asm.R0, done)
		w.Emit(asm.LoadMem(walkHead, asm.R0, 0, asm.Word), asm.LoadMem(walkAt, asm.R0, cellSize, asm.Word))
	}
	w.Bind(leaf)
	w.pointAtCell(walkAt, done)
	for i := range int16(w.leafSize) {
		if i > 0 {
			w.Emit(asm.LoadMem(walkHead, walkAt, (2*i-1)*cellSize, asm.Word))
		}
		w.Emit(asm.JGE.Reg32(walkHead, walkBest, done), asm.LoadMem(walkBox, walkAt, 2*i*cellSize, asm.Word))
		w.tryBox(done)
	}
	w.Bind(done)
	w.Emit(asm.Mov.Reg32(asm.R0, walkBest), asm.Return())
}

// tryBox returns the rule in walkHead if the key is in walkBox.
func (w walker) tryBox(done string) {
	outside := w.NewLabel()
	w.pointAtCell(walkBox, done)
	for i := range int16(w.words) {
		w.Emit(
			asm.LoadMem(walkWord, walkKey, i*cellSize, asm.Word),
			asm.LoadMem(asm.R0, walkBox, 2*i*cellSize, asm.Word),
			asm.Sub.Reg32(walkWord, asm.R0),
			asm.LoadMem(asm.R0, walkBox, (2*i+1)*cellSize, asm.Word),
			asm.JGT.Reg32(walkWord, asm.R0, outside),
		)
	}
	w.Emit(asm.Mov.Reg32(asm.R0, walkHead), asm.Return())
	w.Bind(outside)
}

func (w walker) pointAtCell(cell asm.Register, never string) {
	w.Emit(asm.Add.Reg32(cell, walkStart), asm.JGT.Imm(cell, int32(w.lastCell), never), asm.LSh.Imm(cell, 2), asm.Add.Reg(cell, walkCells))
}

func (f *function) keyAt() int16 { return f.frameAt + int16(f.frameSize()-f.keySize()) }

func (f *function) classify(v *ir.Value) {
	c, keyAt := f.f.Classifiers[v.Imm], f.keyAt()
	if len(c.Trees) == 0 {
		f.Emit(asm.Mov.Imm32(asm.R0, table.NoRule))
		return
	}
	given := c.Words - c.Tail
	for i, arg := range v.Args[:given] {
		f.Emit(asm.StoreMem(f.frame, keyAt+int16(i*cellSize), f.operand(arg, asm.R0), asm.Word))
	}
	if c.Tail > 0 {
		pointer, offset := f.pointAtBytes(v.Args[given], uint32(c.Tail*cellSize))
		for i := range c.Tail {
			f.loadBigEndian(asm.R0, pointer, offset+int16(i*cellSize), asm.Word)
			f.Emit(asm.StoreMem(f.frame, keyAt+int16((given+i)*cellSize), asm.R0, asm.Word))
		}
	}
	done := f.NewLabel()
	f.Emit(asm.Mov.Imm32(asm.R0, table.NoRule))
	for i, tree := range c.Trees {
		if i > 0 {
			f.Emit(asm.JLE.Imm32(asm.R0, int32(tree.FirstRule), done))
		}
		f.Emit(
			asm.Mov.Reg(walkKey, f.frame),
			asm.Add.Imm(walkKey, int32(keyAt)),
			asm.Mov.Imm32(walkHead, int32(tree.Root.Head)),
			asm.Mov.Imm32(walkAt, int32(tree.Root.At)),
			asm.Mov.Reg32(walkBest, asm.R0),
			asm.Mov.Imm32(walkStart, int32(f.classifiers.starts[v.Imm])),
			f.classifiers.walkers[c.Words].Call(),
		)
	}
	f.Bind(done)
}
