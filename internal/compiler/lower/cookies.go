package lower

import (
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/packet"
	"github.com/baleen-xdp/baleen/internal/service/cookie"
	"github.com/baleen-xdp/baleen/internal/service/reply"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// cookieRule writes a syncookie rule. SYNs in a tunnel, or with IP options, extension headers or data, are left to the kernel.
func (a ruleActor) cookieRule() {
	r := a.list.rules[0]
	var next ir.Label
	a.needReplyable(foundTCPPorts, &next)
	a.needBareSYN(&next)
	a.NeedAtMost(a.Get(a.payloadEnd), a.Get(a.payload), &next)
	a.expressions().Need(r.Match.Expr, &next)
	a.byFamily(func(family reply.Family) {
		network, transport, lengthAt := a.Get(a.network), a.Get(a.transport), uint32(packet.IPv4LengthAt)
		if family == reply.IPv6 {
			lengthAt = packet.IPv6LengthAt
		}
		a.needBareHeader(family, &next)
		a.showRoom(network, uint32(family.HeaderSize()), &next)
		if a.policy.JudgeMalformed { // or else the dissector has cut no length short
			a.NeedAtMost(a.Value(ir.Add, 0, a.lengthStart(family), a.Read(network, lengthAt, 2)), a.Length(), &next)
		}
		a.NeedTrue(a.Read(network, lengthAt, 2), &next)
		a.NeedTrue(a.call(cookie.Offer{Family: family}, network, a.Value(ir.Sub, 0, a.Get(a.payload), transport)), &next)
	})
	a.capReplies(&next)
	if r.Monitor {
		a.act(0)
	} else {
		a.answer(verdict.SynCookie, verdict.Pass, func(family reply.Family, sent, failed *ir.Value) *ir.Value {
			return a.call(cookie.Reply{Family: family}, a.Get(a.network), sent, failed)
		})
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
