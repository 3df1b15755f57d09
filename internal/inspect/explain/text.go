package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/baleen-xdp/baleen/internal/inspect/intake"
	"github.com/baleen-xdp/baleen/internal/lang/expr"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/source"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// What is shown of a large policy, unless all is asked for.
const (
	maxMisses = 10  // of a stage
	maxParts  = 12  // of a condition
	maxText   = 100 // characters of a condition or a pattern
)

// A page collects lines.
type page struct {
	*Explanation
	all   bool
	lines []string
}

func (p *page) add(depth int, format string, args ...any) {
	p.lines = append(p.lines, strings.TrimRight(strings.Repeat("  ", depth)+fmt.Sprintf(format, args...), " "))
}

// Lines returns the explanation as text, whose names and patterns are not yet safe for a terminal.
// Unless all is set, it shows only the nearest of many steps that do not match.
func (e *Explanation) Lines(all bool) []string {
	p := &page{Explanation: e, all: all}
	if e.skip != "" {
		p.add(0, "Packet %d: %s, and not judged", e.number, e.skip)
		p.headers()
		p.add(0, "\n%s", e.whySkipped())
	} else {
		p.add(0, "Packet %d: %s, by %s", e.number, e.decision.Verdict, e.decision.Decider())
		p.headers()
		for _, stage := range e.stages {
			p.stage(stage)
		}
		if rule := e.byGuard; rule != nil {
			p.add(0, "\nThe guard has added this rule ahead of the policy:")
			p.add(1, "%s: %s", rule.Deed(), rule.Match)
			p.add(1, "%s", rule.Why)
		}
		p.verdict()
	}
	p.recorded()
	p.dump()
	return p.lines
}

func (e *Explanation) whySkipped() string {
	switch {
	case e.skip == intake.Duplicate:
		return fmt.Sprintf("It is packet %d again, captured at another device or hook. A filter meets it only once.", e.original)
	case e.markedOutbound:
		return "The capture marks it as leaving the host. A filter meets only the packets that arrive."
	}
	return "Its source is in --local, so it is the host's own. A filter meets only the packets that arrive."
}

func (e *Explanation) decides(s step) bool { return s.rule != nil && verdict.Verdict(s.did).Final() }

func (p *page) stage(st stage) {
	if len(st.steps) == 0 {
		return
	}
	p.add(0, "\n%s", st.title)
	hidden := p.hiddenMisses(st.steps)
	for i, s := range st.steps {
		if hidden[i] {
			continue
		}
		p.add(1, "%s: %s%s", p.clip(s.name.Text), p.outcome(s), place(s.name))
		// Where a step fails on other grounds too, how near its patterns came is of no interest.
		_, failed := p.score(s)
		p.parts(2, s.match, conjuncts(s.match.Expr), p.matches(s), failed <= 1)
	}
	if len(hidden) > 0 {
		p.add(1, "... and %d more with no match, none of them nearer (--all shows them)", len(hidden))
	}
}

// hiddenMisses are the steps that do not match, but for the few with the fewest failing parts and the most that hold.
func (p *page) hiddenMisses(steps []step) map[int]bool {
	type miss struct{ index, held, failed int }
	var misses []miss
	for i, s := range steps {
		if held, failed := p.score(s); failed > 0 && s.did == "" && !p.all {
			misses = append(misses, miss{i, held, failed})
		}
	}
	slices.SortStableFunc(misses, func(a, b miss) int { return cmp.Or(a.failed-b.failed, b.held-a.held) })
	far := map[int]bool{}
	for _, m := range misses[min(maxMisses, len(misses)):] {
		far[m.index] = true
	}
	return far
}

