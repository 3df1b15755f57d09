package guard

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/baleen-xdp/baleen/internal/added"
	"github.com/baleen-xdp/baleen/internal/guard/attack"
	"github.com/baleen-xdp/baleen/internal/inspect/learn"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/packet"
)

const (
	// The search looks at so many samples of the flood, examples of its target, and examples of other addresses.
	searchedFlood, searchedOwn, searchedOthers = 600, 3000, 1000
	// A signature must cover leastShare of the flood. One that rests on what a sender can change must cover manySources.
	leastShare, manySources = 0.1, 50
	// With provenExamples of a service, a trial means something.
	provenExamples = 50
)

// A trial holds the normal traffic that a flood's signatures must spare.
type trial struct {
	*planner
	own, others []frame
	// suspects are the samples that the signatures should cover: those of sources that came after trusted, if they are the flood.
	suspects    samples
	trusted     time.Time
	ofNewcomers bool
}

func (p *planner) newTrial() *trial {
	t := &trial{planner: p, suspects: p.left, trusted: p.now}
	isOwn := func(k laneKey) bool { return k.Key.Prefix.Overlaps(p.Prefix) }
	t.own, t.others = p.baseline.examples.where(isOwn), p.baseline.examples.where(func(k laneKey) bool { return !isOwn(k) })
	// The foot of a slow ramp has passed for normal, and its senders have become regulars.
	if start, ramps := p.baseline.levels.rampStart(p.key, p.now); ramps {
		if before := slices.DeleteFunc(slices.Clone(t.own), func(f frame) bool { return f.At.After(start) }); len(before) >= 10*provenExamples {
			t.own, t.trusted = before, start
		}
	}
	newcomers := p.left.where(func(s *sample) bool { return s.stranger || !p.baseline.regulars.cameBefore(s, t.trusted) })
	if len(newcomers) >= fewestSamples && 2*p.rate(newcomers) > p.rate(p.left)-p.usual.All {
		t.suspects, t.ofNewcomers = newcomers, true
	}
	return t
}

func (t *trial) hasExamples(ofStrangers bool) bool {
	counts := t.baseline.examples.countByService(ofStrangers)
	return t.suspects.share(func(s *sample) bool { return counts[s.service()] >= provenExamples }) > 0.5
}

// knowsSessions reports whether the baseline shows what a client sends that stays. One that has only seen queries does not.
func (t *trial) knowsSessions() bool {
	const fewestClients, slowestSession = 4, 5
	return t.hasExamples(false) && t.suspects.share(func(s *sample) bool {
		usual := t.baseline.levels.of(s.service(), t.now)
		return usual.Sources >= fewestClients && (usual.Top >= slowestSession || s.request == policy.ByDNS)
	}) > 0.5
}

func (p *planner) findSignatures(ctx context.Context) {
	t := p.newTrial()
	// Regulars may all change what they send, as when a match begins. But resolvers pass on the queries of a flood.
	if !t.ofNewcomers && t.suspects.share(func(s *sample) bool { return s.request == policy.ByDNS }) < 0.5 {
		return
	}
	// The first crowd of a service is like no traffic before it.
	if !t.knowsSessions() && p.isCrowd(t.suspects) {
		return
	}
	if t.findReflections(); len(t.suspects) < fewestSamples || len(p.remedies) > 0 && !p.exceeds(p.left, p.floor) || ctx.Err() != nil {
		return
	}
	remedies := t.learn()
	if t.sendOtherThingsToo(remedies) {
		return
	}
	for _, r := range remedies {
		if t.ofNewcomers && !t.hasExamples(true) {
			t.leaveAWayIn(&r)
		}
		p.take(r)
	}
}

func (t *trial) matcher(match string, lists added.Lists) matcher {
	matches, err := newMatcher(policy.Ground{Unwrap: t.config.Unwrap, JudgeMalformed: t.config.JudgeMalformed, Guard: &policy.Guard{}}, match, lists)
	if err != nil { // a signature that is too long to compile is no signature
		return func([]byte) bool { return false }
	}
	return matches
}

func harms(matches matcher, normal []frame) bool {
	return slices.ContainsFunc(normal, func(f frame) bool { return matches(f.whole()) })
}

func (t *trial) describe(caught samples) string {
	return fmt.Sprintf("It matches %.0f packets a second, from %d sampled sources, and none of %d recent normal packets.",
		t.rate(caught), countSources(caught), len(t.own))
}

func countSources(some samples) int { return len(groupBy(some, (*sample).source)) }

