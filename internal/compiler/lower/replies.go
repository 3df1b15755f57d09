package lower

import (
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/packet"
	"github.com/baleen-xdp/baleen/internal/service/reply"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// This file has what SYN cookies and challenges share.

// A bare SYN has no other of the six original flags. It may have those of ECN.
const tcpOriginalFlags = packet.FIN | packet.SYN | packet.RST | packet.PSH | packet.ACK | packet.URG

func (d dissected) needBareSYN(no *ir.Label) {
	d.showRoom(d.Get(d.transport), packet.TCPSize, no)
	d.NeedMasked(d.Read(d.Get(d.transport), packet.TCPFlagsAt, 1), tcpOriginalFlags, packet.SYN, no)
}

// byFamily writes body for each version of IP, in a packet that has one of them.
func (d dissected) byFamily(body func(reply.Family)) {
	var notIP, done ir.Label
	d.needFound(foundIP, &notIP)
	body(reply.IPv4)
	d.Jump(&done)
	d.Bind(&notIP)
	body(reply.IPv6)
	d.Bind(&done)
}

// needReplyable goes on for a whole packet with such ports that is in no tunnel.
func (d dissected) needReplyable(ports uint32, no *ir.Label) {
	d.needFound(ports, no)
	d.needFound(foundPayload, no)
	d.NeedNoBit(d.Get(d.found), foundFragment|foundTunnel, no)
}

// needBareHeader goes on if the IP header has no options or extension headers.
func (d dissected) needBareHeader(family reply.Family, no *ir.Label) {
	d.Branch(ir.IfEqual, d.Get(d.transport), d.Plus(d.Get(d.network), uint32(family.HeaderSize())), nil, no)
}

func (a ruleActor) countOnRoute(v verdict.Verdict) {
	if offset, counted := a.list.layout.decidedByShared[v]; counted && a.list.rules[0].Shared {
		a.count(a.inRun(offset))
	}
}

// capReplies goes on if the rule has no limit, or the packet is within it.
func (a ruleActor) capReplies(next *ir.Label) {
	r := a.list.rules[0]
	if r.Limit == nil {
		return
	}
	var within ir.Label
	a.needOverLimit(0, &within)
	v, counter := excessVerdict(r), a.ownCounter(excessCounter(r))
	a.countOnRoute(v)
	if v.Final() {
		a.decide(v, counter, a.decided)
	} else {
		a.countOnTheWay(counter)
		a.markIfMonitored(v)
		a.Jump(next)
	}
	a.Bind(&within)
}

// answer counts the packet first, because nothing may follow a call that rewrites it. send gets the decisions for either outcome.
func (a ruleActor) answer(v, ifFailed verdict.Verdict, send func(family reply.Family, sent, failed *ir.Value) *ir.Value) {
	counter := a.ownCounter(0)
	a.countOnRoute(v)
	decision := func(v verdict.Verdict) *ir.Value {
		return a.Plus(a.WithConst(ir.Shl, counter, verdict.CounterShift), uint32(verdict.Decide(v, 0)))
	}
	a.countDeciding(decision(v))
	a.byFamily(func(family reply.Family) { a.Return(send(family, decision(v), decision(ifFailed))) })
}
