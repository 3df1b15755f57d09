package verdict

import (
	"iter"
	"slices"
)

// A Tally is the value of a counter, laid out as the kernel's maps hold it.
type Tally struct {
	Packets uint64 `json:"packets"`
	Bytes   uint64 `json:"bytes"`
}

// Add adds other to t.
func (t *Tally) Add(other Tally) {
	t.Packets += other.Packets
	t.Bytes += other.Bytes
}

// A Counter is a label with its value.
type Counter struct {
	Label
	Tally
}

// Totals sum up decided packets by outcome.
type Totals struct {
	Passed   Tally `json:"passed"`
	Dropped  Tally `json:"dropped"`
	Answered Tally `json:"answered"`
}

// Packets counts those of every outcome.
func (t Totals) Packets() uint64 { return t.Passed.Packets + t.Dropped.Packets + t.Answered.Packets }

// Add counts packets under the outcome of their verdict, if that is final.
func (t *Totals) Add(v Verdict, tally Tally) {
	switch v.Outcome() {
	case Passed:
		t.Passed.Add(tally)
	case Dropped:
		t.Dropped.Add(tally)
	case Answered:
		t.Answered.Add(tally)
	}
}

// RouteTotals are the totals of one route, with what shared rules decided on it.
type RouteTotals struct {
	Route   string `json:"route"`
	Profile string `json:"profile"`
	Totals
}

// A Reading is the counters of a policy at one moment: a tally for each label.
type Reading struct {
	Labels  []Label
	Tallies []Tally
}

// Rules yields the counters of rules, each with its index.
func (r Reading) Rules() iter.Seq2[int, Counter] {
	return func(yield func(int, Counter) bool) {
		for i, label := range r.Labels {
			if label.Kind() == OfRule && !yield(i, Counter{label, r.Tallies[i]}) {
				return
			}
		}
	}
}

// Totals counts each decided packet once.
func (r Reading) Totals() (totals Totals) {
	for _, rule := range r.Rules() {
		totals.Add(rule.Verdict, rule.Tally)
	}
	return totals
}

// ByRoute returns a sum for each route and each final verdict that it can give, in the policy's order. Their Rule is empty.
func (r Reading) ByRoute() []Counter {
	var sums []Counter
	index := map[Label]int{}
	for i, label := range r.Labels {
		if label.Route == "" || !label.Verdict.Final() {
			continue
		}
		label.Rule = ""
		if _, seen := index[label]; !seen {
			index[label] = len(sums)
			sums = append(sums, Counter{Label: label})
		}
		sums[index[label]].Add(r.Tallies[i])
	}
	return sums
}

// CookieCounts returns how many SYN cookies the filter has sent, and how many ACKs it has dropped for lack of a valid one.
func (r Reading) CookieCounts() (sent, refused uint64) {
	for i, label := range r.Labels {
		switch kind := label.Kind(); {
		case kind == OfRule && label.Verdict == SynCookie:
			sent += r.Tallies[i].Packets
		case kind == OfBadCookies && label.Verdict == Drop: // a policy that only monitors refuses none
			refused += r.Tallies[i].Packets
		}
	}
	return sent, refused
}

// A Summary is a Reading as `status` and `replay` report it. Its JSON is stable.
type Summary struct {
	Totals
	Routes []RouteTotals `json:"routes"`
	Rules  []Counter     `json:"rules"`
}

// Summary lists routes and rules in the policy's order.
func (r Reading) Summary() Summary {
	s := Summary{Totals: r.Totals(), Routes: []RouteTotals{}, Rules: []Counter{}}
	for _, rule := range r.Rules() {
		s.Rules = append(s.Rules, rule)
	}
	index := map[RouteTotals]int{}
	for _, sum := range r.ByRoute() {
		route := RouteTotals{Route: sum.Route, Profile: sum.Profile}
		if _, seen := index[route]; !seen {
			index[route] = len(s.Routes)
			s.Routes = append(s.Routes, route)
		}
		s.Routes[index[route]].Add(sum.Verdict, sum.Tally)
	}
	return s
}

// RouteSummary has only what concerns one route. Its totals include what shared and added rules decided on it.
func (r Reading) RouteSummary(name string) Summary {
	var own Reading
	for i, label := range r.Labels {
		if label.Route == name {
			own.Labels, own.Tallies = append(own.Labels, label), append(own.Tallies, r.Tallies[i])
		}
	}
	s := own.Summary()
	s.Totals = Totals{}
	for _, sum := range own.ByRoute() {
		s.Add(sum.Verdict, sum.Tally)
	}
	return s
}

// CanAnswer reports whether any rule may answer a packet.
func (s Summary) CanAnswer() bool {
	return slices.ContainsFunc(s.Rules, func(rule Counter) bool { return rule.Verdict.Outcome() == Answered })
}
