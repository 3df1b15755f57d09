package policy

import (
	"context"
	"errors"
	"net/netip"

	"go.yaml.in/yaml/v4"
	"go4.org/netipx"

	"github.com/baleen-xdp/baleen/internal/added"
	"github.com/baleen-xdp/baleen/internal/lang/expr"
	"github.com/baleen-xdp/baleen/internal/source"
)

// Ahead marks a policy that is made of added rules. What they do not decide goes on to the policy behind them.
type Ahead struct {
	// Placed has an entry for each of the policy's rules.
	Placed []added.Placed
	// Spared is what the guard's rules let by. Unlike that of a Match, its nil matches no packet.
	Spared expr.Expr
	// Credits is set if the policy behind must see a dropped packet, to count it for its route.
	Credits bool
}

// guardPrefix keeps the guard's lists apart from the sets of the policy, and from the entries that are added to those.
const guardPrefix = "guard/"

// Added makes a policy of added rules. It leaves out those that cannot be read on this ground, and returns their faults by label.
func Added(ctx context.Context, ground Ground, rules []added.Placed, lists added.Lists) (_ *Policy, faults map[string]error) {
	p := emptyPolicy("added rules")
	p.Unwrap, p.JudgeMalformed, p.Ahead = ground.Unwrap, ground.JudgeMalformed, &Ahead{Credits: ground.HasRoutes}
	l := &addedLoader{newLoader(ctx, Options{Resolver: noHostNames}, p), ground, lists}
	faults = map[string]error{}
	sparing := l.spared()
	for _, placed := range rules {
		if placed.Origin == added.Guard && ground.Guard == nil {
			continue
		}
		rule := l.rule(placed.Rule)
		if placed.Origin == added.Guard && sparing != nil {
			l.errs = append(l.errs, sparing)
		}
		if err := l.takeErrors(); err != nil {
			faults[placed.Label()] = err
			continue
		}
		p.Rules, p.Ahead.Placed = append(p.Rules, rule), append(p.Ahead.Placed, placed)
	}
	p.Warnings = l.warnings.List()
	return p, faults
}

func noHostNames(string) ([]netip.Addr, error) {
	return nil, errors.New("an added rule takes addresses, not host names")
}

type addedLoader struct {
	*loader
	ground Ground
	lists  added.Lists
}

func (l *addedLoader) takeErrors() error {
	err := errors.Join(l.errs...)
	l.errs = nil
	return err
}

// given stands for a key and a value that came from no file. It has no value if the text is empty.
func given(key, text string) pair {
	if text == "" {
		return pair{}
	}
	return pair{key: &node{text: source.Inline(key, key)}, value: &node{kind: yaml.ScalarNode, text: source.Inline(key, text), quoting: source.SingleQuoted}}
}

func (l *addedLoader) spared() error {
	if l.ground.Guard == nil {
		return nil
	}
	var terms []expr.Expr
	for _, text := range []string{l.ground.Guard.Spare, l.lists.Lifelines} {
		if text != "" {
			terms = append(terms, l.loneMatch(text, false).Expr)
		}
	}
	if len(terms) > 0 {
		l.policy.Ahead.Spared = &expr.Or{Terms: terms}
	}
	return l.takeErrors()
}

func (l *addedLoader) rule(r added.Rule) *Rule {
	byGuard := r.Origin == added.Guard
	rule := &Rule{
		Name: source.Inline("NAME", r.Label()), Match: l.loneMatch(r.Match, byGuard), Action: l.action(given("action", string(r.Action))),
		Monitor: r.Monitor || l.ground.Monitor || byGuard && l.ground.Guard.Monitor,
	}
	if r.Limit != "" {
		rule.Limit = &Limit{}
		if rate := given("--limit", r.Limit); l.rate(rate, rule.Limit) {
			l.burst(pair{}, rate, rule.Limit)
		}
		if r.PerSource {
			rule.Limit.Per, rule.Limit.Prefixes = PerSource, sourcePrefixes
		}
	}
	if rule.Action == Challenge {
		l.challenge(rule, fields{"challenge": given("challenge", r.Challenge), "above": given("above", r.Above)})
	}
	return rule
}

// loneMatch reads an expression that is in no file, and takes the lists that it names into the policy.
func (l *addedLoader) loneMatch(text string, byGuard bool) Match {
	p := given("EXPRESSION", text)
	if p.value == nil {
		p = given("EXPRESSION", " ")
	}
	match := Match{Text: p.value.text}
	tree, warnings, err := expr.Parse(match.Text.Text, expr.Options{Policy: true, Resolver: l.opts.Resolver})
	if !l.reportParse(match.Text, warnings, err) {
		return Match{}
	}
	if match.Expr = tree; tree == nil {
		l.fail(faultAt(match.Text, "write an expression, such as `udp src port 123`", "the expression is empty"))
	}
	if !byGuard {
		l.checkLoneMatch(match, "an added rule")
	}
	expr.Walk(tree, func(e expr.Expr) {
		switch e := e.(type) {
		case *expr.AddressSet:
			l.takeSet(e, reference(match.Text, e.Span, e.Set), byGuard)
		case *expr.DNSName:
			list := l.lists.Names[e.Names]
			e.Names = guardPrefix + e.Names
			l.policy.Names[e.Names] = &Names{Name: match.Text, List: list}
		case *expr.Regex:
			l.resolve(e, p.value, match.Text)
		}
	})
	return match
}

func (l *addedLoader) takeSet(e *expr.AddressSet, at source.Snippet, byGuard bool) {
	prefixes, defined := l.ground.Sets[e.Set]
	switch {
	case byGuard:
		prefixes, e.Set = l.lists.Sets[e.Set], guardPrefix+e.Set
	case !defined:
		l.fail(undefined(at, e.Set, "set of the policy in force", "sets", l.ground.Sets))
	case prefixes == nil:
		l.fail(faultAt(at, "put the rule in the policy", "added rules can use only the smallest sets of a policy, up to %d prefixes in all", maxLentPrefixes))
	}
	if l.policy.Sets[e.Set] != nil {
		return
	}
	var builder netipx.IPSetBuilder
	for _, prefix := range prefixes {
		builder.AddPrefix(prefix)
	}
	addresses, _ := builder.IPSet() // fails only for a prefix that is not valid, which it leaves out
	l.policy.Sets[e.Set] = &Set{Name: at, Addresses: addresses}
}

// checkLoneMatch refuses what only the policy's own program can test.
func (l *loader) checkLoneMatch(m Match, what string) {
	expr.Walk(m.Expr, func(e expr.Expr) {
		switch e := e.(type) {
		case *expr.PatternSet:
			l.fail(faultAt(m.Text.Slice(e.Span), "write the regex itself: payload ~ /REGEX/", "%s cannot use a list of patterns", what))
		case *expr.DNSName:
			l.fail(faultAt(m.Text.Slice(e.Span), "use a rule of the policy", "%s cannot use a list of names", what))
		case *expr.Unsolicited:
			l.fail(faultAt(m.Text.Slice(e.Span), "use a rule of the policy", "%s cannot ask the host's sockets", what))
		}
	})
}
