package regex

// Stretch lets tests put matches across the seams of a scan.
const Stretch = stretch

// NewPortableMatcher returns a matcher that uses no assembly.
func (db *Database) NewPortableMatcher() *Matcher {
	m := db.NewMatcher()
	m.sieves = db.newSieves(true)
	return m
}

// SpentTotals has no work left for automata, and perhaps no room for prefilters.
func SpentTotals(prefiltersToo bool) *Totals {
	t := &Totals{automataWork: maxAutomataWork + 1}
	if prefiltersToo {
		t.entries = maxTotalEntries + 1
	}
	return t
}

// Shares returns the part that is spent of each budget that has a slower way.
func (t *Totals) Shares() []float64 {
	return []float64{
		float64(t.automataWork) / maxAutomataWork, float64(t.joinWork) / maxJoinWork, float64(t.sites) / maxSiteWork, float64(t.entries) / maxTotalEntries,
	}
}
