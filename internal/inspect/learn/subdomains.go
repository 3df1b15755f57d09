package learn

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/baleen-xdp/baleen/internal/lang/namelist"
	wire "github.com/baleen-xdp/baleen/internal/packet"
)

// A nameList is an entry of a policy's `names`.
type nameList struct {
	name    string
	entries []string
}

// askedName returns the name in a DNS query, in lower case. It is empty for any other packet.
func askedName(p *packet) string {
	var parser dnsmessage.Parser
	header, err := parser.Start(p.payload)
	if p.service.protocol != wire.ProtoUDP || err != nil || header.Response || header.OpCode != 0 {
		return ""
	}
	question, err := parser.Question()
	if err != nil || question.Class != dnsmessage.ClassINET {
		return ""
	}
	return strings.ToLower(strings.TrimSuffix(question.Name.String(), "."))
}

func parentOf(name string) string {
	_, parent, _ := strings.Cut(name, ".")
	return parent
}

// zoneOf returns the highest of the zones that a name lies below, or "".
func zoneOf(name string, zones map[string]bool) (zone string) {
	for name = parentOf(name); name != ""; name = parentOf(name) {
		if zones[name] {
			zone = name
		}
	}
	return zone
}

func isListable(name string) bool {
	parsed, fault := namelist.Parse(name)
	return fault == nil && parsed == name && !strings.HasPrefix(name, "*")
}

// askedNames returns the names in queries, and all their parents, for which resolvers ask on their way down.
func askedNames(packets []*packet) map[string]bool {
	names := map[string]bool{}
	for _, p := range packets {
		for name := askedName(p); name != ""; name = parentOf(name) {
			names[name] = true
		}
	}
	return names
}

// floodedZones returns the names right below which the attack asks for many labels that normal traffic does not.
func floodedZones(attack []*packet, usual map[string]bool) map[string]bool {
	novel, zones := map[string]int{}, map[string]bool{}
	for name := range askedNames(attack) {
		if parent := parentOf(name); !usual[name] && strings.Contains(parent, ".") {
			if novel[parent]++; novel[parent] == minCovered && isListable(parent) {
				zones[parent] = true
			}
		}
	}
	return zones
}

// subdomainRule returns a rule against a flood of random subdomains and a test for the packets that it covers, or nil.
func (f *floodFinder) subdomainRule(attack []*packet, number int) (*Rule, func(*packet) bool) {
	queries := filter(attack, func(p *packet) bool { return askedName(p) != "" })
	target := mainService(queries)
	normal := filter(slices.Concat(f.normal, f.mustSpare), target.gets)
	usual := askedNames(normal)
	zones := floodedZones(filter(queries, target.gets), usual)

	// A zone whose real names seldom repeat, as those of a blocklist or a CDN, cannot be listed.
	asked, inZone, once := map[string]int{}, map[string]int{}, map[string]int{}
	for _, p := range normal {
		asked[askedName(p)]++
	}
	for name, count := range asked {
		zone := zoneOf(name, zones)
		if inZone[zone] += count; count == 1 {
			once[zone]++
		}
	}
	maps.DeleteFunc(zones, func(zone string, _ bool) bool {
		return once[zone] >= minCovered && share(once[zone], inZone[zone]) > 0.05
	})

	covers := func(p *packet) bool {
		name := askedName(p)
		return target.gets(p) && !usual[name] && zoneOf(name, zones) != ""
	}
	if !f.isFlood(candidate{}, filter(queries, covers)) {
		return nil, nil
	}
	flooded, seen := nameList{name: fmt.Sprint("flooded-", number)}, nameList{name: fmt.Sprint("seen-", number)}
	for _, zone := range slices.Sorted(maps.Keys(zones)) {
		if zoneOf(zone, zones) == "" {
			flooded.entries = append(flooded.entries, "*."+zone)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(usual)) {
		if zoneOf(name, zones) != "" && isListable(name) {
			seen.entries = append(seen.entries, name)
		}
	}
	rule := &Rule{
		Name: fmt.Sprint("flood-", number), Match: target.match() + " and dns name @" + flooded.name, lists: []nameList{flooded},
		Notes: []string{"Risk: below the flooded zones, it drops every name that the normal capture lacks. List the zones' real names."},
	}
	if seen.entries != nil {
		rule.Match, rule.lists, rule.basis = rule.Match+" and not dns name @"+seen.name, append(rule.lists, seen), shape
	}
	return rule, covers
}
