package learn

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"

	wire "github.com/baleen-xdp/baleen/internal/packet"
	"github.com/baleen-xdp/baleen/internal/regex"
)

const (
	maxServices = 32
	// minPackets is the fewest from which a service gets an allowlist.
	minPackets = 30
	maxDepth   = 3
	// maxHarm is the share of normal packets that a rule may drop.
	maxHarm = 0.001
	// minRefused is the share of random payloads that an allowlist must keep out to be worth having.
	minRefused = 0.9
)

// An Allowlist is the messages that one UDP service gets.
type Allowlist struct {
	service  service
	Patterns []Pattern
	Notes    []string
	// Monitor is set if there is too little evidence to enforce it.
	Monitor bool
	matcher *regex.Matcher
	// refused is some random payloads that are not on it.
	refused []*packet
}

// A Pattern is a kind of message.
type Pattern struct{ Regex, Note string }

// Allowlists returns an allowlist for each UDP service of normal traffic, or else a limit.
func Allowlists(normal *Sample) (*Result, error) {
	packets := normal.all()
	view, err := cutOf(packets)
	if err != nil {
		return nil, err
	}
	train, held := splitByClient(view.apply(packets))
	result := newResult(normal.unwrap, train, held)
	for _, s := range udpServices(train) {
		ofService := func(p *packet) bool { return p.service == s && p.payload != nil }
		ownTrain, ownHeld := filter(train, ofService), filter(held, ofService)
		if anyIsCut(ownTrain) {
			result.Notes = append(result.Notes, fmt.Sprintf("No allowlist for %s: the capture has only the first %d bytes of its packets. Capture whole ones.", s.match(), view))
			continue
		}
		list, err := learnAllowlist(s, ownTrain, ownHeld)
		if err != nil {
			return nil, err
		}
		if list == nil {
			why := fmt.Sprintf("No allowlist for %s: nothing in its payloads is steady enough to keep random ones out.", s.match())
			limit := proposeLimit(s, &normal.meter, nil, why)
			limit.caught = ownHeld
			result.Rules = append(result.Rules, limit)
		} else {
			result.Allowlists = append(result.Allowlists, list)
		}
	}
	if len(result.Allowlists)+len(result.Rules)+len(result.Notes) == 0 {
		result.Notes = append(result.Notes, fmt.Sprintf("No UDP service has %d packets to learn from.", minPackets))
	}
	if len(result.Allowlists) > 0 && !slices.ContainsFunc(slices.Concat(train, held), func(p *packet) bool { return p.Fragment() }) {
		result.Rules = append(result.Rules, &Rule{Name: "fragments", Match: "udp and fragment",
			Notes: []string{"Later fragments have no port, and would miss the allowlists. The normal sample has no fragment."}})
	}
	return result, result.scoreAllowlists(held)
}

// udpServices returns the busiest ports first. Of a packet's two ports, the service's is the one with more peers.
func udpServices(packets []*packet) (services []service) {
	peers, counts := map[int]map[netip.AddrPort]bool{}, map[service]int{}
	meet := func(port int, peer netip.AddrPort) {
		if peers[port] == nil {
			peers[port] = map[netip.AddrPort]bool{}
		}
		peers[port][peer] = true
	}
	packets = filter(packets, func(p *packet) bool { return p.service.protocol == wire.ProtoUDP && p.payload != nil })
	for _, p := range packets {
		_, destination := p.Addresses()
		meet(p.service.port, p.sender)
		meet(int(p.sender.Port()), netip.AddrPortFrom(destination, uint16(p.service.port)))
	}
	for _, p := range packets {
		from := int(p.sender.Port())
		if cmp.Or(len(peers[p.service.port])-len(peers[from]), from-p.service.port) < 0 {
			continue
		}
		counts[p.service]++
		if counts[p.service] == minPackets {
			services = append(services, p.service)
		}
	}
	slices.SortStableFunc(services, func(a, b service) int { return counts[b] - counts[a] })
	return services[:min(len(services), maxServices)]
}

// learnAllowlist returns the most exact list that spares the packets held back, or nil if none is of use.
func learnAllowlist(s service, train, held []*packet) (*Allowlist, error) {
	const mostStudied = 6000
	if len(train) < minPackets {
		return nil, nil
	}
	for depth := maxDepth; depth >= 0; depth-- {
		list := &Allowlist{service: s}
		var patterns []regex.Pattern
		for _, k := range findKinds(train[:min(len(train), mostStudied)], depth, nil) {
			pattern, _, err := regex.ParseLine("/" + k.regex() + "/sV")
			if err != nil {
				return nil, fmt.Errorf("the learned pattern %s: %w", k.regex(), err)
			}
			list.Patterns, patterns = append(list.Patterns, Pattern{k.regex(), k.note()}), append(patterns, pattern)
		}
		db, err := regex.Compile(patterns)
		if err != nil {
			return nil, err
		}
		list.matcher = db.NewMatcher()
		all := slices.Concat(train, held)
		if share(len(filter(all, list.refuses)), len(all)) > maxHarm/2 || share(len(filter(held, list.refuses)), len(held)) > maxHarm {
			continue
		}
		if noise := noiseLike(train); share(len(filter(noise, list.refuses)), len(noise)) < minRefused {
			return nil, nil
		}
		return list, nil
	}
	return nil, nil
}

func (l *Allowlist) refuses(p *packet) bool { return !l.matcher.Match(p.payload) }

// refusal is the test for a payload that is not on the list.
func (l *Allowlist) refusal() string {
	var regexes []string
	for _, p := range l.Patterns {
		regexes = append(regexes, strings.TrimPrefix(p.Regex, "^"))
	}
	return "not " + payloadMatches("^(?:"+strings.Join(regexes, "|")+")", "s")
}

// noiseLike returns copies of some of the packets with random payloads.
func noiseLike(packets []*packet) (noise []*packet) {
	const count = 2000
	rng := rand.NewChaCha8([32]byte{})
	for i := 0; i < count && len(packets) > 0; i++ {
		p := *packets[i*len(packets)/count]
		p.Frame = slices.Clone(p.Frame)
		p.payload = p.visible(p.Payload())
		_, _ = rng.Read(p.payload) // never fails
		noise = append(noise, &p)
	}
	return noise
}

func share(part, whole int) float64 { return float64(part) / float64(max(whole, 1)) }
