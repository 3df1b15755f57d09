package lower

import (
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/ir/table"
)

// An actor writes what the items of a stage do when they match. For one that ends the stage, it must not go on.
type actor interface {
	act(item int)
	// actOn is act for an item that is known only at run time, and that ends the stage or does not.
	actOn(item *ir.Value, ends bool)
}

// runStage goes on if no item ends the stage.
func (p pipeline) runStage(s *stage, a actor) {
	for i, it := range s.items[:s.lead] {
		var next ir.Label
		p.expressions().need(it.match, &next)
		a.act(i)
		p.Bind(&next)
	}
	if len(s.lookups) == 0 {
		return
	}
	p.Set(p.ending, p.Const(table.NoRule))
	p.findMatches(s, true, func(item *ir.Value) { p.Set(p.ending, item) })
	p.findMatches(s, false, func(item *ir.Value) {
		if item.IsConst() {
			a.act(int(item.Imm))
		} else {
			a.actOn(item, false)
		}
	})
	var none ir.Label
	p.needAtMost(p.Get(p.ending), p.Const(uint32(len(s.items)-1)), &none)
	a.actOn(p.Get(p.ending), true)
	p.Bind(&none)
}

// findMatches calls found for the items of one kind that match, and come before the one that ends the stage so far.
func (p pipeline) findMatches(s *stage, ends bool, found func(item *ir.Value)) {
	for _, l := range s.lookups {
		if l.ends != ends {
			continue
		}
		var none ir.Label
		item := p.classify(l.classifiers)
		p.needAtMost(item, p.Const(uint32(len(s.items)-1)), &none)
		p.Branch(ir.IfGreater, p.Get(p.ending), item, nil, &none)
		p.needRest(l, item, &none)
		found(item)
		p.Bind(&none)
	}
	var done ir.Label
	for _, i := range s.linear {
		if s.items[i].ends != ends {
			continue
		}
		var next ir.Label
		p.Branch(ir.IfGreater, p.Get(p.ending), p.Const(uint32(i)), nil, &done)
		p.expressions().need(s.items[i].match, &next)
		if found(p.Const(uint32(i))); ends {
			p.Jump(&done)
		}
		p.Bind(&next)
	}
	p.Bind(&done)
}

func (p pipeline) needRest(l *lookup, item *ir.Value, no *ir.Label) {
	if len(l.rests) == 1 {
		p.expressions().need(l.rests[0], no)
		return
	}
	var holds ir.Label
	p.choose(p.Value(ir.Table, l.restOf, item), 0, len(l.rests), func(i int) {
		p.expressions().need(l.rests[i], no)
		p.Jump(&holds)
	})
	p.Bind(&holds)
}

// choose writes a binary search for x among the numbers from low up to high. A case must not go on.
func (c code) choose(x *ir.Value, low, high int, write func(i int)) {
	if high-low == 1 {
		write(low)
		return
	}
	var upper ir.Label
	middle := (low + high) / 2
	c.needAtMost(x, c.Const(uint32(middle-1)), &upper)
	c.choose(x, low, middle, write)
	c.Bind(&upper)
	c.choose(x, middle, high, write)
}

// classify builds the packet's key, as boxes.go describes it, and returns the first item that holds it.
func (p pipeline) classify(classifiers [2]uint32) *ir.Value {
	var isNarrow, classed, done ir.Label
	lookUp := func(width keyWidth, class *ir.Value, addresses ...*ir.Value) {
		p.Set(p.scratch, p.Const(table.NoRule))
		if len(p.names.data.Classifiers[classifiers[width]].Trees) > 0 {
			key := append([]*ir.Value{class, p.Get(p.port[src]), p.Get(p.port[dst])}, addresses...)
			p.Set(p.scratch, p.Value(ir.Classify, classifiers[width], key...))
		}
	}
	p.needFound(foundIP6, &isNarrow)
	p.needRoom(p.Get(p.network), ip6Size, p.Length(), &isNarrow) // always so, but the verifier cannot know
	lookUp(wide, p.Get(p.protocol), p.plus(p.Get(p.network), ip6AddressAt[src]))
	p.Jump(&done)

	p.Bind(&isNarrow)
	classIf := func(test ir.Exit, x ir.Var, c uint32, class *ir.Value) {
		p.Set(p.scratch, class)
		p.Branch(test, p.Get(x), p.Const(c), &classed, nil)
	}
	classIf(ir.IfAnyBit, p.found, foundIP, p.plus(p.Get(p.protocol), classIP))
	classIf(ir.IfAnyBit, p.found, foundARP, p.Const(classARP))
	classIf(ir.IfAnyBit, p.found, foundRARP, p.Const(classRARP))
	classIf(ir.IfEqual, p.etherType, etherIP, p.Const(classBrokenIP))
	classIf(ir.IfEqual, p.etherType, etherIP6, p.Const(classBrokenIP6))
	p.Set(p.scratch, p.Const(classOther))
	p.Bind(&classed)
	lookUp(narrow, p.Get(p.scratch), p.Get(p.address[src]), p.Get(p.address[dst]))
	p.Bind(&done)
	return p.Get(p.scratch)
}
