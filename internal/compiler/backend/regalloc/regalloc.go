// Package regalloc gives each value of a function one home for its whole life, by linear scan.
// The graph is acyclic and its blocks are in order, so a value lives from its definition to its last use in that order.
package regalloc

import (
	"slices"

	"github.com/baleen-xdp/baleen/internal/ir"
)

// A Kind is a kind of home.
type Kind uint8

// The kinds. Constants and lengths have no home, nor has a value that nothing uses.
const (
	Nowhere Kind = iota
	Register
	Slot
)

// A Home is a register, by the machine's own number, or a slot of memory, counted from 0.
type Home struct {
	Kind  Kind
	Index int
}

// A Life is the stretch of code in which a value is needed.
type Life struct {
	Value      *ir.Value
	Last       *ir.Block // of the last use
	Uses       int
	start, end int
	reads      []place
}

// A place is a moment in a block. Moments count up through the whole function.
type place struct {
	block *ir.Block
	now   int
}

// A Machine describes the registers of a target.
type Machine struct {
	// Volatile registers do not survive a value for which Clobbers is true. Its operands and its result may use them.
	Volatile []int
	Clobbers func(*ir.Value) bool
	// Preserved returns the registers that do survive, in the given block.
	Preserved func(*ir.Block) []int
	// InMemory reports whether a value must live in a slot.
	InMemory func(Life) bool
}

// An Allocation is the homes of a function's values. A result may share its home with an operand that it outlives.
type Allocation struct {
	homes []Home
	uses  []int
	Slots int
}

// Home returns where a value lives.
func (a *Allocation) Home(v *ir.Value) Home { return a.homes[v.ID] }

// Uses returns how often a value is read.
func (a *Allocation) Uses(v *ir.Value) int { return a.uses[v.ID] }

// Allocate finds homes.
func Allocate(f *ir.Func, m Machine) *Allocation {
	lives, clobbers := measure(f, m)
	a := &Allocation{homes: make([]Home, f.NumValues), uses: make([]int, f.NumValues)}
	var active []*Life
	for _, life := range lives {
		active = slices.DeleteFunc(active, func(other *Life) bool { return other.end <= life.start })
		if a.uses[life.Value.ID] = life.Uses; life.Uses == 0 || m.InMemory(*life) {
			continue
		}
		registers := m.Preserved(life.Value.Block)
		if !clobbers.threaten(life) {
			registers = slices.Concat(m.Volatile, registers)
		}
		active = a.takeRegister(life, registers, active)
	}
	a.assignSlots(lives)
	return a
}

// measure returns the lives in the order of their starts, and the places that clobber registers.
func measure(f *ir.Func, m Machine) (lives []*Life, clobbers clobberings) {
	byID, now := make([]Life, f.NumValues), 0
	for _, b := range f.Blocks {
		define := func(v *ir.Value) {
			byID[v.ID] = Life{Value: v, Last: b, start: now, end: now}
			lives = append(lives, &byID[v.ID])
		}
		use := func(values ...*ir.Value) {
			for _, v := range values {
				life := &byID[v.ID]
				life.end, life.Last, life.Uses = now, b, life.Uses+1
				life.reads = append(life.reads, place{b, now})
			}
		}
		now++
		clobbers.blockStarts = append(clobbers.blockStarts, now)
		for _, phi := range b.Phis {
			define(phi)
		}
		for _, v := range b.Values {
			now++
			use(v.Args...)
			define(v)
			if m.Clobbers(v) {
				clobbers.moments = append(clobbers.moments, now)
			}
		}
		now++
		use(b.Operands()...)
		for _, succ := range b.Succs {
			for _, phi := range succ.Block.Phis {
				use(phi.Args[succ.Index])
			}
		}
	}
	clobbers.blockStarts = append(clobbers.blockStarts, now+1)
	return lives, clobbers
}

// takeRegister gives life a free register, or else that of the value that lives longest, which goes to memory.
func (a *Allocation) takeRegister(life *Life, registers []int, active []*Life) []*Life {
	var free []Home
	victim := life
	for _, register := range registers {
		home := Home{Register, register}
		i := slices.IndexFunc(active, func(other *Life) bool { return a.Home(other.Value) == home })
		if i < 0 {
			free = append(free, home)
		} else if active[i].end > victim.end {
			victim = active[i]
		}
	}
	switch {
	case len(free) > 0:
		a.homes[life.Value.ID] = a.prefer(life.Value, free)
	case victim == life:
		return active
	default:
		a.homes[life.Value.ID], a.homes[victim.Value.ID] = a.Home(victim.Value), Home{}
		active = slices.DeleteFunc(active, func(other *Life) bool { return other == victim })
	}
	return append(active, life)
}

// prefer picks the home of an operand if that is free, which saves a move.
func (a *Allocation) prefer(v *ir.Value, free []Home) Home {
	for _, arg := range v.Args {
		if slices.Contains(free, a.Home(arg)) {
			return a.Home(arg)
		}
	}
	return free[0]
}

// assignSlots houses the rest. The phis of a block first claim the slots of their arguments, all of them, before any takes another.
func (a *Allocation) assignSlots(lives []*Life) {
	var busyUntil []int
	take := func(life *Life, slot int) {
		a.homes[life.Value.ID], busyUntil[slot] = Home{Slot, slot}, life.end
	}
	homeless := func(life *Life) bool { return life.Uses > 0 && a.Home(life.Value).Kind == Nowhere }
	for len(lives) > 0 {
		together := 1
		for together < len(lives) && lives[together].start == lives[0].start {
			together++
		}
		for _, life := range lives[:together] {
			for _, arg := range life.Value.Args {
				if home := a.Home(arg); homeless(life) && home.Kind == Slot && busyUntil[home.Index] <= life.start {
					take(life, home.Index)
				}
			}
		}
		for _, life := range lives[:together] {
			if !homeless(life) {
				continue
			}
			slot := slices.IndexFunc(busyUntil, func(end int) bool { return end <= life.start })
			if slot < 0 {
				slot, busyUntil = len(busyUntil), append(busyUntil, 0)
			}
			take(life, slot)
		}
		lives = lives[together:]
	}
	a.Slots = len(busyUntil)
}
