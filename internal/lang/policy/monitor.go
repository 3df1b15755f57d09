package policy

// MonitorOnly makes the policy pass every packet, and count what it would have done.
// A rule that would answer a SYN lets it go on, since only the answer tells whether that would have worked.
func (p *Policy) MonitorOnly() {
	p.Monitor = true
	lists := [][]*Rule{p.Rules}
	for _, profile := range p.Profiles {
		lists = append(lists, profile.Rules)
	}
	for _, rules := range lists {
		for _, r := range rules {
			r.Monitor = r.Monitor || r.Action == SynCookie
		}
	}
}
