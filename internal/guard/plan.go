package guard

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/baleen-xdp/baleen/internal/added"
	"github.com/baleen-xdp/baleen/internal/guard/attack"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/packet"
)

// A step is a kind of rule. A packet meets them in this order.
type step int

const (
	bySignature step = iota
	byHeavySenders
	byCookies
	byChallenge
	byRetry
	byLimit
	steps
)

// A remedy is a rule that has been chosen, and has no name yet.
type remedy struct {
	step
	added.Terms
	kind, why string
	// In the match, each list's name ends in ownSuffix.
	lists added.Lists
	// The match must leave out the regulars that came before sparesBefore, and with sparesKnown the known sources too.
	sparesBefore time.Time
	sparesKnown  bool
	flowSpec     *attack.FlowSpec
	// caught is the samples at which it aims.
	caught samples
}

// ownSuffix is replaced by the name of the rule.
const ownSuffix = "-OWN"

// A planner chooses the remedies for one flood.
type planner struct {
	*Guard
	*flood
	now time.Time
	// left is what the remedies so far would let by.
	left     samples
	remedies []remedy
}

// plan takes the least harmful steps that together leave no flood.
func (g *Guard) plan(ctx context.Context, f *flood, now time.Time) []remedy {
	p := &planner{Guard: g, flood: f, now: now, left: f.samples}
	isLarge := func() bool { return f.exceeds(p.left, f.floor) }
	// Real clients get past these, which they may not do with a signature. So they come first where they fit.
	if isLarge() && f.isService() {
		p.answer(policy.ByTCP, policy.ByA2S, policy.ByRakNet)
	}
	if len(p.remedies) == 0 {
		p.findSignatures(ctx)
	}
	if isLarge() {
		p.limitHeavySenders()
	}
	if f.strangersExceed(p.left, f.floor) {
		p.putRegularsFirst()
	}
	return p.remedies
}

func (p *planner) take(r remedy) {
	caught := map[*sample]bool{}
	for _, s := range r.caught {
		caught[s] = true
	}
	p.left, p.remedies = p.left.where(func(s *sample) bool { return !caught[s] }), append(p.remedies, r)
}

// hasTried reports whether a rule of some step is in force for the key, and so does not stop what is left.
func (p *planner) hasTried(s step) bool {
	return slices.ContainsFunc(p.defences, func(d *defence) bool { return d.holds(p.key, s) })
}

// scope matches the key. Of a wide one it leaves out the busiest services, which are not what is flooded.
func (p *planner) scope() string {
	const mostLeftOut = 100
	scope := addressMatch(p.Prefix) + " and " + p.protocolMatch()
	if p.isService() || !packet.HasPorts(uint8(p.Protocol)) {
		return scope
	}
	flooded, usual := groupBy(p.left.where(isStranger), func(s *sample) int32 { return s.service().Port }), map[int32]float64{}
	for k := range p.baseline.levels {
		if k.Port >= 0 && k.Protocol == p.Protocol && p.Prefix.Overlaps(k.Prefix) && p.baseline.levels.isInUse(k, p.now) {
			usual[k.Port] = max(usual[k.Port], p.baseline.levels.of(k, p.now).All)
		}
	}
	var ports []int32
	for port := range usual {
		if 5*len(flooded[port]) < len(p.left) {
			ports = append(ports, port)
		}
	}
	if len(ports) == 0 {
		return scope
	}
	slices.Sort(ports)
	slices.SortStableFunc(ports, func(a, b int32) int { return cmp.Compare(usual[b], usual[a]) })
	var words []string
	for _, port := range ports[:min(len(ports), mostLeftOut)] {
		words = append(words, strconv.Itoa(int(port)))
	}
	return scope + " and not dst port (" + strings.Join(words, " or ") + ")"
}

// leastRoom is in packets a second.
const leastRoom = 10

// room is the rate that is left open to strangers.
func (p *planner) room() string { return perSecond(max(strangersFactor*p.usual.Strangers, leastRoom)) }

// alarm is the rate of strangers from which they are challenged. So a challenge that is held after its flood costs them nothing.
func (p *planner) alarm() string { return perSecond(strangersFactor*p.usual.Strangers + p.floor/2) }

func perSecond(rate float64) string { return fmt.Sprintf("%.0f/s", math.Ceil(rate)) }

func (p *planner) describeStrangers(strangers samples) string {
	return fmt.Sprintf("Strangers send %.0f packets a second, where %.0f is usual", p.rate(strangers), p.usual.Strangers)
}

var requestNames = map[policy.Method]string{policy.ByTCP: "SYN", policy.ByDNS: "DNS query", policy.ByA2S: "A2S query", policy.ByRakNet: "RakNet request"}

