package policy

import (
	"fmt"
	"iter"
	"strings"
	"unicode"

	"github.com/baleen-xdp/baleen/internal/lang/expr"
	"github.com/baleen-xdp/baleen/internal/source"
)

var (
	ruleSchema = schema{
		what:    "a rule",
		keys:    []string{"name", "match", "action", "monitor", "shared", "limit", "ban", "for", "echo", "challenge", "above"},
		example: "{name: ssh, match: tcp dst port 22, action: pass}",
	}
	routeSchema = schema{
		what:    "a route",
		keys:    []string{"name", "match", "profile", "params"},
		example: "{match: tcp dst port 443, profile: web}",
	}
	profileSchema = schema{
		what:    "a profile",
		keys:    []string{"params", "rules", "outbound", "default"},
		example: "{rules: [], default: pass}",
	}
)

// progressStep is the number of items between two reports of progress. Shorter lists get none.
const progressStep = 4096

// withProgress yields the items of a list, reporting progress, until the loader gives up.
func (l *loader) withProgress(what string, items []*node) iter.Seq[*node] {
	return func(yield func(*node) bool) {
		total := int64(len(items))
		if total > progressStep {
			defer l.opts.Progress(what, total, total)
		}
		for i, item := range items {
			if i > 0 && i%progressStep == 0 {
				l.opts.Progress(what, int64(i), total)
			}
			if l.shouldStop() || !yield(item) {
				return
			}
		}
	}
}

func (l *loader) rules(p pair, outbound bool) []*Rule {
	items := l.list(p, ruleSchema.example)
	rules, seen := make([]*Rule, 0, len(items)), make(names, len(items))
	for item := range l.withProgress("reading rules", items) {
		f, good := l.fields(item, &ruleSchema)
		rule := &Rule{}
		if name, given := f["name"]; given {
			var ok bool
			rule.Name, ok = l.scalar(name, "counters and reports go by the name of a rule")
			if ok {
				l.checkName(rule.Name, "rule")
				l.claim(seen, rule.Name, "rule")
			}
		} else if good {
			l.fail(faultAt(item.text, "add `name: NAME`: a rule keeps its counters by name when the policy changes", "this rule has no name"))
		}
		rule.Match = l.match(f["match"])
		if action, given := f["action"]; given {
			rule.Action = l.action(action)
		} else if good {
			l.fail(faultAt(item.text, "add `action: pass`, `drop`, `count`, `syncookie`, `trust` or `challenge`", "this rule has no action"))
		}
		rule.Monitor, rule.Shared = l.flag(f["monitor"]), l.flag(f["shared"])
		l.scope.beginRule(f)
		l.trust(rule, f, outbound)
		l.limitAndBan(rule, f)
		l.challenge(rule, f)
		rules = append(rules, rule)
	}
	return rules
}

func (l *loader) action(p pair) Action {
	return []Action{Pass, Drop, Count, SynCookie, Trust, Challenge}[l.keyword(p, "pass", "drop", "count", "syncookie", "trust", "challenge")]
}

func (l *loader) defaultVerdict(p pair) Default {
	if p.value == nil {
		return Default{Action: Pass}
	}
	return Default{Action: []Action{Pass, Drop}[l.keyword(p, "pass", "drop")], Text: p.value.text}
}

func (l *loader) profile(profile *Profile, n *node) {
	if n.isNull() {
		return
	}
	f, _ := l.fields(n, &profileSchema)
	l.readTemplate(profile, f)
	profile.Default = l.defaultVerdict(f["default"])
}

// everyPacket is the name of a route that has neither a name nor a match.
const everyPacket = "all"

// routes also returns the `params` of each, which must wait for the profiles.
func (l *loader) routes(parts []fields) (_ []*Route, params []pair) {
	var items []*node
	for _, part := range parts {
		items = append(items, l.list(part["routes"], routeSchema.example)...)
	}
	routes, seen := make([]*Route, 0, len(items)), make(names, len(items))
	var unnamed []*Route
	for item := range l.withProgress("reading routes", items) {
		f, good := l.fields(item, &routeSchema)
		route := &Route{Match: l.match(f["match"])}
		if name, given := f["name"]; given {
			route.Name = l.routeName(name, seen)
		} else {
			route.Name = item.text.Renamed(everyPacket)
			if text := route.Match.Text; text.Text != "" {
				route.Name = text.Renamed(oneLine(text.Text))
			}
			unnamed = append(unnamed, route)
		}
		if profile, given := f["profile"]; given {
			route.Profile = l.profileNamed(profile)
		} else if good {
			l.fail(faultAt(item.text, "add `profile: NAME`", "this route has no profile"))
		}
		routes, params = append(routes, route), append(params, f["params"])
	}
	// Routes of one name would share counters. The names that the author chose come first.
	copies := map[string]int{}
	for _, route := range unnamed {
		base := route.Name.Text
		for _, taken := seen[base]; taken; _, taken = seen[route.Name.Text] {
			copies[base]++
			route.Name = route.Name.Renamed(fmt.Sprintf("%s #%d", base, copies[base]+1))
		}
		seen[route.Name.Text] = route.Name
	}
	return routes, params
}

