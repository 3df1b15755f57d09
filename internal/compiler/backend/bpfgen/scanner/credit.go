package scanner

import (
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/regex"
	"github.com/baleen-xdp/baleen/internal/regex/dfa"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// A counting program credits each scan that matches to the pattern that ended it. The stage that finds the match notes
// the pattern in the scan, from what it has at hand, so nothing is scanned twice.

// scanCredit takes the place of what is spent, which is of no use after a match or in settling.
var scanCredit = scanSpent

// cellShift is where follow returns the offset of the cell that matched, above the 32 bits of its count of bytes.
const cellShift = 48

// NewCounting is New for a program that counts matches in bpfasm.MatchesMap. It has no such map if there are no patterns.
func NewCounting(b *bpfasm.Builder, dbs []*regex.Database) (*Set, error) {
	return newSet(b, dbs, tunedAllowance, true)
}

func matchesSpec(patterns int) *ebpf.MapSpec {
	return &ebpf.MapSpec{
		Name: bpfasm.MatchesMap, Type: ebpf.PerCPUArray, KeySize: 4, ValueSize: uint32(unsafe.Sizeof(verdict.Tally{})), MaxEntries: uint32(patterns),
	}
}

// cellOwners returns, for each cell of a joined search that holds a match, the first pattern that matches there.
// A state of the joined automaton stands for one state of each pattern's own, so one walk beside them finds all.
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

// onMatch returns 1 if the jump, whose label is left empty, is taken. If matches are counted, it does so through credit,
// which is placed after the function's exits, out of the way of other payloads.
func (f *function) onMatch(jump asm.Instruction, credit func()) {
	label := f.Yes()
	if yes := label; f.counting {
		label = f.OutOfLine(func() {
			credit()
			f.Emit(asm.Ja.Label(yes))
		})
	}
	f.Emit(jump.WithReference(label))
}

// cellOffset turns R0, as a transition leaves it, into the offset of its cell in the rows.
func (f *function) cellOffset(table asm.Register) {
	f.Emit(asm.Sub.Reg(r0, table), asm.Add.Imm(r0, int32(rowNext.At-rowAtEnd.At)))
}

// creditCell takes the offset of a cell in R0, and that of its search's owners in R1.
func (f *function) creditCell() {
	f.Emit(asm.LSh.Imm(r0, 1), asm.Add.Reg(r0, r1))
	f.locate(r1, r0)
	f.Emit(asm.LoadMem(r0, r1, 0, asm.Word), scanCredit.Store(scan, r0))
}

// creditSearch takes what follow has returned in R2, and the search's record in a slot.
func (f *function) creditSearch(record bpfasm.Field) {
	f.Emit(
		record.Load(r3, stack), searchPattern.Load(r0, r3), scanCredit.Store(scan, r0),
		searchOwners.Load(r1, r3), asm.JEq.Imm(r1, 0, f.Yes()),
		asm.Mov.Reg(r0, r2), asm.RSh.Imm(r0, cellShift),
	)
	f.creditCell()
}

// The top six bits of a product of deBruijn and a power of two are different for each power.
const (
	deBruijn      = 0x03f79d71b4cb0a89
	deBruijnShift = 64 - 6
)

func bitHash(bit uint64) uint64 { return bit * deBruijn >> deBruijnShift }

// creditMember takes the accepting positions of a pack in R0. The credit so far is for some pattern of the same word of the ledger.
func (f *function) creditMember(pack bpfasm.Field) {
	f.Emit(
		asm.Mov.Reg(r1, r0), asm.Neg.Imm(r1, 0), asm.And.Reg(r0, r1),
		asm.LoadImm(r1, deBruijn, asm.DWord), asm.Mul.Reg(r0, r1), asm.RSh.Imm(r0, deBruijnShift),
		pack.Load(r1, stack), asm.Add.Reg(r0, r1),
	)
	f.locate(r1, r0)
	f.Emit(packOwners.Load(r1, r1), scanCredit.Load(r0, scan), asm.And.Imm(r0, ^63), asm.Or.Reg(r0, r1), scanCredit.Store(scan, r0))
}

// countMatch takes over the label at which a scan returns 1. The code before it goes on to return 0.
func (f *function) countMatch(loadDatabase asm.Instruction) {
	f.Return(0)
	f.Bind(f.TakeYes())
	f.Emit(loadDatabase)
	f.locate(r1, r3)
	f.Emit(
		databaseFirstCounter.Load(r1, r1), scanCredit.Load(r0, scan), asm.Add.Reg(r0, r1), scanCredit.Store(scan, r0),
		f.matchesMap, asm.Mov.Reg(r2, scan), asm.Add.Imm(r2, int32(scanCredit.At)),
		asm.FnMapLookupElem.Call(), asm.JEq.Imm(r0, 0, f.Yes()),
		asm.LoadMem(r1, r0, 0, asm.DWord), asm.Add.Imm(r1, 1), asm.StoreMem(r0, 0, r1, asm.DWord), asm.Ja.Label(f.Yes()),
	)
}
