package scanner

import (
	"math"
	"math/bits"
	"slices"

	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/regex/dfa"
)

// A table of pairs lets a race read two bytes in one step. It has a byte for each pair, which names a column, and then
// the rows. Those are a power of two as wide as the DFA's own, so a shift turns a state of one table into that of the other.
const (
	allPairs       = 1 << pairBits
	maxPairColumns = 128
	// maxPairClasses bounds the work of finding that a DFA has too many columns.
	maxPairClasses = 32
)

// pairTransition advances a DFA over the pair in R0. The register points at the middle of the pairs, since an instruction's
// offset has only 16 bits. That falls one byte short of the rows, so each column's offset is one too large.
func (f *function) pairTransition(middle, state asm.Register) {
	f.Emit(
		asm.Add.Reg(r0, middle), asm.LoadMem(r0, r0, math.MinInt16, asm.Byte), asm.Add.Reg(r0, middle),
		asm.Add.Reg(r0, state), asm.LoadMem(state, r0, math.MaxInt16, asm.Half),
	)
}

// callRace calls race, or its like for pairs if the search has such a table. It leaves the result in R0, and its state in R1.
// It clobbers a register that calls preserve.
func (f *function) callRace(search record, race *bpfasm.Func, spare asm.Register) {
	call := func(race *bpfasm.Func) {
		f.Emit(race.Call(), asm.Mov.Reg(r1, r0), asm.And.Imm(r1, stateMask&^endsAhead))
	}
	scale := func(op asm.ALUOp, state asm.Register) {
		f.get(spare, search, searchPairShift)
		f.Emit(asm.Sub.Imm(state, initial), op.Reg(state, spare), asm.Add.Imm(state, initial))
	}
	raced := f.NewLabel()
	if f.hasPairs {
		f.get(r0, search, searchPairs)
		f.Unless(asm.JEq.Imm(r0, 0, ""), func() {
			f.Emit(asm.Mov.Reg(r4, r0))
			scale(asm.LSh, r5)
			call(f.race(true))
			scale(asm.RSh, r1)
			f.Emit(asm.Ja.Label(raced))
		})
	}
	call(race)
	f.Bind(raced)
}

// addPairs returns 0 if the DFA is too large. Like a padded table, it begins with a row in which outcomes lead to dead.
func (t *tables) addPairs(table *dfa.Table) (at offset, shift uint32) {
	width := table.Width()
	if width-1 > maxPairClasses {
		return 0, 0
	}
	columns, columnOf := pairColumns(table)
	shift = uint32(bits.Len(uint((len(columns) - 1) / width)))
	cell := func(state dfa.State) int { return int(dfa.Initial) + (int(state-dfa.Initial)+width)<<shift }
	cells := int(dfa.Initial) + (len(table.Rows)-int(dfa.Initial)+width)<<shift
	if len(columns) > maxPairColumns || cells > dfa.MaxCells {
		return 0, 0
	}
	rows := make([]uint16, cells)
	for i, column := range columns {
		for row, to := range column {
			if to >= dfa.Initial { // a race leaves it to a walk to tell the outcomes apart
				rows[cell(dfa.Initial+dfa.State(row*width))+i] = uint16(2 * cell(to))
			}
		}
	}
	names := make([]byte, allPairs)
	for pair := range names {
		names[pair] = byte(2*columnOf[table.ClassOf[pair&0xff]][table.ClassOf[pair>>8]] + 1)
	}
	return t.add(names, rows), shift
}

// pairColumns returns the different columns, each with a state for every row, and the column of each two classes.
func pairColumns(table *dfa.Table) (columns [][]dfa.State, columnOf [maxPairClasses][maxPairClasses]int) {
	width := table.Width()
	step := func(state dfa.State, class int) dfa.State {
		if state < dfa.Initial {
			return dfa.Dead
		}
		return table.Rows[int(state)+1+class]
	}
	for first := range width - 1 {
		for second := range width - 1 {
			var column []dfa.State
			for state := int(dfa.Initial); state < len(table.Rows); state += width {
				column = append(column, step(step(dfa.State(state), first), second))
			}
			i := slices.IndexFunc(columns, func(other []dfa.State) bool { return slices.Equal(column, other) })
			if i < 0 {
				i, columns = len(columns), append(columns, column)
			}
			columnOf[first][second] = i
		}
	}
	return columns, columnOf
}