// oneLine keeps a match that is spread over lines from breaking the rows of a report.
func oneLine(text string) string {
	if !strings.ContainsFunc(text, unicode.IsControl) {
		return text
	}
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || unicode.IsControl(r) }), " ")
}

func (l *loader) routeName(p pair, seen names) source.Snippet {
	name, ok := l.scalar(p, "leave it out to name the route after its match")
	switch {
	case !ok:
	case strings.ContainsFunc(name.Text, unicode.IsControl):
		l.fail(faultAt(name, "write it on one line", "the name of a route cannot hold a control character"))
	case l.isUTF8(name):
		l.claim(seen, name, "route")
	}
	return name
}

func (l *loader) profileNamed(p pair) *Profile {
	name, ok := l.scalar(p, "give the name of one of `profiles`")
	if !ok {
		return nil
	}
	profile, defined := l.profiles[name.Text]
	if !defined && strings.HasPrefix(name.Text, standardPrefix) {
		return l.standardProfile(name)
	} else if !defined {
		l.fail(undefined(name, name.Text, "profile", "profiles", l.profiles))
		return nil
	}
	l.used[profile.Name] = true
	return profile
}

func (l *loader) match(p pair) Match {
	const emptyHint = "write an expression, such as `udp dst port 53`; to match every packet, leave out `match`"
	if p.value == nil {
		return Match{}
	}
	text, ok := l.scalar(p, emptyHint)
	if !ok {
		return Match{}
	}
	if match, known := l.matches[p.value]; known || !l.reserve(memoryPerMatchByte*int64(len(text.Text))) {
		return match
	}
	tree, warnings, err := expr.Parse(text.Text, expr.Options{Policy: true, Resolver: l.opts.Resolver})
	if err != nil {
		if cause := cutShort(p.value); cause != nil {
			l.fail(cause)
			return Match{}
		}
		// The real cause may be an escape that YAML has consumed.
		if at := strings.IndexByte(text.Text, '~'); at >= 0 && p.value.quoting == source.DoubleQuoted &&
			!l.checkEscapes(p.value, text.Slice(source.Span{Start: at, End: len(text.Text)})) {
			return Match{}
		}
	}
	if !l.reportParse(text, warnings, err) {
		return Match{}
	}
	if tree == nil {
		l.fail(faultAt(p.key.text, emptyHint, `"match" is empty`))
		return Match{}
	}
	expr.Walk(tree, func(e expr.Expr) { l.resolve(e, p.value, text) })
	match := Match{Text: text, Expr: tree}
	l.matches[p.value] = match
	return match
}

// resolve checks what a primitive refers to.
func (l *loader) resolve(e expr.Expr, scalar *node, text source.Snippet) {
	if l.shouldStop() {
		return
	}
	switch e := e.(type) {
	case *expr.AddressSet:
		if set, defined := l.policy.Sets[e.Set]; defined {
			l.used[set.Name] = true
		} else {
			l.fail(undefined(reference(text, e.Span, e.Set), e.Set, "set", "sets", l.policy.Sets))
		}
	case *expr.PatternSet:
		if patterns, defined := l.policy.Patterns[e.Patterns]; defined {
			l.used[patterns.Name] = true
		} else {
			l.fail(undefined(reference(text, e.Span, e.Patterns), e.Patterns, "pattern list", "patterns", l.policy.Patterns))
		}
	case *expr.DNSName:
		if names, defined := l.policy.Names[e.Names]; defined {
			l.used[names.Name] = true
		} else {
			l.fail(undefined(reference(text, e.Span, e.Names), e.Names, "list of names", "names", l.policy.Names))
		}
	case *expr.Regex:
		literal := text.Slice(e.LiteralAt)
		if l.checkRegexSpelling(scalar, literal) && l.policy.Regexes[e.Literal] == nil {
			patterns := &Patterns{Name: literal}
			l.addPattern(patterns, literal)
			l.policy.Regexes[e.Literal] = patterns
		}
	}
}

// reference narrows a primitive to the @name in it.
func reference(text source.Snippet, primitive source.Span, name string) source.Snippet {
	text = text.Slice(primitive)
	if at := strings.LastIndex(text.Text, "@"+name); at >= 0 {
		return text.Slice(source.Span{Start: at, End: at + len("@") + len(name)})
	}
	return text
}
