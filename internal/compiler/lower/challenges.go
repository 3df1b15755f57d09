package lower

import (
	"github.com/baleen-xdp/baleen/internal/compiler/dialect"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/packet"
	"github.com/baleen-xdp/baleen/internal/service/challenge"
	"github.com/baleen-xdp/baleen/internal/service/limit"
	"github.com/baleen-xdp/baleen/internal/service/reply"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

var challengeKinds = map[policy.Method]challenge.Kind{
	policy.ByTCP: challenge.TCP, policy.ByDNS: challenge.DNS, policy.ByA2S: challenge.A2S, policy.ByRakNet: challenge.RakNet, policy.ByRetry: challenge.Retry,
}

// challengeRule writes a rule that challenges. The packet goes on unless all of these hold:
//
//	it matches, is a request of the challenge's protocol, and carries no right answer
//	its source is not known, and can be answered
//	its flow has not met the challenge
//	such packets come faster than `above`
func (a ruleActor) challengeRule() {
	r := a.list.rules[0]
	var next, stranger ir.Label
	a.expressions().Need(r.Match.Expr, &next)
	a.needRequest(r.Method, &next)
	a.needKnown(&stranger)
	a.Jump(&next)
	a.Bind(&stranger)
	a.byFamily(func(family reply.Family) {
		if r.Method.Replies() {
			a.NeedTrue(a.call(challenge.Answerable{Family: family}, a.Get(a.network)), &next)
		}
		if op, remembers := map[policy.Method]challenge.Op{policy.ByTCP: challenge.Admitted, policy.ByRetry: challenge.Repeats}[r.Method]; remembers {
			a.NeedEqual(a.askOfFlow(op, family), 0, &next)
		}
	})
	if r.Above != nil {
		a.NeedTrue(a.askOfRule(limit.Swamped, limit.Apart), &next)
	}
	a.capReplies(&next)
	switch {
	case r.Monitor:
		a.act(0)
	case r.Method.Replies():
		a.answer(verdict.Challenge, verdict.Drop, func(family reply.Family, sent, failed *ir.Value) *ir.Value {
			return a.call(challenge.Reply{Kind: challengeKinds[r.Method], Family: family}, a.Get(a.network), a.Get(a.scratch), sent, failed)
		})
	default:
		a.countOnRoute(verdict.Challenge)
		a.decide(verdict.Drop, a.ownCounter(0), a.decided)
	}
	a.Bind(&next)
}

func (d dissected) askOfFlow(op challenge.Op, family reply.Family, more ...*ir.Value) *ir.Value {
	ports := d.Value(ir.Or, 0, d.WithConst(ir.Shl, d.Get(d.port[dialect.Src]), 16), d.Get(d.port[dialect.Dst]))
	return d.call(challenge.Service{Op: op, Family: family}, append([]*ir.Value{d.Get(d.network), ports}, more...)...)
}

// takeAnswer trusts the source, and goes on, if a number is its flow's cookie.
func (a ruleActor) takeAnswer(given *ir.Value, wrong *ir.Label) {
	r := a.list.rules[0]
	a.byFamily(func(family reply.Family) {
		a.NeedTrue(a.askOfFlow(challenge.Verify, family, a.Const(uint32(challengeKinds[r.Method])), given), wrong)
	})
	if r.Monitor {
		return
	}
	high, low := a.peer(dialect.Src, wrong)
	counter := a.ownCounter(len(ruleVerdicts(r)) - 1)
	a.trustPeer(high, low, counter, wrong)
	a.countOnTheWay(counter)
}

// takeReset comes before all rules, since those that a reset meets need not be those that its SYN met.
func (p pipeline) takeReset() {
	if !p.takesResets {
		return
	}
	var other ir.Label
	p.inTurn = true
	p.needFound(foundTCPPorts, &other)
	transport := p.Get(p.transport)
	p.showRoom(transport, packet.TCPSize, &other)
	p.NeedAnyBit(p.Read(transport, packet.TCPFlagsAt, 1), packet.RST, &other)
	sequence := p.Read(transport, packet.TCPSequenceAt, 4)
	p.byFamily(func(family reply.Family) { p.askOfFlow(challenge.Reset, family, sequence) })
	p.Bind(&other)
}

// removeCookie comes after all rules, because nothing may follow a call that rewrites the packet.
func (p pipeline) removeCookie() {
	if !p.removesCookies {
		return
	}
	var none ir.Label
	p.inTurn = true
	p.NeedTrue(p.Get(p.answerSize), &none)
	p.byFamily(func(family reply.Family) {
		p.Return(p.call(challenge.RemoveCookie{Family: family}, p.Get(p.network), p.Get(p.answerSize), p.Get(p.decision)))
	})
	p.Bind(&none)
}
