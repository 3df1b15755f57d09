package regex

// Stretch lets tests put matches across the seams of a scan.
const Stretch = stretch

// NewPortableMatcher returns a matcher that uses no assembly.
func (db *Database) NewPortableMatcher() *Matcher {
	m := db.NewMatcher()
	m.sieves = db.newSieves(true)
	return m
}
