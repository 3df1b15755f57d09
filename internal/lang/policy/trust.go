package policy

import (
	"slices"
	"time"

	"github.com/baleen-xdp/baleen/internal/duration"
	"github.com/baleen-xdp/baleen/internal/lang/expr"
	"github.com/baleen-xdp/baleen/internal/source"
)

// An Echo makes an outbound rule trust a peer only once that has sent a number back.
type Echo struct {
	Sent, Back expr.Arith
	// Match picks the packets that may bring it back.
	Match Match
}

// The times for which a source is trusted.
const (
	UsualTrust   = 10 * time.Minute
	LongestTrust = 365 * duration.Day
)

var echoSchema = schema{what: "an echo", keys: []string{"sent", "back", "match"}, example: "{sent: 'tcp[4:4] + 1', back: 'tcp[8:4]'}"}

// trust reads the keys of a rule that trusts, and refuses those that an outbound rule cannot have.
func (l *loader) trust(rule *Rule, f fields, outbound bool) {
	if outbound {
		l.checkOutbound(rule, f["action"])
		l.refuse(f, "remove it", "an outbound rule cannot have `%s`", "limit", "ban", "shared")
	} else {
		l.refuse(f, "move the rule to `outbound`, where it sees what the server sends", "only an outbound rule can have `%s`", "echo")
	}
	if rule.Action != Trust {
		if rule.Action != Challenge {
			l.refuse(f, "write `action: trust`", "only a rule that trusts can have `%s`", "for", "echo")
		}
		return
	}
	l.refuse(f, "put a rule with this limit and `action: drop` before it", "a rule that trusts cannot have `%s`", "limit")
	rule.For = l.trustLength(f["for"])
	if echo, given := f["echo"]; given {
		keys, good := l.fields(echo.value, &echoSchema)
		if keys["sent"].value != nil && keys["back"].value != nil {
			rule.Echo = &Echo{l.echoNumber(keys["sent"]), l.echoNumber(keys["back"]), l.match(keys["match"])}
			if rule.Echo.Match.asksSockets() {
				l.fail(faultAt(rule.Echo.Match.Text, "remove it: the number itself is the proof", "an echo cannot test `unsolicited`"))
			}
		} else if good {
			l.fail(faultAt(echo.key.text, "for example: "+echoSchema.example, "an echo needs both `sent` and `back`"))
		}
	}
}

// refuse fails for each of the keys that is given. The format takes that key.
func (l *loader) refuse(f fields, hint, format string, keys ...string) {
	for _, key := range keys {
		if p, given := f[key]; given {
			l.fail(faultAt(p.key.text, hint, format, key))
		}
	}
}

func (l *loader) checkOutbound(rule *Rule, action pair) {
	if action.value != nil && rule.Action != Trust && rule.Action != Count {
		l.fail(faultAt(action.value.text, "write trust or count", "an outbound rule never drops or changes a packet"))
	}
	expr.Walk(rule.Match.Expr, func(e expr.Expr) {
		var at source.Span
		switch e := e.(type) {
		case *expr.Known:
			at = e.Span
		case *expr.Unsolicited:
			at = e.Span
		default:
			return
		}
		l.fail(faultAt(rule.Match.Text.Slice(at), "", "this tests only packets that come in, and the rule is outbound"))
	})
}

func (l *loader) trustLength(p pair) time.Duration {
	if p.value == nil {
		return UsualTrust
	}
	return l.length(p, "trust", LongestTrust, "for lasting trust, use a set")
}

func (l *loader) echoNumber(p pair) expr.Arith {
	const hint = "write a number of the packet, such as `tcp[8:4]` or `payload[5:4]`"
	text, ok := l.scalar(p, hint)
	if !ok || !l.reserve(memoryPerMatchByte*int64(len(text.Text))) {
		return nil
	}
	value, constant, err := expr.ParseNumber(text.Text, expr.Options{Policy: true})
	if l.reportParse(text, nil, err) && constant {
		l.fail(faultAt(text, hint, "this number is always the same, so anyone could send it"))
	}
	return value
}

// TestsKnown reports whether any match has `known`, or any rule challenges, which spares known sources.
func (p *Policy) TestsKnown() bool {
	return p.anyMatch(has[*expr.Known]) || p.anyRule(func(r *Rule) bool { return r.Action == Challenge })
}

// HasOutbound reports whether any packet can meet an outbound rule.
func (p *Policy) HasOutbound() bool {
	return len(p.Outbound) > 0 || slices.ContainsFunc(p.Routes, func(r *Route) bool { return len(r.Profile.Outbound) > 0 })
}