// parts shows the terms of a condition. Of too many, it shows those that agree with the whole, and so are its cause.
func (p *page) parts(depth int, match policy.Match, terms []expr.Expr, whole, nearest bool) {
	shown := terms
	if !p.all && len(terms) > maxParts {
		shown = slices.DeleteFunc(slices.Clone(terms), func(term expr.Expr) bool { return p.holds[term] != whole })
		shown = shown[:min(len(shown), maxParts)]
	}
	for _, term := range shown {
		holds := p.holds[term]
		p.add(depth, "%-3s %s", map[bool]string{true: "yes", false: "no"}[holds], p.clip(spell(match, term)))
		if holds || nearest {
			p.trace(depth+2, term)
		}
		if inner := p.informativeTerms(term); len(inner) > 0 {
			_, negated := term.(*expr.Not)
			p.parts(depth+2, match, inner, holds != negated, nearest)
		}
	}
	if len(shown) < len(terms) {
		p.add(depth, "... and %d more", len(terms)-len(shown))
	}
}

// informativeTerms returns the terms of a condition that say more than it does.
func (p *page) informativeTerms(condition expr.Expr) []expr.Expr {
	plain := func(e expr.Expr) bool {
		switch e.(type) {
		case *expr.And, *expr.Or, *expr.Not, *expr.Regex, *expr.PatternSet:
			return false
		}
		return true
	}
	switch c := condition.(type) {
	case *expr.And:
		return conjuncts(c)
	case *expr.Or:
		return slices.DeleteFunc(slices.Clone(c.Terms), func(e expr.Expr) bool { return !p.all && !p.holds[e] && (plain(e) || p.holds[c]) })
	case *expr.Not:
		if !plain(c.Term) {
			return []expr.Expr{c.Term}
		}
	}
	return nil
}

// spell spells a condition out, as its text may lean on an earlier one's qualifiers. Comparisons keep their names and hex.
func spell(match policy.Match, e expr.Expr) string {
	join := func(terms []expr.Expr, word string) string {
		texts := make([]string, len(terms))
		for i, term := range terms {
			texts[i] = spell(match, term)
			switch term.(type) {
			case *expr.And, *expr.Or:
				texts[i] = "(" + texts[i] + ")"
			}
		}
		return strings.Join(texts, word)
	}
	switch e := e.(type) {
	case *expr.And:
		return join(e.Terms, " and ")
	case *expr.Or:
		return join(e.Terms, " or ")
	case *expr.Not:
		return "not " + join([]expr.Expr{e.Term}, "")
	case *expr.Compare:
		return strings.Join(strings.Fields(match.Text.Slice(e.Span).Text), " ")
	}
	return expr.Format(e)
}

func (p *page) trace(depth int, condition expr.Expr) {
	t := p.traceOf(condition)
	if t == nil {
		return
	}
	if _, named := condition.(*expr.PatternSet); named {
		p.add(depth, "%s %s%s", map[bool]string{true: "pattern", false: "nearest"}[t.Matched], p.clip(t.pattern.Text), place(t.pattern))
	}
	p.add(depth, "%s", t.describe(p.packet.Payload()))
}

func (p *page) verdict() {
	why := map[string]string{
		verdict.MalformedRule: "a header is cut short or impossible, so no rule sees the packet",
		verdict.EssentialRule: "no rule decided, and a default drop spares what a host needs",
		verdict.DefaultRule:   "no rule decided",
	}[p.decision.Rule]
	line := fmt.Sprintf("\nVerdict: %s, by %s", p.decision.Verdict, p.decision.Decider())
	if p.decision.Route != "" {
		line += ", on route " + p.clip(p.decision.Route)
	}
	if why != "" {
		line += ": " + why
	}
	p.add(0, "%s", line)
}

func (p *page) clip(text string) string {
	text = strings.ReplaceAll(text, "\n", " ")
	if runes := []rune(text); !p.all && len(runes) > maxText {
		return string(runes[:maxText]) + "..."
	}
	return text
}

func place(s source.Snippet) string {
	at := s.Position()
	if at.Line == 0 {
		return ""
	}
	return fmt.Sprintf("  (%s:%d)", strings.ReplaceAll(at.File, "\n", " "), at.Line)
}
