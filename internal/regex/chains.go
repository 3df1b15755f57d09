package regex

import (
	"slices"

	"github.com/baleen-xdp/baleen/internal/regex/chain"
	"github.com/baleen-xdp/baleen/internal/regex/dfa"
	"github.com/baleen-xdp/baleen/internal/regex/syntax"
)

// ChainsPrice is that of the pass over the chains, on a payload with few of their pieces.
const ChainsPrice = 16

// fewestReplaced searches that read every byte cost more than the pass.
const fewestReplaced = 4

// Chains can stand in for the fallback scans of some or all of the prefilters' patterns, and for searches that read every byte.
// Only the kernel's scanner uses them.
type Chains struct {
	*chain.Set
	Others     []int // the prefilters' other patterns, in order
	workBudget int
	searches   []Search // those that are still needed
}

// Decides reports whether a pattern has chains. The receiver may be nil.
func (c *Chains) Decides(pattern int) bool {
	if c == nil {
		return false
	}
	_, found := slices.BinarySearch(c.Patterns, pattern)
	return found
}

// WithChains returns the plan for a back end that has the pass. There, all patterns with chains are pending if the first is.
// Its work budget is smaller, since giving up costs less.
func (db *Database) WithChains() *Database {
	if db.Chains == nil {
		return db
	}
	plan := *db
	plan.Searches, plan.WorkBudget = db.Chains.searches, min(db.WorkBudget, db.Chains.workBudget)
	return &plan
}

// chains returns nil if the list has no use for them.
func (p *planner) chains() *Chains {
	if p.db.Whole != nil || len(p.db.Triggers) == 0 || p.ctx.Err() != nil {
		return nil
	}
	var filtered, floating []int
	for _, trigger := range p.db.Triggers {
		filtered = append(filtered, trigger.Pattern)
	}
	for _, search := range p.db.Searches {
		if !search.Anchored {
			floating = append(floating, search.Patterns...)
		}
	}
	if filtered = slices.Compact(filtered); len(floating) < fewestReplaced {
		floating = nil
	}
	trees := make([]syntax.Node, len(p.trees))
	for _, i := range slices.Concat(filtered, floating) {
		if !p.bounded[i] {
			trees[i] = p.trees[i]
		}
	}
	c := &Chains{Set: chain.Build(trees), workBudget: SetupPrice + ChainsPrice}
	if c.Set == nil {
		return nil
	}
	c.Others, c.searches = slices.DeleteFunc(filtered, c.Decides), c.replace(p.db.Searches)
	for _, i := range c.Others {
		c.workBudget += p.db.price(i)
	}
	return c
}

// replace drops the searches that the pass covers, if they are enough to pay for it. In their place it puts one that makes
// the chains pending at once. So a list whose prefilters are full does not cost a pass for each further pattern.
func (c *Chains) replace(searches []Search) []Search {
	kept := slices.DeleteFunc(slices.Clone(searches), func(s Search) bool {
		return !slices.ContainsFunc(s.Patterns, func(i int) bool { return !c.Decides(i) })
	})
	if len(searches)-len(kept) < fewestReplaced {
		return searches
	}
	undecided := &dfa.Table{Rows: append(make([]dfa.State, dfa.Initial), dfa.Undecided, dfa.Undecided)}
	return append(kept, Search{Table: undecided, Patterns: c.Patterns[:1], Anchored: true})
}
