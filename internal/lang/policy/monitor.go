package policy

// Monitoring returns a copy of the policy that passes every packet, and counts what it would have done.
// A rule that would answer or challenge a packet lets it go on, since only the answer tells whether that would have worked.
func (p *Policy) Monitoring() *Policy {
	m := *p
	m.Monitor, m.Rules, m.Profiles, m.Routes = true, monitoring(p.Rules), nil, nil
	copies := map[*Profile]*Profile{}
	for _, profile := range p.Profiles {
		copies[profile] = new(*profile)
		copies[profile].Rules = monitoring(profile.Rules)
		m.Profiles = append(m.Profiles, copies[profile])
	}
	for _, route := range p.Routes {
		route = new(*route)
		route.Profile = copies[route.Profile]
		m.Routes = append(m.Routes, route)
	}
	return &m
}

func monitoring(rules []*Rule) []*Rule {
	copies := make([]*Rule, len(rules))
	for i, r := range rules {
		copies[i] = new(*r)
		copies[i].Monitor = r.Monitor || r.Action == SynCookie || r.Action == Challenge
	}
	return copies
}
