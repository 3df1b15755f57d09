package policy

import (
	"cmp"
	"strings"

	"github.com/baleen-xdp/baleen/internal/source"
)

// A parameter is a rate, a burst or a time that each route may set for its profile. Those are looked up by a rule's counter
// when it runs, so the profile's code is the same for every route.

// A Param is a value that a route gives, as it is written.
type Param struct{ Name, Value string }

// Rule returns a rule of the profile as this route's parameters make it. The index counts the outbound rules after the others.
func (r *Route) Rule(index int) *Rule {
	switch rules := r.Profile.Rules; {
	case r.changed[index] != nil:
		return r.changed[index]
	case index < len(rules):
		return rules[index]
	default:
		return r.Profile.Outbound[index-len(rules)]
	}
}

// maxMentions bounds the rules that are read again for routes. It is as many as a policy can have counters.
const maxMentions = 1 << 20

// A template is what the loader keeps of a profile, to read its rules again with a route's values.
type template struct {
	defaults map[string]pair
	// users has the indexes of the rules that mention each parameter, and fields the keys of each rule read so far.
	users  map[string][]int
	fields []fields
}

// A paramScope says what $NAME stands for. It is zero outside a profile.
type paramScope struct {
	*template
	// given is nil while the profile itself is read.
	given map[string]pair
}

func (l *loader) params(p pair) (inOrder []pair, byName map[string]pair) {
	inOrder, byName = l.named(p, "parameter", "budget: 100/s"), map[string]pair{}
	for _, param := range inOrder {
		const hint = "write a rate, a burst or a time"
		if text, ok := l.scalar(param, hint); ok && strings.HasPrefix(text.Text, "$") {
			l.fail(faultAt(text, hint, "a parameter cannot stand for another"))
		} else if ok {
			byName[param.key.text.Text] = param
		}
	}
	return inOrder, byName
}

// readTemplate reads a profile's rules with its defaults.
func (l *loader) readTemplate(profile *Profile, f fields) {
	mistakes := len(l.errs)
	declared, defaults := l.params(f["params"])
	if len(l.errs) > mistakes {
		return
	}
	t := &template{defaults: defaults, users: map[string][]int{}}
	l.scope = paramScope{template: t}
	profile.Rules, profile.Outbound = l.rules(f["rules"], false), l.rules(f["outbound"], true)
	l.scope, l.templates[profile] = paramScope{}, t
	for _, param := range declared {
		if name := param.key.text; t.users[name.Text] == nil {
			l.warn(name, "write `$"+name.Text+"` as a rate, a burst or a time, or remove it", "no rule uses the parameter %q", name.Text)
		}
	}
}

// beginRule comes before the values of each rule are read for the first time.
func (s paramScope) beginRule(f fields) {
	if s.template == nil {
		return
	}
	if len(s.defaults) == 0 {
		f = nil // no route can have it read again
	}
	s.fields = append(s.fields, f)
}

// substitute replaces $NAME by its value, so that a mistake is shown where that was written. It reports whether there is one.
func (l *loader) substitute(p pair) (pair, bool) {
	if p.value == nil {
		return p, true
	}
	reference := p.value.text.Trim()
	name, isParam := strings.CutPrefix(reference.Text, "$")
	if !isParam {
		return p, true
	}
	s := l.scope
	if s.template == nil {
		l.fail(faultAt(reference, "write the value itself, or move the rule to a profile", "only a profile has parameters"))
		return p, false
	}
	param, declared := s.defaults[name]
	switch {
	case strings.ContainsFunc(name, func(r rune) bool { return !isNameCharacter(r) }):
		l.fail(faultAt(reference, "write `$NAME` alone, and put the unit in its value", "a parameter stands for a whole rate, burst or time"))
	case !declared:
		l.fail(undefined(reference, name, "parameter", "params", s.defaults))
	case s.given == nil:
		s.users[name] = append(s.users[name], len(s.fields)-1)
	case s.given[name].value != nil:
		param = s.given[name]
	}
	return pair{key: p.key, value: param.value}, declared
}

// giveParams takes the `params` of each route. It reads again the rules that use them, once it knows that those are not too many.
func (l *loader) giveParams(routes []*Route, params []pair) {
	scopes, mentions := make([]paramScope, len(routes)), 0
	for i, route := range routes {
		if params[i].value == nil || l.shouldStop() {
			continue
		}
		scopes[i] = l.routeScope(route, params[i])
		for name := range scopes[i].given {
			mentions += len(scopes[i].users[name])
		}
		if mentions > maxMentions {
			l.exceed(faultAt(params[i].key.text, "give fewer routes parameters, or use each parameter in fewer rules",
				"with this route, parameters replace more values than the limit of %d", maxMentions))
		}
	}
	for i, route := range routes {
		l.scope = scopes[i]
		for _, param := range route.Params {
			for _, rule := range l.scope.users[param.Name] {
				if route.changed[rule] == nil && !l.shouldStop() {
					route.changed[rule] = l.readAgain(route.Rule(rule), l.scope.fields[rule], l.scope.given[param.Name].value.text)
				}
			}
		}
	}
	l.scope = paramScope{}
}

func (l *loader) routeScope(route *Route, p pair) paramScope {
	inOrder, given := l.params(p)
	t := cmp.Or(l.templates[route.Profile], &template{}) // an empty profile has none
	route.changed = map[int]*Rule{}
	for _, param := range inOrder {
		name := param.key.text
		if _, declared := t.defaults[name.Text]; !declared {
			l.fail(undefined(name, name.Text, "parameter of "+route.Profile.Name.Text, "params", t.defaults))
		} else if _, valid := given[name.Text]; valid {
			route.Params = append(route.Params, Param{name.Text, param.value.text.Trim().Text})
		}
	}
	return paramScope{t, given}
}

func (l *loader) readAgain(rule *Rule, f fields, cause source.Snippet) *Rule {
	s := new(*rule)
	if rule.Shared {
		l.fail(faultAt(cause, "set the value in the profile's `params`, or take `shared` off the rule",
			"all routes share the rule %q, so one route cannot change it", rule.Name.Text))
		return s
	}
	if s.Above = l.above(f["above"]); rule.For > 0 {
		s.For = l.trustLength(f["for"])
	}
	if rule.Ban != nil {
		s.Ban = l.ban(f["ban"])
		s.Ban.Prefixes = rule.Ban.Prefixes
	}
	if f["limit"].value == nil {
		return s
	}
	s.Limit = l.limit(f["limit"])
	keys, _ := l.fields(f["limit"].value, &limitSchema)
	if burst := keys["burst"].value; burst != nil && s.Limit.Tokens > 0 && s.Limit.Bytes != rule.Limit.Bytes &&
		l.scope.given[strings.TrimPrefix(burst.text.Trim().Text, "$")].value == nil {
		rate, _ := l.substitute(keys["rate"])
		l.fail(faultAt(rate.value.text, "keep to the profile's unit, or make the burst a parameter and give that too",
			"this rate changes what the burst of the rule %q counts, between packets and bytes", rule.Name.Text))
	}
	return s
}
