package compiler_test

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"strings"
)

// A shape is a kind of policy whose cost could grow faster than its text.
type shape struct {
	name string
	// usual is a size that a large but real policy might have.
	usual int
	text  func(n int) string
}

func joined(n int, between string, nth func(i int) string) string {
	parts := make([]string, n)
	for i := range parts {
		parts[i] = nth(i)
	}
	return strings.Join(parts, between)
}

func rulesOf(n int, action string, match func(i int) string) string {
	return "version: 1\nrules:\n" + joined(n, "", func(i int) string {
		return fmt.Sprintf("- {name: r%d, action: %s, match: %s}\n", i, action, match(i))
	})
}

func oneRule(match string) string {
	return rulesOf(1, "drop", func(int) string { return "'" + match + "'" })
}

// aliased has one long match, and n rules that use it.
func aliased(n int, action, match string) string {
	return rulesOf(n, action, func(i int) string {
		if i == 0 {
			return "&m '" + match + "'"
		}
		return "*m"
	})
}

func hostNumber(i int) string { return fmt.Sprintf("10.%d.%d.%d", i>>16&255, i>>8&255, i&255) }

func letters(seed, n int) string {
	rng := rand.New(rand.NewPCG(uint64(seed), 1))
	return joined(n, "", func(int) string { return string(rune('a' + rng.IntN(26))) })
}

func alternatives(n int) string {
	return oneRule(joined(n, " and ", func(i int) string { return fmt.Sprintf("(payload[%d] = 0 or payload[%[1]d] = 255)", i) }))
}

// products has n rules, each the product of three lists of the same length.
func products(n, length int) string {
	return rulesOf(n, "drop", func(rule int) string {
		return joined(3, " and ", func(list int) string {
			return "(" + joined(length, " or ", func(i int) string {
				if list == 2 {
					return fmt.Sprint("dst port ", 2*i)
				}
				return []string{"src", "dst"}[list] + " host " + hostNumber(2*(rule*length+i))
			}) + ")"
		})
	})
}

func aliasedBytes(rules, terms int) string {
	return aliased(rules, "count", joined(terms, " or ", func(i int) string { return fmt.Sprintf("ip[%d:4]=%d", i%1400, i) }))
}

func rulesOnBytes(n int) string {
	return rulesOf(n, "count", func(i int) string { return fmt.Sprintf("'udp[%d:4] = %d and ip[8] > %d'", 8+i%900, i, i%200) })
}

func repeats(n, length int) string {
	return rulesOf(n, "count", func(i int) string { return fmt.Sprintf("'payload ~ /%s.{%d}x/'", letters(i, 8), length) })
}

const usesSet = "version: 1\nrules: [{name: a, match: src net @a, action: drop}]\n"

// raggedRanges each take about 64 prefixes.
func raggedRanges(n int) string {
	rng := rand.New(rand.NewPCG(1, 1))
	return usesSet + "sets:\n  a:\n" + joined(n, "", func(i int) string {
		end := func(half byte) netip.Addr {
			bytes := [16]byte{0x20, 0x01, 0x0d, 0xb8, byte(i >> 16), byte(i >> 8), byte(i), half}
			for at := 8; at < len(bytes); at++ {
				bytes[at] = byte(rng.Uint32())
			}
			return netip.AddrFrom16(bytes)
		}
		return fmt.Sprintf("  - %s-%s\n", end(0), end(1))
	})
}

func sameFile(n int) string {
	return rulesOf(n, "drop", func(i int) string { return fmt.Sprint("src net @s", i) }) +
		"sets:\n" + joined(n, "", func(i int) string { return fmt.Sprintf("  s%d: {file: list}\n", i) })
}

// routesAndRules leads every route to one profile.
func routesAndRules(routes, rules int, keys string) string {
	return "version: 1\nroutes:\n" + joined(routes, "", func(i int) string { return "- {match: dst host " + hostNumber(i) + ", profile: p}\n" }) +
		"profiles:\n  p:\n    rules:\n" + joined(rules, "", func(i int) string {
		return fmt.Sprintf("    - {action: drop, match: src host %s, %s%d}\n", hostNumber(i), keys, i)
	})
}

var shapes = []shape{
	{"alternatives", 100, alternatives},
	{"products", 100, func(n int) string { return products(n, 5) }},
	{"aliases", 20, func(n int) string { return aliasedBytes(n, 30) }},
	{"rules on bytes", 500, rulesOnBytes},
	{"repeats", 40, func(n int) string { return repeats(n, 1000) }},
	{"automata", 300, func(n int) string {
		return "version: 1\nrules: [{name: a, match: payload ~ @l, action: drop}]\npatterns:\n  l:\n" +
			joined(n, "", func(i int) string {
				return fmt.Sprintf("  - '/[%s]{4}.{5}[%s]{4}/'\n", letters(2*i, 9), letters(2*i+1, 9))
			})
	}},
	{"regexes in one match", 200, func(n int) string {
		return oneRule(joined(n, " or ", func(i int) string { return "payload ~ /" + letters(i, 8) + "/" }))
	}},
	{"ranges", 1000, raggedRanges},
	{"warnings on one line", 10_000, func(n int) string {
		return usesSet + "sets: {a: [" + joined(n, ", ", func(i int) string { return hostNumber(8*i+1) + "/30" }) + "]}\n"
	}},
	{"dead rules", 2000, func(n int) string { return rulesOf(n, "drop", func(int) string { return "udp" }) }},
	{"files", 20, sameFile},
	{"shared rules", 1000, func(n int) string { return routesAndRules(n, n, "shared: true, name: r") }},
}
