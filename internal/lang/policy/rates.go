package policy

// LimitsRates reports whether any rule has a limit, so that a verdict can depend on the packets before it.
func (p *Policy) LimitsRates() bool { return p.anyRule(func(r *Rule) bool { return r.Limit != nil }) }
