package scanner

import (
	"slices"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/regex"
	"github.com/baleen-xdp/baleen/internal/regex/chain"
	"github.com/baleen-xdp/baleen/internal/regex/nfa"
	"github.com/baleen-xdp/baleen/internal/regex/prefilter"
)

// This file bounds the cost of a scan. It works out from a plan how often each function can be called, and how often
// its loops can turn. What a call and a turn cost is measured in the generated code.

// Cost bounds the functions that one Call or Inline leads to, for a payload of up to a given length. That must lie in
// the frame's first buffer, and be short enough for one sweep and for bitstream programs.
func (s *Set) Cost(meter *bpfasm.Meter, index, length int) int {
	db := s.places[index]
	if len(db.NFAs) == 0 {
		return 0
	}
	c := costing{s.generator, meter, db, length}
	call := s.calls[index][len(s.calls[index])-1]
	total := meter.Own(meter.Callee(call).All())
	if !db.tuned && hasQuickLook(db.Database) {
		total += c.sweeps(s.frameSweeps, sweptFilters(db.Database)...)
	}
	if hasQuickLook(db.Database) && len(db.Prefilters) == 0 && !slices.ContainsFunc(db.Searches, outlivesLead) {
		return total
	}
	return total + c.thoroughLook() + c.fallbacks()
}

type costing struct {
	*generator
	meter  *bpfasm.Meter
	db     *placed
	length int
}

// run bounds one call of a function, without its callees, in which the heads of its loops are reached so many times.
func (c costing) run(name string, turns int) int {
	shape := c.meter.Shape(c.meter.Named(name))
	return shape.Once + max(turns-1, 0)*shape.Turn
}

func (c costing) sweeps(shared map[kernel]*bpfasm.Func, filters ...*prefilter.Filter) (total int) {
	for _, filter := range filters {
		if sweep := shared[kernelOf(filter).shared()]; sweep != nil {
			total += c.meter.Cost(sweep.All())
		}
	}
	return total
}

func leadOf(search regex.Search) int {
	if search.Guard != nil {
		return search.Guard.Lead
	} else if search.Anchored {
		return regex.LongestLead
	}
	return 0
}

func outlivesLead(search regex.Search) bool { return !search.Table.Decides(leadOf(search)) }

func (c costing) thoroughLook() int {
	calls := divideUp(len(c.db.Searches), searchesPerCall)
	total := c.run("thorough", calls+1) + c.sweeps(c.textSweeps, sweptFilters(c.db.Database)...)
	if calls > 0 {
		total += calls * c.run("searches", min(len(c.db.Searches), searchesPerCall))
	}
	for _, search := range c.db.Searches {
		total += c.search(search)
	}
	if len(c.db.Prefilters) > 0 {
		total += c.confirming()
	}
	if c.db.Whole != nil {
		total += c.search(*c.db.Whole)
	}
	if c.db.Chains != nil {
		total += c.chains()
	}
	return total
}

// search takes each race to end with its first lane. A search that cannot race only walks.
func (c costing) search(search regex.Search) int {
	lead := c.run("walk", leadOf(search))
	if !outlivesLead(search) {
		return c.run("search", 1) + lead
	}
	racing, races := c.run("walk", bytesPerWalk), 0
	for left := c.length; left >= shortestRace; races++ {
		steps := runUp + (left-runUp)/raceLanes&-stepsPerTurn
		racing, left = racing+c.run("race", steps/stepsPerTurn), left-steps
	}
	walks := c.length/bytesPerWalk + 1
	return c.run("search", max(races+1, walks)) + lead + max(racing, walks*c.run("walk", bytesPerWalk))
}

// confirming takes every probe to hit its prefilter's fullest bucket, for as long as the work budget lasts.
func (c costing) confirming() int {
	budget, reach := c.db.WorkBudget*regex.StepCost(c.length), 2*regex.LongReach
	if c.db.Whole != nil {
		budget, reach = budgetBeforeWhole+c.length/8, 2*reachBeforeWhole
	}
	var listing, probing, paid, affordable, hits int
	for _, filter := range c.db.Prefilters {
		k := kernelOf(filter)
		blocks := divideUp(c.length, k.length())
		probes := blocks*k.probes() + 1 // the quick look's last is made twice
		entries, sameGram := crowding(filter)
		block, bucket := c.run("block", k.probes()), c.run("bucket", entries)
		listing += c.run("suspects", blocks)
		all := blocks*block + probes*bucket
		if fee := probeFee(c.db.Database, filter); fee > 0 { // such prefilters share one budget
			paid, affordable = paid+all, max(affordable, (budget/fee+2)*max(block, bucket))
		} else {
			probing += all
		}
		hits += probes * sameGram
	}
	// The budget goes on fees or on bytes read, and the last hit may overdraw it.
	shape := c.meter.Shape(c.meter.Named("confirm"))
	perUnit := max(divideUp(shape.Once, regex.ConfirmFee), shape.Turn)
	return listing + probing + min(paid, affordable) + min(hits*c.run("confirm", reach), budget*perUnit+c.run("confirm", reach)+shape.Once)
}

