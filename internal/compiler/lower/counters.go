package lower

import (
	"slices"

	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/memory"
	"github.com/baleen-xdp/baleen/internal/source"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// maxCounters keeps one copy of the counters to 16 MiB.
const maxCounters = 1 << 20

// maxLabelBytes bounds the names of all counters, which are written out for each in the pins and the metrics.
const maxLabelBytes = 256 * maxCounters

// counters numbers a policy's labels. All the routes to a profile share its code, so each has
// a run of counters in the same order, and the code adds an offset to the start of the run.
type counters struct {
	labels     []verdict.Label
	order      verdict.Order
	labelBytes int64
	malformed  uint32
	badCookies uint32
	spared     uint32
	topLevel   runLayout // of a run that starts at 0
	routes     []uint32  // the start of each route's run
	profiles   map[*policy.Profile]runLayout
}

// A runLayout gives offsets in a run, but for a shared rule the counter itself.
type runLayout struct {
	rules, outbound []uint32
	// stride is the distance from one counter of a run to the next.
	stride uint32
	// fallback counts the default verdict. If that is a drop, the next counter is for essential packets.
	fallback uint32
	// decidedByShared counts for the route what shared rules decide. Its drops include those of added rules.
	decidedByShared map[verdict.Verdict]uint32
	// labels are those of a profile's first route.
	labels     []verdict.Label
	firstRoute int
}

// counter returns one of a rule's counters, given the first one's entry in a runLayout, and the start of a run.
func (l runLayout) counter(r *policy.Rule, entry, run uint32, nth int) uint32 {
	if r.Shared {
		return entry + uint32(nth)
	}
	return run + entry + uint32(nth)*l.stride
}

func ruleVerdict(r *policy.Rule) verdict.Verdict {
	switch {
	case r.Action == policy.Count:
		return verdict.Count
	case r.Monitor && r.Action == policy.Trust:
		return verdict.WouldTrust
	case r.Echo != nil:
		return verdict.Expect
	case r.Action == policy.Trust:
		return verdict.Trust
	case r.Monitor && r.Action == policy.Pass:
		return verdict.WouldPass
	case r.Monitor && r.Action == policy.SynCookie:
		return verdict.WouldSynCookie
	case r.Action == policy.SynCookie:
		return verdict.SynCookie
	case r.Monitor && r.Action == policy.Challenge:
		return verdict.WouldChallenge
	case r.Action == policy.Challenge:
		return verdict.Challenge
	case r.Monitor:
		return verdict.WouldDrop
	default:
		return finalVerdict(r.Action)
	}
}

// excessVerdict is for the packets over the limit on a rule's replies.
func excessVerdict(r *policy.Rule) verdict.Verdict {
	if r.Monitor {
		return verdict.WouldDrop
	}
	return verdict.Drop
}

// ruleVerdicts has one for each of a rule's counters.
func ruleVerdicts(r *policy.Rule) []verdict.Verdict {
	verdicts := []verdict.Verdict{ruleVerdict(r)}
	if excessCounter(r) > 0 {
		verdicts = append(verdicts, excessVerdict(r))
	}
	if !r.Monitor && (r.Echo != nil || r.Method.Proves()) {
		verdicts = append(verdicts, verdict.Trust)
	}
	return verdicts
}

func finalVerdict(action policy.Action) verdict.Verdict {
	if action == policy.Drop {
		return verdict.Drop
	}
	return verdict.Pass
}

func newCounters(p *policy.Policy) (*counters, error) {
	if p.Ahead != nil {
		return addedCounters(p), nil
	}
	c := &counters{topLevel: runLayout{stride: 1}, profiles: map[*policy.Profile]runLayout{}, labels: make([]verdict.Label, 0, likelyCounters(p))}
	if !p.JudgeMalformed {
		c.malformed = c.add(verdict.Label{Rule: verdict.MalformedRule, Verdict: verdict.Drop})
	}
	for _, r := range p.Rules {
		c.topLevel.rules = append(c.topLevel.rules, c.addOwn(verdict.Label{}, r))
	}
	c.topLevel.outbound = c.addOutbound(verdict.Label{}, p.Outbound, 0)
	for _, route := range p.Routes {
		c.addRoute(route)
		if len(c.labels)-len(c.routes) > maxCounters { // each route's counter for added rules comes on top
			return nil, route.Name.Diagnose(source.Faultf(route.Name.Span(), "the policy needs more than %d counters", maxCounters).
				WithHint("each route counts each rule of its profile; `shared: true` gives a rule one counter for all routes"))
		}
		if c.labelBytes > maxLabelBytes && !p.Stored {
			return nil, route.Name.Diagnose(source.Faultf(route.Name.Span(), "the names of the policy's counters pass the limit of %d MiB", maxLabelBytes>>20).
				WithHint("each counter holds the names of its route, profile and rule; a route with no `name` is named after its match"))
		}
	}
	const copies = 3 // of the names, while they are encoded
	if err := memory.Room(copies * c.labelBytes); err != nil {
		return nil, err
	}
	c.topLevel.fallback = c.addDefault(verdict.Label{}, p.Default)
	if p.AsksSockets() {
		c.badCookies = c.add(verdict.BadCookiesLabel())
	}
	if p.Monitor {
		c.monitorOnly()
	}
	if len(c.labels) > mostByRoute && len(c.routes) > len(c.profiles) {
		c.renumberByRule(p.Routes)
	}
	return c, nil
}

// likelyCounters saves growing a slice of megabytes. It is capped, since rules may be shared.
func likelyCounters(p *policy.Policy) (count int) {
	for _, route := range p.Routes {
		count += 2 + 3*(len(route.Profile.Rules)+len(route.Profile.Outbound))/2
	}
	return min(count, 32*len(p.Routes), maxCounters/4) + len(p.Rules)
}

func (c *counters) add(label verdict.Label) uint32 {
	c.labelBytes += int64(len(label.Route) + len(label.Profile) + len(label.Rule))
	c.labels = append(c.labels, label)
	return uint32(len(c.labels) - 1)
}

func (c *counters) addRule(where verdict.Label, rule string, v verdict.Verdict) uint32 {
	where.Rule, where.Verdict = rule, v
	return c.add(where)
}

// addOwn returns the first of a rule's counters.
func (c *counters) addOwn(where verdict.Label, r *policy.Rule) uint32 {
	first := uint32(len(c.labels))
	for _, v := range ruleVerdicts(r) {
		c.addRule(where, r.Name.Text, v)
	}
	return first
}

// addOutbound returns the first counter of each rule, counted from the start of a run.
func (c *counters) addOutbound(where verdict.Label, rules []*policy.Rule, start uint32) (offsets []uint32) {
	for _, r := range rules {
		named := *r
		named.Name = r.Name.Renamed(verdict.OutboundPrefix + r.Name.Text)
		offsets = append(offsets, c.addOwn(where, &named)-start)
	}
	return offsets
}

func (c *counters) addDefault(where verdict.Label, fallback policy.Default) uint32 {
	counter := c.addRule(where, verdict.DefaultRule, finalVerdict(fallback.Action))
	if fallback.Action == policy.Drop {
		c.addRule(where, verdict.EssentialRule, verdict.Pass)
	}
	return counter
}

func (c *counters) addRoute(route *policy.Route) {
	profile := route.Profile
	layout, known := c.profiles[profile]
	if known {
		c.routes = append(c.routes, uint32(len(c.labels)))
		for _, label := range layout.labels {
			label.Route = route.Name.Text
			c.add(label)
		}
		return
	}
	layout = runLayout{rules: make([]uint32, len(profile.Rules)), stride: 1, firstRoute: len(c.routes)}
	for i, r := range profile.Rules {
		if r.Shared {
			layout.rules[i] = c.addOwn(verdict.Label{Profile: profile.Name.Text}, r)
		}
	}
	start, where := uint32(len(c.labels)), verdict.Label{Route: route.Name.Text, Profile: profile.Name.Text}
	layout.decidedByShared = map[verdict.Verdict]uint32{}
	for i, r := range profile.Rules {
		if !r.Shared {
			layout.rules[i] = c.addOwn(where, r) - start
			continue
		}
		for _, v := range ruleVerdicts(r) {
			if _, counted := layout.decidedByShared[v]; v.Final() && !counted {
				layout.decidedByShared[v] = c.add(verdict.SharedRulesLabel(where.Route, where.Profile, v)) - start
			}
		}
	}
	layout.fallback = c.addDefault(where, profile.Default) - start
	if _, counted := layout.decidedByShared[verdict.Drop]; !counted {
		layout.decidedByShared[verdict.Drop] = c.add(verdict.SharedRulesLabel(where.Route, where.Profile, verdict.Drop)) - start
	}
	layout.outbound = c.addOutbound(where, profile.Outbound, start)
	layout.labels = slices.Clone(c.labels[start:])
	c.routes, c.profiles[profile] = append(c.routes, start), layout
}
