package lower

import (
	"slices"

	"github.com/baleen-xdp/baleen/internal/compiler/dialect"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/ir/table"
	"github.com/baleen-xdp/baleen/internal/lang/expr"
)

const (
	// minLookupNodes is the size of expressions, in nodes, from which a classifier beats testing them in turn.
	minLookupNodes = 160
	// lookupNodes is what the code of a lookup weighs, in nodes.
	lookupNodes = 25
	maxLayers   = 4
)

// An item is a rule or a route.
type item struct {
	match expr.Expr
	// ends is set if a packet that matches meets no later item.
	ends bool
	// A stage puts its items in the order of their ranks where that changes no verdict, so a route keeps its number here.
	rank  uint32
	route int
}

// A stage is the plan for a list of items. None of them has ordered effects (see runsInTurn), so their tests can be
// made in any order. The first item that matches and decides ends the stage. Items that only count do so if they come before it.
type stage struct {
	items []item
	// The first lead items are tested in turn, before any lookup. Of the others, those in linear are in no lookup.
	lead   int
	linear []int
	// lookups holds first, if there is one, the lookup of the items that end the stage and test only the key.
	lookups []*lookup
}

// A lookup finds the first of some items whose keys hold the packet's. Unless that item is sure to end the stage,
// no later one may be missed, so the items of such a lookup have no key in common.
type lookup struct {
	ends        bool
	classifiers [2]uint32      // by width
	endpoints   *endpointTable // or nil
	// rests are the different tests that remain to be made, and restOf is the table that gives each item's.
	rests  []expr.Expr
	restOf uint32
}

type splitItem struct {
	index, nodes int
	keys         region
	rest         []expr.Expr
	// shadowed is set if an earlier item may have a key in common. Only findShadows sets it.
	shadowed bool
}

func (it *splitItem) moveTo(index int) {
	it.index = index
	for _, boxes := range it.keys {
		for b := range boxes {
			boxes[b].Rule = uint32(index)
		}
	}
}

func countNodes(e expr.Expr) int {
	nodes := 1
	if e != nil {
		expr.Walk(e, func(expr.Expr) { nodes++ })
	}
	return nodes
}

// memoryPerBox is about what a box takes while its classifier is built.
const memoryPerBox = 400

// planStage takes, for a list of very many routes, the end of a packet at which their servers are.
func planStage(items []item, servers *dialect.End, data *ir.Data, b *budget) *stage {
	s := &stage{items: items, lead: len(items)}
	var settled, ending, counting []*splitItem
	boxes := 0
	for i, it := range items {
		keys, rest := b.splitter.split(it.match)
		count := len(keys[narrow]) + len(keys[wide])
		if boxes += count; !b.addBoxes(count) {
			return s
		}
		part := &splitItem{index: i, nodes: countNodes(it.match), keys: keys, rest: rest}
		for _, term := range rest {
			part.nodes -= countNodes(term) - 1
		}
		part.moveTo(i)
		switch {
		case part.nodes == 1 && it.match != nil: // the key says nothing
		case !it.ends:
			counting = append(counting, part)
		case rest == nil:
			settled = append(settled, part)
		default:
			ending = append(ending, part)
		}
	}
	if !b.reserve(boxes * memoryPerBox) {
		return s
	}
	if servers != nil {
		s.sortByRank(settled, findShadows(settled, len(items)))
	}
	lookedUp := make([]bool, len(items))
	for i, group := range slices.Concat([][]*splitItem{settled}, layers(ending), layers(counting)) {
		nodes := 0
		for _, part := range group {
			nodes += part.nodes
		}
		if nodes >= minLookupNodes {
			l := &lookup{ends: items[group[0].index].ends}
			if i == 0 && servers != nil {
				l.endpoints = takeEndpoints(group, *servers, data)
			}
			l.addTables(group, len(items), data)
			s.lookups, s.lead = append(s.lookups, l), min(s.lead, group[0].index)
			for _, part := range group {
				lookedUp[part.index] = true
			}
		}
	}
	for i := s.lead; i < len(items); i++ {
		if !lookedUp[i] {
			s.linear = append(s.linear, i)
		}
	}
	return s
}

func boxesOf(parts []*splitItem, width keyWidth) (boxes []table.Box) {
	for _, part := range parts {
		boxes = append(boxes, part.keys[width]...)
	}
	return boxes
}

// layers sorts items into groups within which no two have a key in common, and leaves out those that fit none.
func layers(parts []*splitItem) [][]*splitItem {
	earlier, layerOf := map[uint32][]uint32{}, map[uint32]int{}
	for _, width := range []keyWidth{narrow, wide} {
		table.Overlaps(boxesOf(parts, width),
			func(a, b uint32) { earlier[max(a, b)] = append(earlier[max(a, b)], min(a, b)) },
			func(crowded uint32) { layerOf[crowded] = maxLayers })
	}
	groups := make([][]*splitItem, maxLayers)
	for _, part := range parts {
		index := uint32(part.index)
		for layerOf[index] < maxLayers && slices.ContainsFunc(earlier[index], func(other uint32) bool { return layerOf[other] == layerOf[index] }) {
			layerOf[index]++
		}
		if layer := layerOf[index]; layer < maxLayers {
			groups[layer] = append(groups[layer], part)
		}
	}
	return groups
}

func (l *lookup) addTables(parts []*splitItem, items int, data *ir.Data) {
	first := uint32(len(data.Classifiers))
	l.classifiers = [2]uint32{first, first + 1}
	data.Classifiers = append(data.Classifiers,
		table.NewClassifier(boxesOf(parts, narrow), narrowWords, 0), table.NewClassifier(boxesOf(parts, wide), wideWords, wideTail))

	restOf, numbers := make([]uint32, items), map[string]uint32{}
	for _, part := range parts {
		var rest expr.Expr
		var text string
		if part.rest != nil {
			rest = &expr.And{Terms: part.rest}
			text = expr.Format(rest)
		}
		number, known := numbers[text]
		if !known {
			number = uint32(len(l.rests))
			numbers[text], l.rests = number, append(l.rests, rest)
		}
		restOf[part.index] = number
	}
	if len(l.rests) > 1 {
		l.restOf = addTable(data, restOf)
	}
}

func addTable(data *ir.Data, words []uint32) uint32 {
	data.Tables = append(data.Tables, words)
	return uint32(len(data.Tables) - 1)
}

// nodes is the size of the stage's code.
func (s *stage) nodes() (nodes int) {
	for _, it := range s.items[:s.lead] {
		nodes += countNodes(it.match)
	}
	for _, i := range s.linear {
		nodes += countNodes(s.items[i].match)
	}
	for _, l := range s.lookups {
		nodes += lookupNodes
		for _, rest := range l.rests {
			nodes += countNodes(rest)
		}
	}
	return nodes
}