// chains takes each lane to hold the text whose hits cost most, and each link to hold.
func (c costing) chains() int {
	const stretch = 8 // bytes; the search for that text takes time in proportion
	whole := func(name string) int { return c.meter.Cost(c.meter.Named(name).All()) }
	offer := c.meter.Shape(c.meter.Named("offer"))
	perLane := offer.Once + laneBytes/stretch*c.db.Chains.Heaviest(stretch, func(l chain.Link) int {
		_, tests := compareOf(l)
		cost := c.run("link", len(tests)+1)
		if l.Next == chain.None { // each hit has one such link
			return cost + offer.Turn
		}
		return cost + c.run("links", 1)
	})
	perChunk := whole("spot") + chunkLanes*perLane
	if c.most.chains.classes > 0 {
		perChunk += divideUp(c.most.chains.classes, runsPerWord) * whole("runs")
	}
	chunks := divideUp(c.length, chunkBytes)
	return c.run("chains", chunks+divideUp(len(c.db.NFAs), 64)) + chunks*perChunk + c.run("links", 2)
}

// crowding returns the most entries in one bucket, and the most with one gram.
func crowding(filter *prefilter.Filter) (inBucket, withGram int) {
	for i, end := range filter.Buckets[1:] {
		inBucket = max(inBucket, int(end-filter.Buckets[i]))
	}
	counts := map[uint32]int{}
	for _, entry := range filter.Entries {
		counts[entry.Gram]++
		withGram = max(withGram, counts[entry.Gram])
	}
	return inBucket, withGram
}

// mayBePending lists the patterns that can get a fallback scan.
func (c costing) mayBePending() (patterns []int) {
	if c.db.Chains != nil {
		patterns = slices.Clone(c.db.Chains.Others)
	} else if len(c.db.Prefilters) > 0 && c.db.Whole == nil {
		for i := range c.db.NFAs {
			patterns = append(patterns, i)
		}
		return patterns
	}
	for _, search := range c.db.Searches {
		if !search.Table.Complete {
			patterns = append(patterns, search.Patterns...)
		}
	}
	return patterns
}

// fallbacks takes each fallback scan to run to its end.
func (c costing) fallbacks() (total int) {
	patterns := c.mayBePending()
	if len(patterns) == 0 && c.db.Chains == nil {
		return 0
	}
	words := divideUp(len(c.db.NFAs), 64)
	total = words*c.run("fallback", min(len(c.db.NFAs), 64)+1) + (c.scratch.pendingWords-words)*c.run("fallback", 1)
	rows, packs := 0, map[offset]bool{}
	for _, i := range patterns {
		switch program, at := c.db.Bitstreams[i], c.db.nfas[i]; {
		case program != nil:
			calls := len(program)/opsPerCall + 1
			total += c.run("bitstream", calls) + (calls-1)*c.run("ops", opsPerCall) + c.run("ops", len(program)%opsPerCall+1)
			rows = c.run("rows", c.length/64+2)
		case at&isPack == 0:
			total += c.nfa(c.db.NFAs[i], c.value(record{known: at}, nfaSizeClass))
		case !packs[at]:
			calls := c.length/bytesPerCopy + 1
			total, packs[at] = total+c.run("pack", calls+1)+calls*c.meter.Cost(c.meter.Named("feed_pack").All()), true
		}
	}
	return total + rows
}

func (c costing) nfa(m *nfa.BitParallel, size int64) int {
	const alone = 2 // the last byte and the end each take a feed and a step
	jumps := max(len(m.Jumps), nfa.NarrowJumps)
	calls := divideUp(jumps, jumpsPerCall)
	step := c.run("step", calls+1+m.Words) + calls*c.run("jumps", min(jumps, jumpsPerCall))
	var feed int
	switch size {
	case narrowSize:
		feed = c.run("feed", 1) + c.run("narrow", bytesPerFeed)
	case mediumSize:
		const parts = bytesPerFeed / bytesPerMedium
		feed = c.run("feed", parts) + parts*c.run("medium", bytesPerMedium)
	default:
		feed = c.run("feed", bytesPerFeed) + bytesPerFeed*step
	}
	feeds := divideUp(c.length, bytesPerFeed)
	return c.run("nfa", feeds+alone) + feeds*feed + alone*(c.run("feed", 1)+step)
}
