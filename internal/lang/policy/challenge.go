package policy

import (
	"math"
	"time"
)

// A Method is how a rule challenges.
type Method string

// The methods, as a policy spells them.
const (
	ByTCP    Method = "tcp"
	ByDNS    Method = "dns"
	ByA2S    Method = "a2s"
	ByRakNet Method = "raknet"
	ByRetry  Method = "retry"
)

// Replies reports whether the challenge is a packet.
func (m Method) Replies() bool { return m != "" && m != ByRetry }

// Proves reports whether the right answer makes its source known.
func (m Method) Proves() bool { return m == ByA2S || m == ByRakNet }

// usualReplies caps the replies of a rule that has no limit of its own.
var usualReplies = Limit{Tokens: 100_000, Period: time.Second, Burst: 100_000}

// challenge reads the keys of a rule that challenges. It needs the rule's action and limit.
func (l *loader) challenge(rule *Rule, f fields) {
	method, given := f["challenge"]
	switch {
	case rule.Action != Challenge:
		l.refuse(f, "write `action: challenge`", "only a rule that challenges can have `%s`", "challenge", "above")
		return
	case !given:
		l.fail(faultAt(f["action"].value.text, "add `challenge: tcp`, `dns`, `a2s`, `raknet` or `retry`", "this rule does not say how it challenges"))
		return
	}
	mistakes := len(l.errs)
	rule.Method = []Method{ByTCP, ByDNS, ByA2S, ByRakNet, ByRetry}[l.keyword(method, "tcp", "dns", "a2s", "raknet", "retry")]
	if len(l.errs) > mistakes {
		return
	}
	rule.Above = l.above(f["above"])
	if !rule.Method.Replies() {
		l.refuse(f, "remove it", "this challenge sends nothing, so there is nothing for `%s` to cap", "limit")
	} else if rule.Limit == nil {
		rule.Limit = new(usualReplies)
	}
	if rule.Method.Proves() {
		rule.For = l.trustLength(f["for"])
	} else {
		l.refuse(f, "give it to the rule that trusts", "this challenge makes no source known, so it cannot have `%s`", "for")
	}
}

// above allows for a burst of one second, as a limit does.
func (l *loader) above(p pair) *Limit {
	if p.value == nil {
		return nil
	}
	limit := &Limit{}
	if rate, known := l.substitute(p); known && l.rate(rate, limit) {
		limit.Burst = uint64(math.Ceil(limit.perSecond()))
		if limit.Bytes {
			limit.Burst = max(limit.Burst, fullFrame)
		}
		if float64(limit.Burst)/limit.perSecond() > maxRefill.Seconds() {
			l.fail(faultAt(rate.value.text, "to challenge always, leave out `above`", "this rate is too low"))
		}
	}
	return limit
}

// Challenges reports whether any rule that does not only monitor has this method.
func (p *Policy) Challenges(m Method) bool {
	return p.anyRule(func(r *Rule) bool { return r.Method == m && !r.Monitor })
}