// answer takes cookies or a challenge, if most strangers send a request of one of some kinds.
func (p *planner) answer(methods ...policy.Method) (taken bool) {
	strangers := p.left.where(isStranger)
	method, requests := commonest(strangers, func(s *sample) policy.Method { return s.request })
	if !p.config.Challenges || !slices.Contains(methods, method) || 2*len(requests) < len(strangers) || !p.strangersExceed(requests, p.floor) {
		return false
	}
	r := remedy{kind: requestNames[method] + " flood", caught: requests, sparesBefore: p.now}
	seen := p.describeStrangers(strangers) + ", and the usual one is a " + requestNames[method]
	switch {
	case method == policy.ByTCP && p.config.Cookies && !p.hasTried(byCookies):
		r.step, r.Terms = byCookies, added.Terms{Match: p.scope(), Action: added.SynCookie}
		r.why = seen + ". With SYN cookies, real clients connect as before."
	case !p.hasTried(byChallenge):
		r.step, r.Terms = byChallenge, added.Terms{Match: p.scope(), Action: added.Challenge, Challenge: string(method), Above: p.alarm()}
		r.why = seen + ". Real clients meet the challenge, and forged sources cannot."
	default:
		return false
	}
	p.take(r)
	return true
}

// A source is heavy from heavyFactor times the rate of the busiest real client, and is then held to allowedFactor times that.
const heavyFactor, allowedFactor = 3, 1.5

// limitHeavySenders leaves a regular's burst alone, unless it goes on.
func (p *planner) limitHeavySenders() {
	const fewest, most, leastTop, longBurst = 8, 256, 20, 5 * time.Second
	top, mayBeBurst := max(p.usual.Top, leastTop), p.now.Sub(p.suspicions[p.key].since) < longBurst
	var heavy []netip.Prefix
	var caught samples
	for source, some := range groupBy(p.left, (*sample).source) {
		if len(some) >= fewest && p.rate(some) > heavyFactor*top && (some[0].stranger || !mayBeBurst) {
			heavy, caught = append(heavy, source), append(caught, some...)
		}
	}
	if len(heavy) > most || 2*p.rate(caught) < p.rate(p.left)-p.usual.All || p.rate(caught) < p.floor {
		return
	}
	slices.SortFunc(heavy, netip.Prefix.Compare)
	slices.SortStableFunc(caught, func(a, b *sample) int { return a.At.Compare(b.At) })
	p.take(remedy{
		step: byHeavySenders, kind: "flood from a few senders", caught: caught, lists: added.Lists{Sets: map[string][]netip.Prefix{"heavy" + ownSuffix: heavy}},
		Terms: added.Terms{Match: p.scope() + " and src net @heavy" + ownSuffix, Action: added.Drop, Limit: perSecond(allowedFactor * top), PerSource: true},
		why: fmt.Sprintf("No signature is known to be safe. But the heavy senders, %d in all, send %.0f packets a second each, where a real client is expected to send at most %.0f.",
			len(heavy), p.rate(caught)/float64(len(heavy)), top),
	})
}

// putRegularsFirst is for a flood that looks like real traffic.
func (p *planner) putRegularsFirst() {
	strangers := p.left.where(isStranger)
	isSYNs := strangers.share(func(s *sample) bool { return s.request == policy.ByTCP }) > 0.5
	if !isSYNs && p.isCrowd(strangers) || p.answer(policy.ByTCP, policy.ByDNS, policy.ByA2S, policy.ByRakNet) {
		return
	}
	r := remedy{kind: p.kindOf(strangers), caught: strangers, sparesBefore: p.now}
	seen := p.describeStrangers(strangers) + ", and no signature tells them from real traffic. "
	switch hasPorts := strangers.share(func(s *sample) bool { return s.service().Port >= 0 }) > 0.5; {
	case hasPorts && !p.hasTried(byRetry):
		r.step, r.Terms = byRetry, added.Terms{Match: p.scope(), Action: added.Challenge, Challenge: string(policy.ByRetry), Above: p.alarm()}
		r.why = seen + "Regular and known sources go on. A newcomer gets in when it repeats itself, as the flood's sources do not."
	case !p.hasTried(byLimit):
		r.step, r.Terms, r.sparesKnown = byLimit, added.Terms{Match: p.scope(), Action: added.Drop, Limit: p.room()}, true
		r.why = seen + "Regular and known sources go on, and all others share a limit."
	default:
		return
	}
	p.take(r)
}

// kindOf names a flood by its protocol.
func (p *planner) kindOf(some samples) string {
	service, _ := commonest(some, func(s *sample) key { return key{Protocol: s.service().Protocol, Port: min(s.service().Port, 0)} })
	flags, _ := commonest(some, func(s *sample) uint8 { return s.tcpFlags & (packet.SYN | packet.ACK | packet.RST) })
	protocol := uint8(service.Protocol)
	name, named := map[uint8]string{packet.SYN: "SYN", packet.ACK: "ACK", packet.SYN | packet.ACK: "SYN-ACK", packet.RST: "RST"}[flags]
	switch {
	case service.Port == noPort && packet.HasPorts(protocol):
		name = "fragment"
	case !named:
		name = strings.ToUpper(packet.ProtocolName(protocol))
	}
	return name + " flood"
}
