package lower

import (
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/packet"
	"github.com/baleen-xdp/baleen/internal/service/cookie"
	"github.com/baleen-xdp/baleen/internal/service/reply"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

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

// cookieRule writes a syncookie rule. SYNs in a tunnel, or with IP options, extension headers or data, are left to the kernel.
func (a ruleActor) cookieRule() {
	r := a.list.rules[0]
	var next, within ir.Label
	a.needFound(foundTCPPorts, &next)
	a.needFound(foundPayload, &next)
	a.NeedNoBit(a.Get(a.found), foundFragment|foundTunnel, &next)
	a.needBareSYN(&next)
	a.NeedAtMost(a.Get(a.payloadEnd), a.Get(a.payload), &next)
	a.expressions().Need(r.Match.Expr, &next)
	a.byFamily(func(family reply.Family) {
		network, transport, size, lengthAt := a.Get(a.network), a.Get(a.transport), uint32(packet.IPv4Size), uint32(packet.IPv4LengthAt)
		if family == reply.IPv6 {
			size, lengthAt = packet.IPv6Size, packet.IPv6LengthAt
		}
		a.Branch(ir.IfEqual, transport, a.Plus(network, size), nil, &next)
		a.showRoom(network, size, &next)
		if a.policy.JudgeMalformed { // or else the dissector has cut no length short
			a.NeedAtMost(a.Value(ir.Add, 0, a.lengthStart(family), a.Read(network, lengthAt, 2)), a.Length(), &next)
		}
		a.NeedTrue(a.Read(network, lengthAt, 2), &next)
		a.NeedTrue(a.call(cookie.Offer{Family: family}, network, a.Value(ir.Sub, 0, a.Get(a.payload), transport)), &next)
	})

	if r.Limit != nil {
		a.needOverLimit(0, &within)
		v, counter := excessVerdict(r), a.Plus(a.ownCounter(), 1)
		a.countOnRoute(v)
		if v.Final() {
			a.decide(v, counter, a.decided)
		} else {
			a.countOnTheWay(counter)
			a.Jump(&next)
		}
		a.Bind(&within)
	}
	if r.Monitor {
		a.act(0)
	} else {
		a.sendCookie()
	}
	a.Bind(&next)
}

// lengthStart is the offset from which an IP header's length counts.
func (d dissected) lengthStart(family reply.Family) *ir.Value {
	if family == reply.IPv6 {
		return d.Get(d.transport)
	}
	return d.Get(d.network)
}

func (a ruleActor) countOnRoute(v verdict.Verdict) {
	if offset, counted := a.list.layout.decidedByShared[v]; counted && a.list.rules[0].Shared {
		a.count(a.inRun(offset))
	}
}

// sendCookie counts the packet first, because nothing may follow a call that rewrites it.
func (a ruleActor) sendCookie() {
	counter := a.ownCounter()
	a.countOnRoute(verdict.SynCookie)
	decision := func(v verdict.Verdict) *ir.Value {
		return a.Plus(a.WithConst(ir.Shl, counter, verdict.CounterShift), uint32(verdict.Decide(v, 0)))
	}
	a.countDeciding(decision(verdict.SynCookie))
	a.byFamily(func(family reply.Family) {
		a.Return(a.call(cookie.Reply{Family: family}, a.Get(a.network), decision(verdict.SynCookie), decision(verdict.Pass)))
	})
}

// needUnsolicited asks the sockets once for each packet, however many rules want to know.
func (d dissected) needUnsolicited(no *ir.Label) {
	var known, notUDP ir.Label
	lookUp := func(udp bool) {
		d.byFamily(func(family reply.Family) {
			transport, size := d.Get(d.transport), d.Const(0)
			if !udp {
				size = d.Value(ir.Sub, 0, d.Get(d.networkEnd), transport)
			}
			d.Set(d.socketMatch, d.call(cookie.Lookup{Family: family, UDP: udp}, d.Get(d.network), transport, size))
		})
		d.Jump(&known)
	}
	d.NeedEqual(d.Get(d.socketMatch), 0, &known)
	d.needFound(foundUDPPorts, &notUDP)
	lookUp(true)

	var notSYN, cutShort ir.Label
	d.Bind(&notUDP)
	d.needFound(foundTCPPorts, no)
	d.NeedRoom(d.Get(d.transport), packet.TCPSize, d.Get(d.networkEnd), &cutShort)
	d.needBareSYN(&notSYN)
	d.Jump(no)
	d.Bind(&notSYN)
	lookUp(false)
	d.Bind(&cutShort)
	d.Set(d.socketMatch, d.Const(uint32(cookie.Unproven)))

	d.Bind(&known)
	d.Branch(ir.IfGreater, d.Get(d.socketMatch), d.Const(uint32(cookie.Unproven)), nil, no)
}

// countBadCookie counts an ACK with a bad cookie if it is dropped. The kernel counts the ones that reach it.
func (p pipeline) countBadCookie() {
	var done ir.Label
	p.NeedEqual(p.Get(p.socketMatch), uint32(cookie.BadCookie), &done)
	p.NeedMasked(p.Get(p.decision), 1<<verdict.CounterShift-1, uint32(verdict.Decide(verdict.Drop, 0)), &done)
	p.count(p.Const(p.counters.badCookies))
	p.Bind(&done)
}
