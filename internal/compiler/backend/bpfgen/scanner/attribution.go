package scanner

import (
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/regex"
	"github.com/baleen-xdp/baleen/internal/regex/dfa"
)

// A program that counts matches attributes each to one pattern: the one that ended the scan. The stage that finds the match
// works the pattern out from what it has in registers, and notes it in the scan. So nothing is scanned twice.

// scanAttribution is the pattern that has matched. It reuses the place of Spent, which nothing reads after a match or in a fallback scan.
var scanAttribution = scanSpent

// NewCounting is New for a program that counts matches in bpfasm.MatchesMap. It has no such map if there are no patterns.
func NewCounting(b *bpfasm.Builder, dbs []*regex.Database) (*Set, error) {
	return newSet(b, dbs, tunedAllowance, true)
}

// cellOwners returns, for each cell of a joined search that holds a match, the first pattern that matches there.
// A state of the joined DFA stands for one state of each pattern's own DFA. So it walks all of them side by side.
func cellOwners(search regex.Search) []uint32 {
	type member struct {
		index int
		state dfa.State
	}
	table, owners := search.Table, make([]uint32, len(search.Table.Rows))
	var samples []byte
	for b, class := range table.ClassOf {
		samples = append(samples, make([]byte, max(0, int(class)+1-len(samples)))...)
		samples[class] = byte(b)
	}
	alive := map[dfa.State][]member{}
	for i := range search.Alone {
		alive[dfa.Initial] = append(alive[dfa.Initial], member{i, dfa.Initial})
	}
	for queue := []dfa.State{dfa.Initial}; len(queue) > 0; queue = queue[1:] {
		row := int(queue[0])
		members := alive[queue[0]]
		for column, to := range table.Rows[row:][:1+len(samples)] {
			if _, seen := alive[to]; seen || to == dfa.Dead {
				continue
			}
			var next []member
			for _, m := range members {
				own := search.Alone[m.index]
				state := own.AtEnd(m.state)
				if column > 0 {
					state = own.Step(m.state, samples[column-1])
				}
				if state == dfa.Matched {
					owners[row+column] = uint32(search.Patterns[m.index])
					break
				} else if state >= dfa.Initial && to >= dfa.Initial {
					next = append(next, member{m.index, state})
				}
			}
			if to >= dfa.Initial {
				alive[to], queue = next, append(queue, to)
			}
		}
	}
	return owners
}

// onMatch makes the function return 1 if the jump, whose label is left empty, is taken. If matches are counted, the code
// of attribute runs first. That code lies after the function's exits, out of the way of payloads that do not match.
func (f *function) onMatch(jump asm.Instruction, attribute func()) {
	label := f.Yes()
	if yes := label; f.counting {
		label = f.OutOfLine(func() {
			attribute()
			f.Emit(asm.Ja.Label(yes))
		})
	}
	f.Emit(jump.WithReference(label))
}

// cellOffset turns R0, as a transition leaves it, into the offset of its cell in the rows.
func (f *function) cellOffset(table asm.Register) {
	f.Emit(asm.Sub.Reg(r0, table), asm.Add.Imm(r0, int32(rowNext.At-rowAtEnd.At)))
}

// attributeSearch notes the pattern for which a search has matched, given the offset of the cell in R2. It clobbers R0 to R2.
func (f *function) attributeSearch(search record, base asm.Register, attribution bpfasm.Field) {
	byCell := func() {
		f.Emit(asm.LSh.Imm(r2, 1), asm.Add.Reg(r2, r1))
		f.locate(r1, r2)
		f.Emit(asm.LoadMem(r0, r1, 0, asm.Word))
	}
	f.get(r0, search, searchPattern)
	f.get(r1, search, searchOwners)
	f.Unless(asm.JEq.Imm(r1, 0, ""), byCell)
	f.Emit(attribution.Store(base, r0))
}

// The top six bits of a product of deBruijn and a power of two are different for each power.
const (
	deBruijn      = 0x03f79d71b4cb0a89
	deBruijnShift = 64 - 6
)

func bitHash(bit uint64) uint64 { return bit * deBruijn >> deBruijnShift }

// attributeToMember notes the pattern for which a pack has matched, given its accepting positions in R0. The scan already
// names some pattern of the same word of the pending set, so only the low six bits change.
func (f *function) attributeToMember(pack bpfasm.Field) {
	f.Emit(
		asm.Mov.Reg(r1, r0), asm.Neg.Imm(r1, 0), asm.And.Reg(r0, r1),
		asm.LoadImm(r1, deBruijn, asm.DWord), asm.Mul.Reg(r0, r1), asm.RSh.Imm(r0, deBruijnShift),
		pack.Load(r1, stack), asm.Add.Reg(r0, r1),
	)
	f.locate(r1, r0)
	f.Emit(packOwners.Load(r1, r1), scanAttribution.Load(r0, scan), asm.And.Imm(r0, ^63), asm.Or.Reg(r0, r1), scanAttribution.Store(scan, r0))
}

// countMatch makes every jump so far to Yes count the match first. Code that falls through to here returns 0.
func (f *function) countMatch(loadDatabase asm.Instruction) {
	f.Return(0)
	f.Bind(f.TakeYes())
	f.Emit(loadDatabase)
	f.locate(r1, r3)
	f.Emit(databaseFirstCounter.Load(r1, r1), scanAttribution.Load(r0, scan), asm.Add.Reg(r0, r1))
	if f.matches.Flat() {
		f.Emit(asm.Mov.Reg(counter, r0))
		f.FindCopy(f.matches, scan, scanAttribution, f.Yes())
		f.Emit(asm.Mov.Imm(r1, 0), asm.Mov.Reg(r2, counter))
		f.CountInCopy(f.matches, f.Yes())
		return
	}
	f.tallyMatch(scan, scanAttribution)
	f.Emit(asm.Ja.Label(f.Yes()))
}

// tallyMatch adds one to this CPU's counter with the index in R0. The key is a word that it may overwrite.
func (f *function) tallyMatch(keyBase asm.Register, key bpfasm.Field) {
	f.Emit(key.Store(keyBase, r0), f.matches.Load)
	f.Point(r2, keyBase, key.At)
	f.Emit(asm.FnMapLookupElem.Call())
	f.Unless(asm.JEq.Imm(r0, 0, ""), func() {
		f.Emit(bpfasm.TallyPackets.Load(r1, r0), asm.Add.Imm(r1, 1), bpfasm.TallyPackets.Store(r0, r1))
	})
}
