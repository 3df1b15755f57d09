package guard

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/baleen-xdp/baleen/internal/added"
	"github.com/baleen-xdp/baleen/internal/capture"
	"github.com/baleen-xdp/baleen/internal/guard/attack"
	"github.com/baleen-xdp/baleen/internal/service/watch"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// A defence is an attack that has not ended, with what the guard needs to keep its rules.
type defence struct {
	attack.Attack
	keys  []key
	held  map[string]held // by the name of a rule that has not lapsed
	lists added.Lists
	// made counts its rules so far.
	made     int
	evidence []capture.Packet
	// busy is set while its rules stop a flood.
	busy           bool
	lastBusy, told time.Time
	// toldPeak is the peak that hooks have heard of, in bits.
	toldPeak uint64
	// refreshed is when its regulars were listed.
	refreshed time.Time
}

// held is what a rule was made for.
type held struct {
	key
	step
	// idle is the rate up to which the rule may be meeting only real traffic.
	idle float64
	// lists are the names of its own.
	lists []string
	// counted is the enforcer's last tally.
	counted verdict.Tally
}

const (
	// An attack has at most mostHeld rules at a time, and its record keeps mostRecorded.
	mostHeld, mostRecorded   = 16, 64
	mostKinds, kindSeparator = 3, ", "
	evidencePerRule          = 32
	mostEvidence             = 4 * evidencePerRule
)

func (d *defence) clone() *defence {
	c := *d
	c.Attack, c.keys, c.held, c.evidence = d.Clone(), slices.Clone(d.keys), maps.Clone(d.held), slices.Clone(d.evidence)
	c.lists = added.Lists{Sets: maps.Clone(d.lists.Sets), Names: maps.Clone(d.lists.Names)}
	return &c
}

func (d *defence) holds(k key, s step) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(d.held)), func(h held) bool { return h.key == k && h.step == s })
}

func newDefence(a attack.Attack) *defence {
	return &defence{Attack: a, held: map[string]held{}, lists: added.Lists{Sets: map[string][]netip.Prefix{}, Names: map[string][]string{}}}
}

// newID is the time in UTC, and a number if that is not enough.
func (g *Guard) newID(now time.Time) string {
	id := now.UTC().Format("20060102-150405")
	if id != g.lastID {
		g.lastID, g.sameID = id, 1
		return id
	}
	g.sameID++
	return fmt.Sprint(id, "-", g.sameID)
}

// adopt adds remedies to the attack on the same addresses and route, or to a new one. It returns nil if there is no room for any.
func (g *Guard) adopt(f *flood, remedies []remedy, now time.Time) *defence {
	target := f.target()
	if route, having := commonest(f.samples, func(s *sample) watch.RouteID { return s.route }); route != 0 && 10*len(having) >= 9*len(f.samples) {
		target.Route = g.config.RouteName(route)
	}
	i := slices.IndexFunc(g.defences, func(d *defence) bool {
		return d.Target.Prefix.Overlaps(target.Prefix) && d.Target.Route == target.Route
	})
	var d *defence
	if i >= 0 {
		d = g.defences[i]
	} else {
		d = newDefence(attack.Attack{ID: g.newID(now), Start: g.suspicions[f.key].since.UTC(), Target: target, Kind: remedies[0].kind, Monitor: g.monitors()})
	}
	room, made := added.MaxRules, d.made
	for _, other := range g.defences {
		room -= len(other.held)
	}
	for _, r := range remedies {
		if room--; room >= 0 {
			g.addRule(d, f, r, now)
		}
	}
	if d.made == made {
		return nil
	}
	if i < 0 {
		g.defences = append(g.defences, d)
	}
	if !slices.Contains(d.keys, f.key) {
		d.keys = append(d.keys, f.key)
	}
	d.Target, d.busy = widen(d.Target, target), true
	d.notePeak(f.packets()/f.length.Seconds(), f.bytes()/f.length.Seconds())
	return d
}

