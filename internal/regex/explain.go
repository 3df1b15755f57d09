package regex

// An Engine is what first looks at a payload for a pattern.
type Engine uint8

// The engines.
const (
	Anchored    Engine = iota // a search that stops when nothing can match
	Prefiltered               // a prefilter and its triggers
	Automaton                 // a search that reads every byte
)

func (e Engine) String() string { return [...]string{"anchored", "filter", "automaton"}[e] }

// An Explanation says how a pattern is scanned.
type Explanation struct {
	Line   string
	Engine Engine
	Stride int // the shortest of its prefilters
	// Fallback is set if a few chosen bytes of payload can force a fallback scan for this pattern.
	// Other patterns need one only when a payload is crowded with near misses, or share one because they have chains.
	Fallback bool
	// Weight is the most that its fallback scan costs, where one byte of a literal costs 1.
	Weight int
}

// Costly reports whether the pattern reads every byte of ordinary traffic, or can be made to.
func (e Explanation) Costly() bool { return e.Engine == Automaton || e.Fallback }

// Explain returns an explanation for each pattern.
func (db *Database) Explain() []Explanation {
	all := make([]Explanation, len(db.NFAs))
	for i := range db.NFAs {
		all[i] = Explanation{Line: db.lines[i], Engine: Prefiltered, Weight: db.price(i)}
	}
	for _, search := range db.Searches {
		for _, i := range search.Patterns {
			if all[i].Engine, all[i].Fallback = Automaton, !search.Table.Complete; search.Anchored {
				all[i].Engine = Anchored
			}
		}
	}
	for _, filter := range db.Prefilters {
		for _, entry := range filter.Entries {
			if e := &all[db.Triggers[entry.Factor].Pattern]; e.Stride == 0 || filter.Stride < e.Stride {
				e.Stride = filter.Stride
			}
		}
	}
	for _, t := range db.Triggers {
		if db.Chains.Decides(t.Pattern) {
			continue
		}
		if !t.Forward.Decides(t.Reach.Forward) || t.Backward != nil && !t.Backward.Decides(t.Reach.Backward) {
			all[t.Pattern].Fallback = true
		}
	}
	return all
}
