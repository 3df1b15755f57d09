package lower

import (
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/packet"
	"github.com/baleen-xdp/baleen/internal/service/challenge"
	"github.com/baleen-xdp/baleen/internal/service/dnsname"
	"github.com/baleen-xdp/baleen/internal/service/reply"
)

// This file recognizes the requests that a challenge can answer. Each is at least as long as its reply, and no reply is
// a request of any kind. So two filters cannot keep each other talking.

// needRequest leaves in a.scratch what challenge.Reply needs to know. It takes an answer that a request carries.
func (a ruleActor) needRequest(method policy.Method, no *ir.Label) {
	if !method.Replies() {
		a.needFound(foundTCPPorts|foundUDPPorts|foundSCTPPorts, no)
		return
	}
	ports := uint32(foundUDPPorts)
	if method == policy.ByTCP {
		ports = foundTCPPorts
	}
	a.needReplyable(ports, no)
	a.byFamily(func(family reply.Family) { a.needBareHeader(family, no) })
	a.Set(a.scratch, a.Const(0))
	switch method {
	case policy.ByTCP:
		a.needBareSYN(no)
	case policy.ByDNS:
		a.needQuery(no)
	case policy.ByA2S:
		a.needA2SQuery(no)
	case policy.ByRakNet:
		a.needRakNetRequest(no)
	}
}

func (d dissected) payloadAt(offset *ir.Value, size uint32, outside *ir.Label) *ir.Value {
	return d.loadWithin(d.Get(d.payload), d.Get(d.payloadEnd), offset, size, outside)
}

func (d dissected) payloadSize() *ir.Value {
	return d.Value(ir.Sub, 0, d.Get(d.payloadEnd), d.Get(d.payload))
}

func (d dissected) needPayloadStart(start string, no *ir.Label) {
	for at := 0; at < len(start); {
		size, want := 1, uint32(0)
		if at+4 <= len(start) {
			size = 4
		}
		for _, b := range []byte(start[at : at+size]) {
			want = want<<8 | uint32(b)
		}
		d.NeedEqual(d.payloadAt(d.Const(uint32(at)), uint32(size), no), want, no)
		at += size
	}
}

// needQuery leaves out updates and notifications, whose senders may not come again by TCP.
func (a ruleActor) needQuery(no *ir.Label) {
	const flagsAt, answersAt, additionalAt, typeOPT = 2, 6, 10, 41
	const responseAndOpcode, questions = 0xf8 << 24, 0xffff
	a.NeedMasked(a.payloadAt(a.Const(flagsAt), 4, no), responseAndOpcode|questions, 1, no)
	question := a.call(dnsname.Size{}, a.Plus(a.Get(a.payload), dnsname.HeaderSize), a.Get(a.payloadEnd))
	a.NeedTrue(question, no)
	size := a.Plus(question, dnsname.HeaderSize)
	a.Set(a.scratch, size)

	var plain ir.Label
	a.NeedEqual(a.payloadAt(a.Const(answersAt), 4, &plain), 0, &plain)
	a.NeedTrue(a.payloadAt(a.Const(additionalAt), 2, &plain), &plain)
	a.NeedAtMost(a.Plus(size, challenge.OPTSize), a.payloadSize(), &plain)
	a.NeedMasked(a.payloadAt(size, 4, &plain), 0xffffff<<8, typeOPT<<8, &plain) // after the root's name
	a.Set(a.scratch, a.Plus(size, challenge.WithOPT))
	a.Bind(&plain)
}

// needA2SQuery takes INFO, which may end in an answer, and PLAYER and RULES, which always have room for one.
func (a ruleActor) needA2SQuery(no *ir.Label) {
	const info = challenge.A2SHeader + "TSource Engine Query\x00"
	var other, mayAnswer, unanswered ir.Label
	before := a.Vars()
	given := a.NewVar(a.Const(0))
	a.needPayloadStart(info, &other)
	a.Set(given, a.payloadAt(a.Const(uint32(len(info))), 4, &unanswered))
	a.Jump(&mayAnswer)
	a.Bind(&other)
	a.needPayloadStart(challenge.A2SHeader, no)
	a.NeedBetween(a.payloadAt(a.Const(4), 1, no), 'U', 'V', no)
	a.Set(given, a.payloadAt(a.Const(5), 4, no))
	a.Bind(&mayAnswer)
	a.takeAnswer(a.Get(given), &unanswered)
	a.Jump(no)
	a.Bind(&unanswered)
	a.Restore(before)
}

// needRakNetRequest takes our cookie from a known source too, since a client repeats its request if the reply is lost.
func (a ruleActor) needRakNetRequest(no *ir.Label) {
	// A client takes the MTU from the reply. Some servers allow no more than largestMTU.
	const headers, largestMTU = packet.IPv4Size + packet.UDPSize, 1400
	var first, fits ir.Label
	size := a.payloadSize()
	a.needPayloadStart(challenge.RakNetRequest2, &first)
	a.NeedBetween(size, challenge.RakNetShortestAnswer, challenge.RakNetLongestAnswer, no)
	a.takeAnswer(a.payloadAt(a.Const(uint32(len(challenge.RakNetRequest2))), 4, no), no)
	if !a.list.rules[0].Monitor {
		a.Set(a.answerSize, a.Plus(size, packet.UDPSize))
	}
	a.Jump(no)

	a.Bind(&first)
	a.needPayloadStart(challenge.RakNetRequest1, no)
	a.NeedAtMost(a.Const(challenge.RakNetReplySize), size, no)
	a.Set(a.scratch, a.Plus(size, headers))
	a.NeedAtMost(a.Const(largestMTU), a.Get(a.scratch), &fits)
	a.Set(a.scratch, a.Const(largestMTU))
	a.Bind(&fits)
}
