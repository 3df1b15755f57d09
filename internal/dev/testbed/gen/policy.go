package gen

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

var (
	setNames     = []string{"near", "far", "single"}
	patternNames = []string{"attack", "game"}
	profileNames = []string{"web", "dns", "other"}
)

// Policy returns a valid policy in YAML that needs no other file. Its rules are spread over the top level and the profiles.
func Policy(rng *rand.Rand, rules int) string {
	w := writer{dice: dice{rng}, names: true}
	var b strings.Builder
	fmt.Fprintf(&b, "version: 1\nmalformed: %s\ndefault: %s\n", w.oneOf("drop", "continue"), w.oneOf("pass", "drop"))

	b.WriteString("sets:\n")
	for i, name := range setNames {
		fmt.Fprintf(&b, "  %s:\n", name)
		for range 1 + 3*(len(setNames)-1-i) {
			ipv6 := w.oneIn(2)
			if i == 0 { // enough other addresses that the set is a table
				fmt.Fprintf(&b, "    - 10.0.%d.1\n    - '2001:db8:f:%[1]d::1'\n", w.IntN(256))
			}
			fmt.Fprintf(&b, "    - '%s'\n", w.oneOf(w.host(ipv6).String(), w.host(ipv6).String(), w.prefix(ipv6).String()))
		}
	}
	b.WriteString("patterns:\n")
	for _, name := range patternNames {
		fmt.Fprintf(&b, "  %s:\n", name)
		for id, i := range w.Perm(len(regexes))[:1+w.IntN(3)] {
			fmt.Fprintf(&b, "    - '%d:%s'\n", id+1, regexes[i])
		}
	}

	profiles := profileNames[:w.IntN(len(profileNames)+1)]
	shares := make([]int, 1+len(profiles))
	for range rules {
		shares[w.IntN(len(shares))]++
	}
	w.rules(&b, "", shares[0])
	if len(profiles) == 0 {
		return b.String()
	}
	b.WriteString("routes:\n")
	for i := range len(profiles) + w.IntN(3) {
		fmt.Fprintf(&b, "  - {name: route%d, match: '%s', profile: %s}\n", i, w.expression(1), profiles[i%len(profiles)])
	}
	b.WriteString("profiles:\n")
	for i, name := range profiles {
		fmt.Fprintf(&b, "  %s:\n    default: %s\n", name, w.oneOf("pass", "drop"))
		w.rules(&b, "    ", shares[1+i])
	}
	return b.String()
}

// rules writes a list of rules, which is a profile's if it is indented.
func (w writer) rules(b *strings.Builder, indent string, count int) {
	if count > 0 {
		b.WriteString(indent + "rules:\n")
	}
	for i := range count {
		action := w.oneOf("pass", "drop", "drop", "count")
		fmt.Fprintf(b, "%s  - {name: rule%d, action: %s", indent, i, action)
		switch {
		case i == count-1 && indent != "" && w.oneIn(8):
		case action == "count":
			fmt.Fprintf(b, ", match: '%s'", w.expression(2))
		default:
			// A narrow match leaves packets for the rules after it.
			fmt.Fprintf(b, ", match: '(%s) and (%s)'", w.primitive(), w.expression(w.IntN(3)))
		}
		if action != "count" && w.oneIn(5) {
			b.WriteString(", monitor: true")
		}
		if indent != "" && w.oneIn(4) {
			b.WriteString(", shared: true")
		}
		b.WriteString("}\n")
	}
}
