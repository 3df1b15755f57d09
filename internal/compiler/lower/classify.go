package lower

import (
	"github.com/baleen-xdp/baleen/internal/compiler/dialect"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/ir/table"
	"github.com/baleen-xdp/baleen/internal/packet"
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
		if p.ctx.Err() != nil {
			return
		}
		var next ir.Label
		p.expressions().Need(it.match, &next)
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
	p.NeedAtMost(p.Get(p.ending), p.Const(uint32(len(s.items)-1)), &none)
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
		item := p.classify(l)
		p.NeedAtMost(item, p.Const(uint32(len(s.items)-1)), &none)
		p.Branch(ir.IfGreater, p.Get(p.ending), item, nil, &none)
		p.needRest(l, item, &none)
		found(item)
		p.Bind(&none)
	}
	var done ir.Label
	for _, i := range s.linear {
		if s.items[i].ends != ends || p.ctx.Err() != nil {
			continue
		}
		var next ir.Label
		p.Branch(ir.IfGreater, p.Get(p.ending), p.Const(uint32(i)), nil, &done)
		p.expressions().Need(s.items[i].match, &next)
		found(p.Const(uint32(i)))
		if ends {
			p.Jump(&done)
		}
		p.Bind(&next)
	}
	p.Bind(&done)
}

func (p pipeline) needRest(l *lookup, item *ir.Value, no *ir.Label) {
	if len(l.rests) == 1 {
		p.expressions().Need(l.rests[0], no)
		return
	}
	var holds ir.Label
	p.choose(p.Value(ir.Table, l.restOf, item), len(l.rests), func(i int) {
		p.expressions().Need(l.rests[i], no)
		p.Jump(&holds)
	})
	p.Bind(&holds)
}

// choose writes a binary search for x among the numbers below count. A case must not go on.
func (p pipeline) choose(x *ir.Value, count int, write func(i int)) {
	p.chooseRange(x, func(i int) uint32 { return uint32(i) }, 0, count, write)
}

// chooseRange does so among the ranges from low up to high, each of which ends where the next starts.
func (p pipeline) chooseRange(x *ir.Value, start func(i int) uint32, low, high int, write func(i int)) {
	if high-low == 1 {
		write(low)
		return
	}
	var upper ir.Label
	middle := (low + high) / 2
	p.NeedAtMost(x, p.Const(start(middle)-1), &upper)
	p.chooseRange(x, start, low, middle, write)
	p.Bind(&upper)
	p.chooseRange(x, start, middle, high, write)
}

// classify builds the packet's key, as boxes.go describes it, and returns the first item that holds it.
func (p pipeline) classify(l *lookup) *ir.Value {
	var isNarrow, classed, done ir.Label
	lookUp := func(width keyWidth, class *ir.Value, addresses ...*ir.Value) {
		p.Set(p.scratch, p.Const(table.NoRule))
		if len(p.names.data.Classifiers[l.classifiers[width]].Trees) > 0 {
			key := append([]*ir.Value{class, p.Get(p.port[dialect.Src]), p.Get(p.port[dialect.Dst])}, addresses...)
			p.Set(p.scratch, p.Value(ir.Classify, l.classifiers[width], key...))
		}
	}
	p.needFound(foundIP6, &isNarrow)
	p.NeedRoom(p.Get(p.network), packet.IPv6Size, p.Length(), &isNarrow) // always so, but the verifier cannot know
	lookUp(wide, p.Get(p.protocol), p.Plus(p.Get(p.network), dialect.IPv6AddressAt[dialect.Src]))
	p.Jump(&done)

	p.Bind(&isNarrow)
	classIf := func(test ir.Exit, x ir.Var, c uint32, class *ir.Value) {
		p.Set(p.scratch, class)
		p.Branch(test, p.Get(x), p.Const(c), &classed, nil)
	}
	classIf(ir.IfAnyBit, p.found, foundIP, p.Plus(p.Get(p.protocol), classIP))
	classIf(ir.IfAnyBit, p.found, foundARP, p.Const(classARP))
	classIf(ir.IfAnyBit, p.found, foundRARP, p.Const(classRARP))
	classIf(ir.IfEqual, p.etherType, packet.EtherIPv4, p.Const(classBrokenIP))
	classIf(ir.IfEqual, p.etherType, packet.EtherIPv6, p.Const(classBrokenIP6))
	p.Set(p.scratch, p.Const(classOther))
	p.Bind(&classed)
	if l.endpoints != nil {
		var absent ir.Label
		p.Set(p.scratch, p.needEndpoint(l.endpoints, p.Get(p.scratch), &absent))
		p.Jump(&done)
		p.Bind(&absent)
	}
	lookUp(narrow, p.Get(p.scratch), p.Get(p.address[dialect.Src]), p.Get(p.address[dialect.Dst]))
	p.Bind(&done)
	return p.Get(p.scratch)
}
