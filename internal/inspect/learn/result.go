package learn

import (
	"fmt"
	"slices"
	"strings"

	"github.com/baleen-xdp/baleen/internal/lang/policy"
)

// A Result is what was learned.
type Result struct {
	Notes      []string
	Rules      []*Rule
	Allowlists []*Allowlist
	// JudgeMalformed is set if normal traffic has malformed packets, which a policy must then not drop unseen.
	JudgeMalformed bool
	// Unwrap is that of the policy in whose terms the samples were taken.
	Unwrap policy.Tunnels
}

// A Rule drops what matches or, with a limit, what exceeds that.
type Rule struct {
	Name, Match, Limit string
	// Cookies is set if it answers SYNs with cookies instead.
	Cookies bool
	Monitor bool
	Notes   []string
	lists   []nameList
	// basis is the weakest tier of its tests.
	basis tier
	// floats is set if it looks for bytes at any offset.
	floats bool
	// caught is some of the packets at which it aims.
	caught []*packet
	// expected is the share of the attack capture that the search saw it catch.
	expected float64
}

func newResult(unwrap policy.Tunnels, normal ...[]*packet) *Result {
	return &Result{Unwrap: unwrap, JudgeMalformed: slices.ContainsFunc(slices.Concat(normal...), func(p *packet) bool { return p.Malformed() })}
}

func comment(notes []string, indent string) (text string) {
	for _, note := range notes {
		text += indent + "# " + note + "\n"
	}
	return text
}

func (r *Rule) action() (action policy.Action, word string) {
	if r.Cookies {
		return policy.SynCookie, "syncookie"
	}
	return policy.Drop, "drop"
}

// lines writes the list as an entry of a YAML mapping.
func (l nameList) lines(indent string) string {
	text := indent + l.name + ":\n"
	for _, entry := range l.entries {
		text += indent + "  - '" + entry + "'\n"
	}
	return text
}

// lines writes the rule as an item of a YAML list.
func (r *Rule) lines(indent string) string {
	_, action := r.action()
	text := fmt.Sprintf("%s%s- name: %s\n%[2]s  match: '%[4]s'\n%[2]s  action: %[5]s\n", comment(r.Notes, indent), indent, r.Name, r.Match, action)
	if r.Limit != "" {
		text += indent + "  limit: " + r.Limit + "\n"
	}
	if r.Monitor {
		text += indent + "  monitor: true\n"
	}
	return text
}

// Policy writes a whole policy.
func (r *Result) Policy() string {
	var out strings.Builder
	out.WriteString(comment(r.Notes, "") + "version: 1\n")
	if r.JudgeMalformed {
		out.WriteString("malformed: continue # the normal capture has such packets\n")
	}
	heading := "\nnames:\n"
	for _, rule := range r.Rules {
		for _, list := range rule.lists {
			out.WriteString(heading + list.lines("  "))
			heading = ""
		}
	}
	section := func(key string, write func(list *Allowlist, name string)) {
		for i, list := range r.Allowlists {
			if i == 0 {
				fmt.Fprintf(&out, "\n%s:\n", key)
			}
			write(list, list.service.name())
		}
	}
	section("patterns", func(list *Allowlist, name string) {
		fmt.Fprintf(&out, "  %s:\n", name)
		for _, p := range list.Patterns {
			fmt.Fprintf(&out, "    # %s\n    - '/%s/s'\n", p.Note, p.Regex)
		}
	})
	for i, rule := range r.Rules {
		if i == 0 {
			out.WriteString("\nrules:\n")
		}
		out.WriteString(rule.lines("  "))
	}
	section("routes", func(list *Allowlist, name string) {
		fmt.Fprintf(&out, "  - {name: %s, match: %s, profile: %[1]s}\n", name, list.service.match())
	})
	section("profiles", func(list *Allowlist, name string) {
		fmt.Fprintf(&out, "  %s:\n    rules:\n%s      - {name: known, match: payload ~ @%[1]s, action: pass}\n", name, comment(list.Notes, "      "))
		if list.Monitor {
			out.WriteString("      - {name: unknown, action: drop, monitor: true}\n    default: pass\n")
		} else {
			out.WriteString("    default: drop\n")
		}
	})
	return out.String() + "\ndefault: pass\n"
}

// asRules returns everything as rules that only monitor, for a policy that has routes and profiles of its own.
func (r *Result) asRules() (rules []*Rule) {
	for _, rule := range r.Rules {
		copied := *rule
		copied.Monitor = true
		rules = append(rules, &copied)
	}
	for _, list := range r.Allowlists {
		rules = append(rules, &Rule{
			Name: "unknown-" + list.service.name(), Match: list.service.match() + " and " + list.refusal(), Monitor: true, Notes: list.Notes, caught: list.refused,
		})
	}
	return rules
}