// findReflections takes a rule on headers alone for each amplifier whose long answers the host never gets. A router can apply those too.
func (t *trial) findReflections() {
	const fewestReflectors, shortestAmplified, dnsPort = 8, 100, 53
	for reflected := t.suspects.where(isReflected); ; {
		port, answers := commonest(reflected, func(s *sample) uint16 { return s.from.Port() })
		if float64(len(answers)) < max(leastShare*float64(len(t.suspects)), fewestSamples) {
			return
		}
		reflected = reflected.where(func(s *sample) bool { return s.from.Port() != port })
		shortest := slices.MinFunc(answers, func(a, b *sample) int { return a.ipLength - b.ipLength }).ipLength
		// Any real answer of DNS may be long, so there a host that gets answers at all needs a closer look.
		alike := shortest / 2
		if port == dnsPort {
			alike = 0
		}
		similar := t.matcher(reflectionMatch(netip.PrefixFrom(t.Prefix.Addr(), 0).Masked(), port, alike), added.Lists{})
		if shortest < shortestAmplified || countSources(answers) < fewestReflectors || harms(similar, t.own) || harms(similar, t.others) {
			continue
		}
		r := remedy{
			step: bySignature, kind: amplifiers[port] + " reflection", caught: answers, why: "These are answers of " + amplifiers[port] + " servers. " + t.describe(answers),
			Terms: added.Terms{Match: reflectionMatch(t.Prefix, port, shortest), Action: added.Drop},
		}
		if t.config.Guard.Spare == "" && t.config.Unwrap == (policy.Tunnels{}) && !t.monitors() {
			r.flowSpec = &attack.FlowSpec{Destination: t.Prefix, Protocol: packet.ProtoUDP, SourcePort: port, MinLength: shortest}
		}
		t.take(r)
		t.suspects = t.suspects.where(func(s *sample) bool { return !isReflected(s) || s.from.Port() != port })
	}
}

func reflectionMatch(to netip.Prefix, port uint16, ipLength int) string {
	length := fmt.Sprintf("ip[%d:2] >= %d", packet.IPv4LengthAt, ipLength)
	if to.Addr().Is6() {
		length = fmt.Sprintf("ip6[%d:2] >= %d", packet.IPv6LengthAt, max(ipLength-packet.IPv6Size, 0))
	}
	return fmt.Sprintf("%s and udp src port %d and %s", addressMatch(to), port, length)
}

func (t *trial) sampleOf(frames []frame) *learn.Sample {
	s := learn.NewSample(t.config.Unwrap)
	for _, f := range frames {
		s.Add(f.whole(), f.Length-len(f.Bytes), f.At)
	}
	return s
}

func (t *trial) learn() (remedies []remedy) {
	var flooding []frame
	for _, s := range spread(t.suspects, searchedFlood) {
		flooding = append(flooding, s.frame)
	}
	normal := slices.Concat(spread(t.own, searchedOwn), spread(t.others, searchedOthers))
	slices.SortStableFunc(normal, func(a, b frame) int { return a.At.Compare(b.At) })
	signatures, _ := learn.Signatures(t.sampleOf(normal), t.sampleOf(flooding), ownSuffix) // without one, the later steps follow
	left := t.suspects
	for _, signature := range signatures {
		r := remedy{
			step: bySignature, lists: added.Lists{Names: signature.Names}, sparesKnown: t.ofNewcomers,
			Terms: added.Terms{Match: addressMatch(t.Prefix) + " and " + signature.Match, Action: added.Drop},
		}
		matches := t.matcher(r.Match, r.lists)
		r.caught = left.where(func(s *sample) bool { return matches(s.whole()) })
		byNames := len(signature.Names) > 0
		if r.caught.packets() < leastShare*t.suspects.packets() || signature.Forgeable && countSources(r.caught) < manySources ||
			!t.ofNewcomers && !byNames || harms(matches, t.own) {
			continue
		}
		if t.ofNewcomers {
			r.sparesBefore = t.trusted
		}
		if r.kind, r.why = t.kindOf(r.caught), t.describe(r.caught); byNames {
			r.kind = "random subdomains"
		} else if r.caught.share(isReflected) > 0.5 {
			port, _ := commonest(r.caught.where(isReflected), func(s *sample) uint16 { return s.from.Port() })
			r.kind = amplifiers[port] + " reflection"
		}
		remedies, left = append(remedies, r), left.where(func(s *sample) bool { return !matches(s.whole()) })
	}
	return remedies
}

// sendOtherThingsToo reports whether the sources that some signatures catch are real clients with a message that is new,
// as when many join at once. A bot sends little else.
func (t *trial) sendOtherThingsToo(remedies []remedy) bool {
	caught, clients := map[*sample]bool{}, map[flow]bool{}
	for _, r := range remedies {
		for _, s := range r.caught {
			caught[s], clients[s.client()] = true, true
		}
	}
	theirs := t.suspects.where(func(s *sample) bool { return clients[s.client()] })
	return theirs.share(func(s *sample) bool { return !caught[s] }) > 0.2
}

// leaveAWayIn is for a target whose newcomers the guard has hardly seen. The flood may be a copy of what they send.
func (t *trial) leaveAWayIn(r *remedy) {
	r.why += " The guard knows little of what newcomers send here, so "
	if t.Port >= 0 && !t.repeats(r.caught) && !t.hasTried(byRetry) {
		r.step, r.Action, r.Challenge, r.sparesKnown = byRetry, added.Challenge, string(policy.ByRetry), false
		r.why += "one that matches gets in when it repeats itself."
		return
	}
	r.Limit = perSecond(leastRoom)
	r.why += "a few that match get in."
}