func (g *Guard) addRule(d *defence, f *flood, r remedy, now time.Time) {
	name := fmt.Sprint(d.ID, ".", d.made+1)
	own := func(text string) string { return strings.ReplaceAll(text, ownSuffix, "-"+name) }
	for list := range maps.Keys(r.lists.Sets) {
		r.Match = strings.ReplaceAll(r.Match, "@"+list, "@"+own(list))
	}
	for list := range maps.Keys(r.lists.Names) {
		r.Match = strings.ReplaceAll(r.Match, "@"+list, "@"+own(list))
	}
	if regulars := g.baseline.regulars.of(widen(d.Target, f.target()).Prefix, r.sparesBefore); len(regulars) > 0 {
		list := d.regularsName()
		if r.sparesBefore.Before(now) {
			list = own("regulars" + ownSuffix)
			r.lists.Sets = map[string][]netip.Prefix{list: regulars}
		} else {
			d.lists.Sets[list], d.refreshed = regulars, now
		}
		r.Match += " and not src net @" + list
	}
	if r.sparesKnown && g.config.TestsKnown {
		r.Match += " and not known"
	}
	r.Route = d.Target.Route
	// A rule that is in force already has not helped, as when the flood is spared in the kernel.
	if len(r.Match) > added.MaxMatch || slices.ContainsFunc(d.Rules, func(old attack.Rule) bool { return !old.Lapsed && old.Terms == r.Terms }) {
		return
	}
	if len(d.held) == mostHeld && !d.retireIdlest(now) {
		return
	}
	h := held{key: f.key, step: r.step, idle: f.floor / 10}
	if r.step != bySignature { // it meets real clients too, who must not keep it in force
		h.idle = f.floor/2 + f.usual.Strangers
	}
	for list, prefixes := range r.lists.Sets {
		d.lists.Sets[own(list)], h.lists = prefixes, append(h.lists, own(list))
	}
	for list, names := range r.lists.Names {
		d.lists.Names[own(list)], h.lists = names, append(h.lists, own(list))
	}
	if len(d.Rules) == mostRecorded {
		oldest := slices.IndexFunc(d.Rules, func(old attack.Rule) bool { return old.Lapsed })
		d.Rules = slices.Delete(d.Rules, oldest, oldest+1)
	}
	d.Rules = append(d.Rules, attack.Rule{Name: name, Terms: r.Terms, Why: r.why, Start: now.UTC(), Expires: now.Add(g.config.Guard.Hold), FlowSpec: r.flowSpec})
	d.held[name], d.made = h, d.made+1
	if kinds := strings.Split(d.Kind, kindSeparator); !slices.Contains(kinds, r.kind) && len(kinds) < mostKinds {
		d.Kind += kindSeparator + r.kind
	}
	for _, s := range spread(r.caught, evidencePerRule) {
		d.evidence = append(d.evidence, capture.Packet{Data: s.Bytes, WireLength: s.Length, Time: s.At, Link: capture.Ethernet})
	}
	// Those of the first rule stay.
	d.evidence = slices.Delete(slices.Clone(d.evidence), min(evidencePerRule, len(d.evidence)), min(evidencePerRule, len(d.evidence))+max(len(d.evidence)-mostEvidence, 0))
}

func (d *defence) regularsName() string { return "regulars-" + d.ID }

// retireIdlest makes room, so that a flood that keeps changing cannot use up an attack's rules. It takes none that is at work.
func (d *defence) retireIdlest(now time.Time) (retired bool) {
	first, last := -1, -1
	for i, r := range d.Rules {
		if !r.Lapsed && (first < 0 || r.Expires.Before(d.Rules[first].Expires)) {
			first = i
		}
		if !r.Lapsed && (last < 0 || r.Expires.After(d.Rules[last].Expires)) {
			last = i
		}
	}
	if d.Rules[last].Expires.Sub(d.Rules[first].Expires) < 2*time.Second {
		return false
	}
	d.Rules[first].Expires = now
	d.lapse(&d.Rules[first])
	return true
}

func (d *defence) lapse(r *attack.Rule) {
	for _, list := range d.held[r.Name].lists {
		delete(d.lists.Sets, list)
		delete(d.lists.Names, list)
	}
	delete(d.held, r.Name)
	r.Lapsed = true
}

func (d *defence) notePeak(packets, bytes float64) {
	d.Peak = attack.Rate{Packets: max(d.Peak.Packets, uint64(packets)), Bits: max(d.Peak.Bits, uint64(8*bytes))}
}
